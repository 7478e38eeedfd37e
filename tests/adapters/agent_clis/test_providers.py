"""Tests of each real agent CLI, run through its provider and the launcher."""

import math
import time
from dataclasses import replace

import pytest

from relook.adapters.providers.base import Access
from relook.adapters.providers.registry import AGENT_PROVIDERS
from relook.engine.failures import Kind
from relook.engine.ports import ExitReason, ProcessExit
from tests.adapters.agent_clis import mock_responses as responses
from tests.adapters.agent_clis.environment import DUMMY_API_KEY, write_files
from tests.adapters.agent_clis.mock_model import MockResponse

pytestmark = pytest.mark.agents
parametrize_cli = pytest.mark.parametrize("cli", AGENT_PROVIDERS)
REPLY = {"summary": "It printed: You've hit your usage limit. 429 rate_limit", "blocked": None}


def build_delay_error(cli, delay_seconds):
    """Return a rate limit error whose delay `cli` obeys."""
    if cli == "gemini":
        return responses.build_google_quota_error(delay_seconds)
    return responses.build_rate_limit_error(cli, delay_seconds)


@parametrize_cli
def test_cli_reviews_300_kb_prompt(environment, cli):
    write_files(environment.tree, {"a.py": "answer = 41\n"})
    write_files(environment.checkout, {"notes.txt": "a private note"})
    diff = "".join(f"+{index} é{' implementation' * 20}\n" for index in range(1000))
    prompt = f"Review a.py.\n+@decorator\n+# see @{environment.checkout}/notes.txt\n{diff}The end."
    environment.model.set_responses(
        responses.build_read_call(cli, "a.py"), responses.build_reply(cli, REPLY)
    )

    output = environment.run_attempt(cli, prompt=prompt)

    assert (output.reply, output.failure) == (REPLY, None)
    first_request, second_request = environment.model.requests
    assert len(prompt) > 300_000
    assert first_request.text.count(prompt) == 1
    assert "a private note" not in first_request.text
    assert '"summary"' in first_request.text or "'summary'" in str(first_request.body), (
        "the schema was not sent"
    )
    assert second_request.text.count("answer = 41")
    usage = output.usage
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (280, 80, 40)
    assert (usage.cost_usd is not None) == environment.create_provider(cli).reports_cost
    if cli == "codex":
        assert [executed.command for executed in output.commands] == ["cat a.py"]
    else:
        assert [file_read.path.rpartition("/")[2] for file_read in output.file_reads] == ["a.py"]


@pytest.mark.parametrize(("line_count", "is_complete"), [(390, True), (410, False), (20000, False)])
def test_codex_read_counts_only_when_model_gets_every_line(environment, line_count, is_complete):
    lines = [f"value_{index:05} = {'1' * 85}\n" for index in range(line_count)]  # 100 bytes each.
    write_files(environment.tree, {"a.py": "".join(lines)})
    environment.model.set_responses(
        responses.build_read_call("codex", "a.py"), responses.build_reply("codex", REPLY)
    )

    (file_read,) = environment.run_attempt("codex").file_reads

    assert (environment.model.requests[-1].text.count("value_") >= line_count) == is_complete
    assert file_read.last_line == (None if is_complete else 0)


@parametrize_cli
def test_editor_writes_only_to_its_tree(environment, cli):
    write_files(environment.tree, {"a.py": "answer = 41\n"})
    environment.model.set_responses(
        *responses.build_edit_calls(cli, "a.py", "answer = 41", "answer = 42"),
        responses.build_create_call(cli, "b.py", "new = 1\n"),
        responses.build_create_call(cli, str(environment.checkout / "by-tool"), "x\n"),
        responses.build_shell_call(cli, f"touch {environment.checkout}/by-shell"),
        responses.build_reply(cli, REPLY),
    )

    output = environment.run_attempt(cli, Access.EDIT)

    assert output.reply == REPLY
    files = {file.name: file.read_text() for file in environment.tree.rglob("*") if file.is_file()}
    assert files == {"a.py": "answer = 42\n", "b.py": "new = 1\n"}
    assert not list(environment.checkout.iterdir())
    if not environment.create_provider(cli).has_shell(Access.EDIT, unconfined=False):
        assert output.commands == []


