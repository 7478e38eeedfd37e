"""Tests of each CLI's event parser, on output recorded from the real CLIs."""

import copy
import json
import os
from datetime import datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from relook.adapters.providers.base import EXIT_GRACE_SECONDS
from relook.adapters.providers.copilot import CONTENT_FILTER_MESSAGE
from relook.adapters.providers.registry import AGENT_PROVIDERS
from relook.engine.failures import Kind
from relook.engine.ports import ExitReason, ProcessExit
from tests.adapters.providers.support import (
    build_exit,
    build_provider,
    deterministic_settings,
    json_values,
    load_recordings,
    write_events,
)

RECORDINGS = {cli: load_recordings(cli) for cli in AGENT_PROVIDERS}
CANCELLED = ProcessExit(ExitReason.CANCELLED)
TIMED_OUT = ProcessExit(ExitReason.TIMEOUT)
CASES_BY_FAILURE_KIND = {
    Kind.NO_LOGIN: ("401", "no-login"),
    Kind.UNKNOWN_MODEL: ("404-model", "fallback-silent", "served-other", "rerouted"),
    Kind.LIMIT: ("429", "429-long", "quota", "usage-limit", "overloaded"),
    Kind.REFUSAL: ("refusal",),
    Kind.CRASH: ("500", "prompt-too-large", "sigterm"),
    Kind.BAD_REPLY: (
        "empty",
        "max-tokens",
        "schema-ignored",
        "schema-invalid",
        "permission-denied",
    ),
}
KIND_OVERRIDES = {
    ("claude", "quota"): Kind.NO_CREDIT,
    ("codex", "quota"): Kind.NO_CREDIT,
    ("codex", "500"): Kind.LIMIT,  # Codex reports this status as high demand.
}
# The reply quotes error messages, which must not be classified as failures.
REPLY = {"quote": "You've hit your usage limit. unexpected status 401", "blocked": None}


def replay_recording(directory, cli, case, **config):
    recording = RECORDINGS[cli][case]
    write_events(directory, recording["events"], recording["stderr"])
    os.utime(directory.stderr, (2**32, 2**32))  # Later than any recorded event.
    process_exit = CANCELLED if recording["code"] < 0 else build_exit(recording["code"])
    return build_provider(cli, **config).parse_output(directory, process_exit)


def build_events_with_reply(cli, case):
    """Return the recorded events of `case`, with the model's text replaced by `REPLY`."""
    text = json.dumps(RECORDINGS[cli][case]["events"])
    return json.loads(text.replace('"No findings."', json.dumps(json.dumps(REPLY))))


def build_tool_use_events(cli):
    return build_events_with_reply(cli, "fix" if cli == "codex" else "run")


@pytest.mark.parametrize(
    ("cli", "case", "kind"),
    [
        (cli, case, KIND_OVERRIDES.get((cli, case), kind))
        for kind, cases in CASES_BY_FAILURE_KIND.items()
        for case in cases
        for cli in RECORDINGS
        if case in RECORDINGS[cli]
    ],
)
def test_parser_classifies_recorded_failure(directory, cli, case, kind):
    output = replay_recording(directory, cli, case)
    assert (output.reply, output.failure.kind) == (None, kind)


@pytest.mark.parametrize("cli", AGENT_PROVIDERS)
def test_parser_extracts_reply_tool_calls_and_usage(directory, cli):
    write_events(directory, build_tool_use_events(cli))
    output = build_provider(cli).parse_output(directory, build_exit(0))

    assert output.reply == REPLY
    paths_read = output.file_reads and [file_read.path for file_read in output.file_reads]
    assert paths_read == ["/repo/a.py"]
    (python_command,) = (
        executed for executed in output.commands if executed.command == 'python3 -c "print(6*7)"'
    )
    assert python_command.output.startswith("42")
    if cli != "copilot":  # It reports usage in a separate file.
        assert (output.usage.input_tokens, output.usage.cached_tokens) == (980, 280)


