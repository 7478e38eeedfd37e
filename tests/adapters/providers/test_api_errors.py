"""Tests of how each CLI's final API error is classified."""

import os
from datetime import UTC, datetime

import pytest

from relook.adapters.providers.api_errors import parse_reset_time
from relook.adapters.providers.registry import AGENT_PROVIDERS
from relook.engine.failures import Kind
from tests.adapters.providers.support import build_exit, build_provider, write_events

SPEND_LIMIT_MESSAGE = (
    "You have reached your specified API usage limits."
    " You will regain access on 2027-02-01 at 00:00 UTC."
)


def parse_error(directory, cli, status, message):
    """Return the failure of an attempt that `cli` ended with this API error at epoch time 1000."""
    error = {"statusCode": status, "message": message}
    codex_message = f"unexpected status {status}: {message}" if status else message
    event = {
        "claude": {
            "type": "result",
            "is_error": True,
            "api_error_status": status,
            "result": message,
        },
        "codex": {"type": "turn.failed", "error": {"message": codex_message}},
        "copilot": {"type": "session.error", "data": error},
        "gemini": {"type": "result", "error": {"message": message}},
        "opencode": {"type": "error", "error": {"name": "APIError", "data": error}},
    }[cli]
    write_events(directory, [event])
    os.utime(directory.stdout, (0, 1000))
    exit_code = status % 256 if cli == "gemini" else 1
    return build_provider(cli).parse_output(directory, build_exit(exit_code)).failure


@pytest.mark.parametrize("cli", AGENT_PROVIDERS)
@pytest.mark.parametrize(
    ("status", "kind"),
    [(402, Kind.NO_CREDIT), (500, Kind.CRASH), (503, Kind.LIMIT), (529, Kind.LIMIT)],
)
def test_parser_classifies_http_status(directory, cli, status, kind):
    assert parse_error(directory, cli, status, "An error").kind is kind


@pytest.mark.parametrize("cli", ["claude", "copilot", "opencode"])
def test_parser_waits_until_anthropic_spend_limit_resets(directory, cli):
    failure = parse_error(directory, cli, 400, SPEND_LIMIT_MESSAGE)
    assert failure.kind is Kind.LIMIT
    assert failure.retry_at == datetime(2027, 2, 1, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("cli", ["claude", "copilot", "opencode"])
def test_parser_reports_no_credit_when_anthropic_balance_is_low(directory, cli):
    message = "Your credit balance is too low to access the Anthropic API."
    assert parse_error(directory, cli, 400, message).kind is Kind.NO_CREDIT


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("Policy-restricted capacity is unavailable. Please try again later.", Kind.LIMIT),
        ("You've hit your usage limit. Upgrade to Plus to continue using Codex", Kind.LIMIT),
        ("You hit your spend cap set in your workspace.", Kind.NO_CREDIT),
        ("Your workspace is out of credits. Add credits to continue.", Kind.NO_CREDIT),
        ("To use Codex with your ChatGPT plan, upgrade to Plus", Kind.NO_CREDIT),
    ],
)
def test_codex_parser_classifies_message_without_status(directory, message, kind):
    assert parse_error(directory, "codex", None, message).kind is kind


def test_gemini_parser_reads_reset_time_for_google_login(directory):
    failure = parse_error(directory, "gemini", 429, "Your quota will reset after 3h2m5s.")
    assert (failure.kind, failure.retry_at) == (Kind.LIMIT, 1000 + 3 * 3600 + 125)


@pytest.mark.parametrize(
    ("message", "expected_time"),
    [
        ("Suggested retry after 1.5s.", 1.5),
        ("Please try again in 6m0s.", 360),
        ("Please try again in 20ms.", None),
        ("You will regain access on 2027-13-01 at 00:00 UTC.", None),
    ],
)
def test_parse_reset_time_accepts_only_valid_time(message, expected_time):
    assert parse_reset_time(message, reported_at=0) == expected_time
