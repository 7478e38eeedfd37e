"""Tests of `CommandProvider` and the worker protocol."""

import json
import sys

import pytest

from relook.adapters.providers.base import Access, ProviderRequest
from relook.adapters.providers.command import STDOUT_TAIL_BYTES
from relook.adapters.providers.replies import REPLY_TOO_LARGE_MESSAGE
from relook.engine.failures import Kind
from relook.engine.ports import ExitReason, ProcessExit
from relook.engine.usage import Usage
from tests.adapters.providers.support import build_exit, build_provider, run_attempt

REPLY = {"summary": "You've hit your usage limit", "blocked": None}
ECHO_INPUTS_SOURCE = """
import json, os, sys
variables = [os.getenv(name) for name in ("RELOOK_ROLE", "RELOOK_MODEL")]
files = [json.load(open(os.environ[name])) for name in ("RELOOK_TASK", "RELOOK_SCHEMA")]
open(os.environ["RELOOK_USAGE"], "w").write('{"input_tokens": 7, "cost_usd": 0.5}')
print(json.dumps({"inputs": [sys.stdin.read(), *sys.argv[1:], *variables, *files]}))
"""


def parse_stdout(directory, stdout, process_exit, usage_json=None, **config):
    directory.stdout.write_text(stdout)
    if usage_json is not None:
        (directory.path / "usage.json").write_text(usage_json)
    return build_provider("custom", command=["custom"], **config).parse_output(
        directory, process_exit
    )


def test_worker_receives_every_protocol_input(directory, tmp_path):
    argv = [sys.executable, "-c", ECHO_INPUTS_SOURCE]
    custom = build_provider("custom", command=argv, args=["-x"], model="m1")
    output = run_attempt(custom, directory, tmp_path, "review", {"files": []})
    expected_inputs = ["Review this.\n", "-x", "review", "m1", {"files": []}, {"type": "object"}]
    assert output.reply == {"inputs": expected_inputs}
    assert output.usage == Usage(input_tokens=7, cost_usd=0.5)
    assert output.commands is None


@pytest.mark.parametrize("pass_api_key", [True, False])
def test_build_command_filters_session_variables_and_api_keys(directory, tmp_path, pass_api_key):
    env = {"CLAUDECODE": "1", "ANTHROPIC_API_KEY": "dummy", "RELOOK_MODEL": "outer", "A": "1"}
    custom = build_provider("custom", command=["custom"], pass_api_key=pass_api_key, env={"B": "2"})
    command = custom.build_command(ProviderRequest("review", Access.READ, tmp_path, directory, env))
    assert {"A", "B"} <= set(command.env)
    assert not {"CLAUDECODE", "RELOOK_MODEL"} & set(command.env)
    assert ("ANTHROPIC_API_KEY" in command.env) == pass_api_key
    assert (command.timeout, command.idle_timeout_seconds) == (1800, None)


@pytest.mark.parametrize(
    ("exit_code", "kind"), [(1, Kind.CRASH), (75, Kind.LIMIT), (77, Kind.NO_LOGIN)]
)
def test_parse_output_drops_reply_and_keeps_usage_when_exit_code_is_nonzero(
    directory, exit_code, kind
):
    usage_json = '{"cost_usd": 0.6, "retry_after": 20}'
    output = parse_stdout(directory, json.dumps(REPLY), build_exit(exit_code), usage_json)
    assert (output.reply, output.failure.kind, output.usage.cost_usd) == (None, kind, 0.6)
    assert output.failure.retry_at == (1020 if exit_code == 75 else None)


@pytest.mark.parametrize(
    "value", ["-1", "NaN", "Infinity", "1e400", "true", '"5"', "[", "9" * 5000]
)
def test_parse_output_treats_invalid_usage_as_unknown(directory, value):
    usage_json = f'{{"input_tokens": {value}, "cost_usd": {value}, "retry_after": {value}}}'
    output = parse_stdout(directory, "", build_exit(75), usage_json)
    assert (output.usage, output.failure.retry_at) == (Usage(), None)


def test_parse_output_computes_cost_from_configured_price(directory):
    usage_json = '{"input_tokens": 3000000, "cached_tokens": 1000000, "output_tokens": 500000}'
    price = {"input": 2, "cached": 0.5, "output": 10}
    output = parse_stdout(directory, "", build_exit(1), usage_json, price=price)
    assert output.usage.cost_usd == 4 + 0.5 + 5


def test_parse_output_includes_stderr_when_reply_is_missing(directory):
    directory.stderr.write_text("tools denied")
    failure = parse_stdout(directory, "I see no problems.", build_exit(0)).failure
    assert failure.kind is Kind.BAD_REPLY
    assert "tools denied" in failure.detail


@pytest.mark.parametrize("reason", [ExitReason.CANCELLED, ExitReason.TIMEOUT, ExitReason.STALL])
def test_parse_output_drops_reply_when_worker_is_terminated(directory, reason):
    output = parse_stdout(directory, json.dumps(REPLY), ProcessExit(reason))
    assert output.reply is None
    assert output.failure


@pytest.mark.parametrize("stdout", ["", '{"blo', json.dumps(REPLY)])
def test_parse_output_is_never_final_while_worker_runs(directory, stdout):
    output = parse_stdout(directory, stdout, None)
    assert (output.reply, output.failure, output.idle_timeout_seconds) == (None, None, None)


def test_parse_output_finds_reply_after_large_log(directory):
    log = f'{{"log": "{"x" * 1000}"}}\n' * (STDOUT_TAIL_BYTES // 1000)
    assert parse_stdout(directory, log + json.dumps(REPLY), build_exit(0)).reply == REPLY


def test_parse_output_accepts_no_fragment_of_oversized_reply(directory):
    reply = {"findings": [{"quote": "x" * 1000}] * (STDOUT_TAIL_BYTES // 1000)}
    failure = parse_stdout(directory, json.dumps(reply, indent=1), build_exit(0)).failure
    assert (failure.kind, failure.detail) == (Kind.BAD_REPLY, REPLY_TOO_LARGE_MESSAGE)


def test_preflight_names_missing_program():
    custom = build_provider("custom", command=["/absent/agent"])
    (error,) = custom.run_preflight(Access.READ, unconfined=False).errors
    assert "/absent/agent" in error


def test_preflight_accepts_program_relative_to_tree():
    custom = build_provider("custom", command=["./in/the/tree"])
    assert not custom.run_preflight(Access.READ, unconfined=False).errors