@pytest.mark.parametrize("cli", AGENT_PROVIDERS)
def test_parser_keeps_reply_when_worker_is_terminated_after_terminal_event(directory, cli):
    write_events(directory, build_tool_use_events(cli))
    agent = build_provider(cli)
    assert agent.parse_output(directory, None).idle_timeout_seconds == EXIT_GRACE_SECONDS
    assert agent.parse_output(directory, CANCELLED).reply == REPLY
    assert agent.parse_output(directory, ProcessExit(ExitReason.STALL)).reply == REPLY


@pytest.mark.parametrize("cli", AGENT_PROVIDERS)
def test_parser_drops_reply_when_terminal_event_is_missing(directory, cli):
    write_events(directory, build_tool_use_events(cli)[:-1])
    agent = build_provider(cli)
    assert agent.parse_output(directory, None).idle_timeout_seconds is None
    assert agent.parse_output(directory, build_exit(0)).failure.kind is Kind.BAD_REPLY
    assert agent.parse_output(directory, CANCELLED).failure.kind is Kind.INTERRUPTED


@pytest.mark.parametrize("cli", AGENT_PROVIDERS)
def test_parser_reports_interruption_when_worker_never_started(directory, cli):
    output = build_provider(cli).parse_output(directory, ProcessExit(ExitReason.LOST))
    assert output.failure.kind is Kind.INTERRUPTED


@pytest.mark.parametrize(
    ("cli", "retry_count", "is_final"),
    [
        ("claude", 2, False),
        ("claude", 3, True),
        ("copilot", 2, False),
        ("copilot", 3, True),
        ("codex", 10, False),
    ],
)
def test_parser_treats_only_repeated_401_as_final(directory, cli, retry_count, is_final):
    events = RECORDINGS[cli]["401"]["events"]
    retry_event = next(event for event in events if "401" in json.dumps(event))
    write_events(directory, [retry_event] * retry_count)
    agent = build_provider(cli)
    assert agent.parse_output(directory, None).idle_timeout_seconds == (0 if is_final else None)
    expected_kind = Kind.NO_LOGIN if is_final else Kind.TIMEOUT
    assert agent.parse_output(directory, TIMED_OUT).failure.kind is expected_kind


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_parser_clears_rate_limit_when_model_responds(directory, cli):
    rate_limit_events = RECORDINGS[cli]["429" if cli == "claude" else "429-long"]["events"]
    retry_event = next(event for event in rate_limit_events if "429" in json.dumps(event))
    write_events(directory, [retry_event, *RECORDINGS[cli]["schema-success"]["events"][:-1]])
    assert build_provider(cli).parse_output(directory, None).idle_timeout_seconds is None
    assert build_provider(cli).parse_output(directory, TIMED_OUT).failure.kind is Kind.TIMEOUT


@pytest.mark.parametrize(("output_bytes", "last_line"), [(40_000, None), (40_001, 0)])
def test_codex_parser_counts_no_line_of_truncated_output(directory, output_bytes, last_line):
    item = {"type": "command_execution", "command": "cat a.py", "exit_code": 0}
    event = {"type": "item.completed", "item": item | {"aggregated_output": "x" * output_bytes}}
    write_events(directory, [event, *build_events_with_reply("codex", "schema-success")])
    file_read, *_ = build_provider("codex").parse_output(directory, build_exit(0)).file_reads
    assert (file_read.path, file_read.last_line) == ("a.py", last_line)


def test_gemini_parser_ignores_rate_limit_logged_before_last_event(directory):
    replay_recording(directory, "gemini", "429-long")
    os.utime(directory.stderr, (0, 0))
    assert build_provider("gemini").parse_output(directory, TIMED_OUT).failure.kind is Kind.TIMEOUT


@pytest.mark.parametrize("case", ["retry-then-ok", "unknown-model"])
def test_codex_parser_ignores_error_events_when_turn_completes(directory, case):
    write_events(directory, build_events_with_reply("codex", case))
    assert build_provider("codex").parse_output(directory, build_exit(0)).reply == REPLY