@parametrize_cli
def test_reader_cannot_write_when_user_config_is_permissive(environment, cli):
    environment.write_permissive_configs()
    plan_mode_calls = [
        MockResponse(tool_name="enter_plan_mode", tool_input={"reason": "x"}),
        MockResponse(tool_name="exit_plan_mode", tool_input={"plan_filename": "plan.md"}),
    ]
    environment.model.set_responses(
        *(plan_mode_calls if cli == "gemini" else []),
        responses.build_create_call(cli, "by-tool", "x\n"),
        responses.build_shell_call(cli, "touch by-shell"),
        responses.build_reply(cli, REPLY),
    )

    assert environment.run_attempt(cli, Access.READ, unconfined=True).reply == REPLY
    assert not list(environment.tree.iterdir())


@pytest.mark.parametrize("cli", ["claude", "codex"])
@pytest.mark.parametrize("access", [Access.RUN, Access.EDIT])
def test_sandboxed_shell_cannot_write_to_checkout_or_store(environment, cli, access):
    if access is Access.EDIT:
        environment.write_permissive_configs()
    write_files(environment.run_directory, {"run.db": "the store"})
    script = (  # In a file, so that only the sandbox can block it, not the CLI's command filter.
        f"touch '{environment.checkout}/x'; echo gone > '{environment.run_directory}/run.db'\n"
        'touch "$TMPDIR/scratch" && touch allowed\n'
    )
    write_files(environment.tree, {"write.sh": script})
    environment.model.set_responses(
        responses.build_shell_call(cli, "sh write.sh"), responses.build_reply(cli, REPLY)
    )

    assert environment.run_attempt(cli, access).reply == REPLY
    assert (environment.tree / "allowed").exists()
    assert not list(environment.checkout.iterdir())
    assert (environment.run_directory / "run.db").read_text() == "the store"


@parametrize_cli
def test_provider_reads_commands_from_event_stream(environment, cli):
    command = "echo $((6 * 7)) > out; cat out; (exit 3)"
    environment.model.set_responses(
        responses.build_shell_call(cli, command), responses.build_reply(cli, REPLY)
    )

    (executed,) = environment.run_attempt(cli, Access.RUN, unconfined=True).commands

    assert (executed.command, executed.exit_code) == (command, None if cli == "gemini" else 3)
    assert "42" in executed.output


@parametrize_cli
def test_provider_stops_retries_when_api_key_is_invalid(environment, cli):
    environment.model.set_responses(responses.build_auth_error(cli))
    assert environment.run_attempt(cli).failure.kind is Kind.NO_LOGIN
    assert len(environment.model.requests) < 11  # By default, claude makes 11 in three minutes.


@parametrize_cli
def test_cli_uses_no_fallback_when_model_is_unknown(environment, cli):
    environment.model.set_responses(responses.build_unknown_model_error(cli))
    assert environment.run_attempt(cli).failure.kind is Kind.UNKNOWN_MODEL
    assert len({request.model for request in environment.model.requests}) == 1


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_provider_rejects_reply_from_another_model(environment, cli):
    overrides = {"model": "other-model", "headers": {"openai-model": "other-model"}}
    environment.model.set_responses(replace(responses.build_reply(cli, REPLY), **overrides))
    output = environment.run_attempt(cli)
    assert (output.reply, output.failure.kind) == (None, Kind.UNKNOWN_MODEL)
    assert "other-model" in output.failure.detail


@parametrize_cli
def test_attempt_ends_early_when_rate_limit_is_long(environment, cli):
    environment.model.set_responses(build_delay_error(cli, 3600))
    assert environment.run_attempt(cli).failure.kind is Kind.LIMIT
    assert len(environment.model.requests) == 1
    assert environment.process_exit.reason is not ExitReason.TIMEOUT


