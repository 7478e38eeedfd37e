"""Tests of when a rate-limited CLI is terminated, and when it is allowed to retry."""

import os
import time

import pytest

from relook.adapters.providers.event_stream import RATE_LIMIT_IDLE_SECONDS
from relook.engine.failures import Kind
from relook.engine.ports import ExitReason, ProcessExit
from tests.adapters.providers.support import build_provider, write_events

GEMINI_BACKOFF_LOG = "Attempt 1 failed with status 429. Retrying with backoff... _ApiError: {}\n"
GEMINI_QUOTA_LOG = "Attempt 1 failed: Slow\nSuggested retry after 30s. Retrying after 30000ms\n"
OPENCODE_RETRY_LOG = 'timestamp=1 message="stream error" error="AI_APICallError: Slow down"\n'
# Each CLI's events and stderr after a rate limit. claude and gemini announce a delay of 30 s.
RATE_LIMIT_OUTPUTS = {
    "claude": (
        [{"type": "system", "subtype": "api_retry", "error_status": 429, "retry_delay_ms": 30000}],
        "",
    ),
    "gemini": ([], GEMINI_QUOTA_LOG),
    "codex": ([{"type": "error", "message": "unexpected status 429"}], ""),
    "copilot": ([{"type": "model.call_failure", "data": {"statusCode": 429}}], ""),
    "opencode": ([], OPENCODE_RETRY_LOG),
}
MODEL_OUTPUT_EVENTS = {
    "claude": {"type": "system", "subtype": "thinking_tokens"},
    "gemini": {"type": "tool_use"},
    "codex": {"type": "item.completed", "item": {"type": "reasoning"}},
    "copilot": {"type": "assistant.message"},
    "opencode": {"type": "step_start"},
}


def write_rate_limit(directory, cli, events_before=(), events_after=(), age_seconds=0):
    events, stderr = RATE_LIMIT_OUTPUTS[cli]
    write_events(directory, [*events_before, *events, *events_after], stderr)
    for path in (directory.stdout, directory.stderr):
        os.utime(path, (0, time.time() - age_seconds))


def get_idle_timeout_seconds(directory, cli):
    return build_provider(cli).parse_output(directory, None).idle_timeout_seconds


def classify_stall(directory, cli, ended_at):
    process_exit = ProcessExit(ExitReason.STALL, ended_at=ended_at)
    return build_provider(cli).parse_output(directory, process_exit).failure.kind


@pytest.mark.parametrize("cli", RATE_LIMIT_OUTPUTS)
def test_rate_limit_sets_idle_timeout_when_model_has_not_responded(directory, cli):
    write_rate_limit(directory, cli)
    expected_seconds = 0 if cli in ("claude", "gemini") else RATE_LIMIT_IDLE_SECONDS
    assert get_idle_timeout_seconds(directory, cli) == expected_seconds


@pytest.mark.parametrize("cli", RATE_LIMIT_OUTPUTS)
def test_rate_limit_sets_no_idle_timeout_when_model_has_responded(directory, cli):
    write_rate_limit(directory, cli, events_before=[MODEL_OUTPUT_EVENTS[cli]])
    assert get_idle_timeout_seconds(directory, cli) is None
    assert classify_stall(directory, cli, time.time()) is Kind.LIMIT


@pytest.mark.parametrize(("role", "expected_seconds"), [("assistant", None), ("user", 0)])
def test_gemini_counts_only_assistant_message_as_model_output(directory, role, expected_seconds):
    write_rate_limit(directory, "gemini", events_before=[{"type": "message", "role": role}])
    assert get_idle_timeout_seconds(directory, "gemini") == expected_seconds


def test_codex_does_not_count_warning_as_model_output(directory):
    warning = {"type": "item.completed", "item": {"type": "error"}}
    write_rate_limit(directory, "codex", events_before=[warning])
    assert get_idle_timeout_seconds(directory, "codex") == RATE_LIMIT_IDLE_SECONDS


@pytest.mark.parametrize("cli", ["claude", "gemini"])
def test_rate_limit_expires_after_announced_delay(directory, cli):
    write_rate_limit(directory, cli, age_seconds=31)
    assert get_idle_timeout_seconds(directory, cli) is None
    assert classify_stall(directory, cli, time.time()) is Kind.STALL
    assert classify_stall(directory, cli, time.time() - 20) is Kind.LIMIT


@pytest.mark.parametrize("event", [MODEL_OUTPUT_EVENTS["claude"], {"type": "unknown"}])
def test_claude_retry_delay_ends_at_any_later_event(directory, event):
    write_rate_limit(directory, "claude", events_after=[event])
    assert get_idle_timeout_seconds(directory, "claude") is None


def test_gemini_backoff_sets_no_idle_timeout(directory):
    write_events(directory, [], GEMINI_BACKOFF_LOG)
    assert get_idle_timeout_seconds(directory, "gemini") is None
    assert classify_stall(directory, "gemini", time.time()) is Kind.LIMIT
    assert classify_stall(directory, "gemini", time.time() + 40) is Kind.STALL


@pytest.mark.parametrize(
    ("next_log_line", "expected_seconds"),
    [
        ("[STARTUP] Cannot measure phase 'cleanup_ops': start mark not found\n", 0),
        ("Error executing tool read_file\n", None),
    ],
)
def test_gemini_retry_delay_ends_at_any_log_line_except_startup_warning(
    directory, next_log_line, expected_seconds
):
    write_events(directory, [], GEMINI_QUOTA_LOG + next_log_line)
    assert get_idle_timeout_seconds(directory, "gemini") == expected_seconds
