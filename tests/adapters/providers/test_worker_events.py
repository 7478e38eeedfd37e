"""Tests of the worker protocol's event stream, as a user's program writes it."""

import pytest

from relook.adapters.providers.base import Access, ExecutedCommand, FileRead, ProviderRequest
from relook.engine.failures import Kind
from relook.engine.usage import Usage
from tests.adapters.providers.support import build_exit, build_provider, write_events

REPLY_EVENT = frozendict(type="reply", text='Done. {"blocked": null}')


def parse_events(directory, events, exit_code=0):
    write_events(directory, [dict(event) for event in events])
    provider = build_provider("mine", command=["mine"], events=True)
    return provider.parse_output(directory, build_exit(exit_code))


def test_parse_output_collects_evidence_and_sums_usage(directory):
    usage = {"type": "usage", "input_tokens": 10, "output_tokens": 2, "cost_usd": 0.25}
    events = [
        {"type": "command", "command": "make", "exit_code": 2, "output": "Failed"},
        {"type": "read", "path": "a.py", "first_line": 3, "last_line": 9},
        {"type": "search", "pattern": "add"},
        {"level": "info", "type": ["not an event"]},
        *(usage, usage, REPLY_EVENT),
    ]
    output = parse_events(directory, events)
    assert output.reply == {"blocked": None}
    assert output.commands == [ExecutedCommand("make", 2, "Failed")]
    assert (output.file_reads, output.search_patterns) == ([FileRead("a.py", 3, 9)], ["add"])
    assert output.usage == Usage(input_tokens=20, output_tokens=4, cost_usd=0.5)


@pytest.mark.parametrize(
    ("events", "exit_code", "expected"),
    [
        ([{"type": "error", "kind": "limit", "retry_after": 30}], 0, (Kind.LIMIT, 1030)),
        ([{"type": "error", "kind": "refusal"}, REPLY_EVENT], 0, (Kind.REFUSAL, None)),
        ([{"type": "error", "kind": "other"}], 0, (Kind.CRASH, None)),
        ([{"blocked": None}], 0, (Kind.BAD_REPLY, None)),
        ([REPLY_EVENT], 1, (Kind.CRASH, None)),
        ([], 77, (Kind.NO_LOGIN, None)),
    ],
)
def test_parse_output_classifies_failure(directory, events, exit_code, expected):
    output = parse_events(directory, events, exit_code)
    assert (output.reply, output.failure.kind, output.failure.retry_at) == (None, *expected)


def test_build_command_passes_access_level(directory, tmp_path):
    request = ProviderRequest("verify", Access.RUN, tmp_path, directory, {})
    command = build_provider("mine", command=["mine"]).build_command(request)
    assert command.env["RELOOK_ACCESS"] == "run"