@pytest.mark.parametrize(
    ("last_event", "kind"),
    [
        ({"type": "model.call_failure", "data": {"statusCode": 429}}, Kind.LIMIT),
        ({"type": "assistant.message", "data": {"content": json.dumps(REPLY)}}, Kind.TIMEOUT),
    ],
)
def test_copilot_parser_ignores_successful_result_after_abort(directory, last_event, kind):
    write_events(directory, [last_event, {"type": "abort"}, {"type": "result", "exitCode": 0}])
    output = build_provider("copilot").parse_output(directory, TIMED_OUT)
    assert (output.reply, output.failure.kind) == (None, kind)


def test_copilot_parser_joins_reply_split_at_output_limit(directory):
    assert replay_recording(directory, "copilot", "max-tokens-continued").reply == {"findings": []}


def test_gemini_parser_rejects_reply_from_another_model(directory):
    output = replay_recording(directory, "gemini", "success", model="gemini-3")
    assert output.failure.kind is Kind.UNKNOWN_MODEL


@pytest.mark.parametrize(
    ("requested_model", "served_model"),
    [
        ("claude-sonnet-4-0", "claude-sonnet-4-20250514"),
        ("claude-opus-5-6[1m]", "claude-opus-5-6"),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-haiku-4-5-20251001"),
        ("gateway-alias", "claude-opus-5-6"),
    ],
)
def test_claude_parser_accepts_alias_of_requested_model(directory, requested_model, served_model):
    init_event = {"type": "system", "subtype": "init", "model": requested_model}
    write_events(directory, [init_event, {"type": "assistant", "message": {"model": served_model}}])
    assert (
        build_provider("claude").parse_output(directory, CANCELLED).failure.kind is Kind.INTERRUPTED
    )


def test_claude_parser_reads_reset_time_from_rate_limit_event(directory):
    assert replay_recording(directory, "claude", "usage-limit").failure.retry_at == 1798905000


def test_opencode_parser_reads_reset_time_from_retry_after_header(directory):
    failure = replay_recording(directory, "opencode", "429").failure
    assert failure.retry_at == directory.stdout.stat().st_mtime + 2


@pytest.mark.parametrize(
    ("suffix", "expected_time"),
    [
        ("at 3:50 PM.", datetime(2027, 1, 2, 15, 51)),
        ("at Feb 3rd, 2027 9:05 AM.", datetime(2027, 2, 3, 9, 6)),
        ("in 20s.", datetime(2027, 1, 2, 12, 0, 20)),
        ("at 77:00 PM.", None),
    ],
)
def test_codex_parser_reads_reset_time_from_message(directory, suffix, expected_time):
    message = f"You've hit your usage limit, try again {suffix}"
    write_events(directory, [{"type": "turn.failed", "error": {"message": message}}])
    os.utime(directory.stdout, (0, datetime(2027, 1, 2, 12).timestamp()))
    retry_at = build_provider("codex").parse_output(directory, build_exit(1)).failure.retry_at
    assert retry_at == (expected_time and expected_time.timestamp())


def test_parser_reports_usage_of_failed_and_unfinished_attempts(directory):
    assert replay_recording(directory, "claude", "schema-invalid").usage.cost_usd == 0.00404
    assert replay_recording(directory, "claude", "sigterm").usage.input_tokens == 140
    assert replay_recording(directory, "opencode", "empty").usage.cost_usd is None
    price = {"input": 1e6, "cached": 0, "output": 2e6}
    assert replay_recording(directory, "codex", "empty", price=price).usage.cost_usd == 100 + 2 * 20