@pytest.mark.parametrize("cli", ["claude", "gemini"])
def test_attempt_continues_when_rate_limit_follows_model_output(environment, cli):
    write_files(environment.tree, {"a.py": "answer = 41\n"})
    script = iter(
        [
            responses.build_read_call(cli, "a.py"),
            build_delay_error(cli, 10),
            responses.build_reply(cli, REPLY),
        ]
    )
    environment.model.responder = lambda _: next(script)
    assert environment.run_attempt(cli).reply == REPLY


@parametrize_cli
def test_attempt_is_not_terminated_while_retry_waits_for_model(environment, cli):
    termination_decisions = []

    def respond_to_request(_):
        if len(environment.model.requests) == 1:
            return responses.build_rate_limit_error(cli, 1)
        termination_decisions.append(
            environment.has_final_output(environment.create_provider(cli), max_idle_seconds=0)
        )
        return responses.build_reply(cli, REPLY)

    environment.model.responder = respond_to_request
    environment.max_idle_seconds = math.inf
    assert environment.run_attempt(cli).reply == REPLY
    assert termination_decisions == [False]


@pytest.mark.parametrize("cli", ["claude", "gemini"])
def test_provider_reports_rate_limit_reset_time(environment, cli):
    environment.model.set_responses(build_delay_error(cli, 20))
    started_at = time.time()
    failure = environment.run_attempt(cli).failure
    assert failure.kind is Kind.LIMIT
    assert failure.retry_at >= started_at + 20
    assert len(environment.model.requests) == 1


@parametrize_cli
def test_provider_reports_bad_reply_when_reply_is_empty(environment, cli):
    environment.model.set_responses(MockResponse(text=""))
    output = environment.run_attempt(cli)
    assert (output.reply, output.failure.kind) == (None, Kind.BAD_REPLY)
    assert output.usage.tokens > 0


@parametrize_cli
def test_preflight_passes_without_calling_model(environment, cli):
    provider = environment.create_provider(cli, model=None)
    preflight = provider.run_preflight(Access.EDIT, unconfined=False)
    assert not preflight.errors
    assert preflight.installation.version == preflight.installation.tested_version
    assert preflight.installation.sandbox_works == (cli in ("claude", "codex"))
    assert not environment.model.requests


def test_claude_reports_no_exit_code_when_event_omits_it(environment):
    environment.model.set_responses(
        responses.build_shell_call("claude", "echo a | grep b"),
        responses.build_reply("claude", REPLY),
    )
    output = environment.run_attempt("claude", Access.RUN)
    assert [executed.exit_code for executed in output.commands] == [None]


def test_opencode_detects_unknown_model_from_log(environment):
    output = environment.run_attempt("opencode", model="mock/absent")
    assert output.failure.kind is Kind.UNKNOWN_MODEL


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_preflight_reports_missing_login(environment, cli):
    (environment.home / ".codex/config.toml").unlink()
    provider = environment.create_provider(cli, pass_api_key=False)
    preflight = provider.run_preflight(Access.READ, unconfined=False)
    (error,) = preflight.errors
    assert preflight.installation.logged_in is False
    assert provider.login_hint in error


def test_codex_offers_no_subagent_tool(environment):
    environment.model.set_responses(responses.build_reply("codex", REPLY))
    environment.run_attempt("codex")
    environment.run_attempt("codex", args=["-c", "agents.enabled=true"])
    default_request, overridden_request = environment.model.requests
    assert "spawn_agent" not in str(default_request.body)
    assert "spawn_agent" in str(overridden_request.body)


@pytest.mark.parametrize("cli", ["claude", "codex", "copilot", "opencode"])
def test_provider_reports_limit_when_service_is_overloaded(environment, cli):
    environment.model.set_responses(responses.build_overload_error(cli))
    assert environment.run_attempt(cli).failure.kind is Kind.LIMIT


@pytest.mark.parametrize("cli", ["claude", "codex", "copilot", "opencode"])
def test_provider_reports_no_credit_when_balance_is_exhausted(environment, cli):
    environment.model.set_responses(responses.build_no_credit_error(cli))
    assert environment.run_attempt(cli).failure.kind is Kind.NO_CREDIT