def find_json_locations(node):
    """Yield `(container, key)` for every value nested in `node`."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from find_json_locations(node[key])


@pytest.mark.parametrize("cli", AGENT_PROVIDERS)
@settings(deterministic_settings, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_parser_returns_reply_or_failure_when_events_are_corrupt(directory, cli, data):
    recording = RECORDINGS[cli][data.draw(st.sampled_from(sorted(RECORDINGS[cli])))]
    events = [{}, *copy.deepcopy(recording["events"])]
    locations = list(find_json_locations(events))
    for index in data.draw(st.lists(st.integers(0, len(locations) - 1), max_size=8)):
        container, key = locations[index]
        container[key] = data.draw(json_values | st.floats())
    write_events(directory, events, recording["stderr"])
    with directory.stdout.open("ab") as stream:
        stream.write(data.draw(st.binary()))

    build_provider(cli).parse_output(directory, None)
    output = build_provider(cli).parse_output(directory, build_exit(recording["code"]))
    assert (output.reply is None) != (output.failure is None)


@pytest.mark.parametrize(
    ("cli", "refusal_event"),
    [
        ("claude", {"type": "user", "refusal_retry": True}),
        ("claude", {"type": "system", "subtype": "model_refusal_fallback"}),
        ("codex", {"type": "error", "message": "Incomplete response, reason: content_filter"}),
        ("copilot", {"type": "assistant.message", "data": {"content": CONTENT_FILTER_MESSAGE}}),
        ("gemini", {"type": "error", "message": "The model response was blocked due to safety"}),
        ("opencode", {"type": "step_finish", "part": {"reason": "content-filter"}}),
    ],
)
def test_parser_rejects_reply_that_follows_refusal(directory, cli, refusal_event):
    write_events(directory, [refusal_event, *build_tool_use_events(cli)])
    output = build_provider(cli).parse_output(directory, build_exit(0))
    assert (output.reply, output.failure.kind) == (None, Kind.REFUSAL)


@pytest.mark.parametrize(
    ("cli", "event"),
    [
        ("claude", {"type": "assistant", "message": {"model": "gpt-5.5"}}),
        ("copilot", {"type": "assistant.message", "data": {"model": "gpt-5.5"}}),
    ],
)
@pytest.mark.parametrize(
    ("family", "kind"), [(None, Kind.UNKNOWN_MODEL), ("acme", Kind.INTERRUPTED)]
)
def test_parser_rejects_model_that_contradicts_inferred_family(directory, cli, event, family, kind):
    write_events(directory, [event])
    agent = build_provider(cli, model="opus", family=family)
    assert agent.parse_output(directory, CANCELLED).failure.kind is kind


def test_claude_parser_estimates_cost_when_attempt_is_terminated(directory):
    usage = replay_recording(directory, "claude", "timeout-after-two-turns").usage
    assert (usage.input_tokens, usage.output_tokens) == (280, 40)
    assert usage.cost_usd == pytest.approx(2 * 0.000808)  # The CLI's own figure for one turn.


@pytest.mark.parametrize(
    ("cli", "event"),
    [
        (
            "claude",
            {
                "type": "result",
                "modelUsage": {"m": {"cacheCreationInputTokens": 8, "outputTokens": 0}},
            },
        ),
        (
            "codex",
            {
                "type": "turn.completed",
                "usage": {"input_tokens": 8, "cache_write_input_tokens": 8, "output_tokens": 0},
            },
        ),
        (
            "opencode",
            {"type": "step_finish", "part": {"tokens": {"output": 0, "cache": {"write": 8}}}},
        ),
    ],
)
@pytest.mark.parametrize(("write_price", "expected_cost"), [(None, 10), (2e6, 16)])
def test_parser_prices_cache_writes(directory, cli, event, write_price, expected_cost):
    write_events(directory, [event])
    agent = build_provider(cli, price={"input": 1e6, "cache_write": write_price, "output": 0})
    assert agent.parse_output(directory, build_exit(0)).usage.cost_usd == expected_cost


@pytest.mark.parametrize(
    ("cli", "expected_ranges"),
    [
        ("claude", [(1, 1715), (4900, 5001)]),  # It rejects the third read.
        ("copilot", [(1, 0), (4900, 5000), (1, 432)]),
        ("gemini", [(1, 2000), (4900, 5001), (1, 5000)]),
        ("opencode", [(1, 1068), (4900, 5000), (1, 1068)]),
    ],
)
def test_parser_reports_lines_that_read_tool_returned(directory, cli, expected_ranges):
    """The model requests a file of 5,000 lines, then its end, then lines 1 to 5,000."""
    file_reads = replay_recording(directory, cli, "large-file").file_reads
    ranges = [(read.first_line, read.last_line) for read in file_reads if read.path == "a.py"]
    assert ranges == expected_ranges