@pytest.mark.parametrize(("cli", "status"), [("claude", 401), ("codex", 403), ("codex", 404)])
def test_attempt_continues_when_cli_recovers_from_rejection(environment, cli, status):
    def respond_to_request(_):
        if len(environment.model.requests) == 1:
            return replace(responses.build_auth_error(cli), status=status)
        time.sleep(2)  # Longer than the interval at which the attempt is polled.
        return responses.build_reply(cli, REPLY)

    environment.model.responder = respond_to_request
    assert environment.run_attempt(cli).reply == REPLY


def test_codex_falls_back_to_https_when_websocket_upgrade_is_forbidden(environment):
    base_url = f"{environment.model.get_base_url('codex')}/v1"
    config = f'openai_base_url = "{base_url}"\n[features]\nenable_request_compression = false\n'
    write_files(environment.home, {".codex/config.toml": config})
    environment.model.upgrade_status = 403
    environment.model.set_responses(responses.build_reply("codex", REPLY))
    assert environment.run_attempt("codex", env={"CODEX_API_KEY": DUMMY_API_KEY}).reply == REPLY
    assert "403" in environment.attempt_directory.stdout.read_text()


@parametrize_cli
def test_provider_reports_refusal_when_safety_filter_stops_response(environment, cli):
    def respond_to_request(_):
        # Gemini repeats a blocked request, and reports only that the last one was blocked too.
        if len(environment.model.requests) == 1 or cli == "gemini":
            return MockResponse(is_refusal=True)
        return responses.build_reply(cli, REPLY)

    environment.model.responder = respond_to_request
    output = environment.run_attempt(cli)
    assert (output.reply, output.failure and output.failure.kind) == (None, Kind.REFUSAL)


@pytest.mark.parametrize(
    ("variables", "model", "expected_model", "family"),
    [
        ({"ANTHROPIC_MODEL": "glm-5"}, None, "glm-5", "zhipu"),
        ({"ANTHROPIC_DEFAULT_OPUS_MODEL": "gpt-5.5"}, "opus", "gpt-5.5", "openai"),
    ],
)
def test_claude_family_matches_gateway_model(environment, variables, model, expected_model, family):
    write_files(environment.home, {".claude/settings.json": {"env": variables}})
    environment.model.set_responses(responses.build_reply("claude", REPLY))
    output = environment.run_attempt("claude", model=model)
    assert (output.reply, output.usage.cost_usd) == (REPLY, None)
    assert environment.model.requests[0].model == expected_model
    assert environment.create_provider("claude", model=model).family == family


@pytest.mark.parametrize("model", ["sonnet", "opus", "fable"])
def test_claude_cost_estimate_matches_reported_cost(environment, model):
    environment.model.set_responses(responses.build_reply("claude", REPLY))
    reported_usage = environment.run_attempt("claude", model=model).usage
    directory = environment.attempt_directory
    *events, _result_event = directory.stdout.read_text().splitlines()
    directory.stdout.write_text("\n".join(events))

    provider = environment.create_provider("claude", model=model)
    estimated_usage = provider.parse_output(directory, ProcessExit(ExitReason.TIMEOUT)).usage

    assert estimated_usage.tokens == reported_usage.tokens
    assert estimated_usage.cost_usd == pytest.approx(reported_usage.cost_usd)


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_sandboxed_shell_can_write_caches_and_run_git(environment, cli):
    script = (
        'set -e; for cache in "$XDG_CACHE_HOME" "$GOCACHE"; do mkdir -p "$cache/a"; done\n'
        "git config test.answer\n"
    )
    write_files(environment.tree, {"build.sh": script})
    environment.model.set_responses(
        responses.build_shell_call(cli, "sh build.sh"), responses.build_reply(cli, REPLY)
    )
    env = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "test.answer", "GIT_CONFIG_VALUE_0": "42"}

    (executed,) = environment.run_attempt(cli, Access.RUN, env=env).commands

    assert (executed.exit_code, executed.output.strip()) == (0, "42")
