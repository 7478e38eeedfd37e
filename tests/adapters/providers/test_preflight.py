"""Tests of the agent CLIs' command lines and preflights, with shell scripts as fake CLIs."""

import json

import pytest
from click.testing import CliRunner

from relook.adapters.providers.base import Access, ProviderRequest
from relook.adapters.providers.environment import API_KEYS
from relook.adapters.providers.registry import AGENT_PROVIDERS
from relook.cli.commands.doctor import doctor_command
from tests.adapters.providers.support import build_provider

BROKEN_CODEX_SCRIPT = """case $1 in
    sandbox) echo 'bwrap: No permissions' >&2; exit 1;;
    login) echo 'Not logged in' >&2; exit 1;;
    *) echo codex-cli 9.9.9;;
esac"""


@pytest.fixture(autouse=True)
def install_program(tmp_path, monkeypatch):
    """Isolate PATH, HOME and the API keys, and return a function that adds a script to PATH."""
    for variable in {
        "CODEX_HOME",
        *API_KEYS,
        *(*agent.api_keys for agent in AGENT_PROVIDERS.values()),
    }:
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))

    def install_program(name, script="echo 1.2.3"):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    return install_program


def build_command(agent, directory, access, env=(), unconfined=False):
    run_directory = directory.path.parents[1]
    request = ProviderRequest(
        "fix", access, run_directory / "tree", directory, dict(env), [run_directory], unconfined
    )
    return agent.build_command(request)


@pytest.mark.parametrize("cli", AGENT_PROVIDERS)
@pytest.mark.parametrize("access", Access)
def test_build_command_passes_prompt_on_stdin_and_keeps_argv_short(directory, cli, access):
    directory.prompt.write_text("a line\n" * 50_000)
    agent = build_provider(cli, model="m", args=["--custom"])
    command = build_command(agent, directory, access, {"CLAUDECODE": "1"})
    assert command.stdin.read_text().startswith(directory.prompt.read_text())
    assert len(" ".join(command.argv)) < 2000
    assert "\n" not in "".join(command.argv)
    assert command.argv[-2:] == ["--model=m", "--custom"]
    assert "CLAUDECODE" not in command.env
    assert command.idle_timeout_seconds == 900


@pytest.mark.parametrize(
    ("cli", "variable"),
    [("copilot", "COPILOT_ALLOW_ALL"), ("gemini", "GEMINI_CLI_TRUST_WORKSPACE")],
)
def test_build_command_removes_unsafe_variable(directory, cli, variable):
    command = build_command(build_provider(cli), directory, Access.READ, {variable: "true"})
    assert variable not in command.env


def test_get_skip_reason_reports_only_hidden_paths():
    assert build_provider("opencode").get_skip_reason(".opencode/plugins/a.js")
    assert not build_provider("opencode").get_skip_reason(".opencode-notes.md")


def test_claude_has_no_shell_when_sandbox_fails(directory, install_program):
    install_program("claude")
    for program in ("bwrap", "socat", "sandbox-exec"):
        install_program(program, "echo EPERM >&2; exit 1")
    claude = build_provider("claude")
    assert "Bash" not in " ".join(build_command(claude, directory, Access.EDIT).argv)
    assert "Bash" in " ".join(build_command(claude, directory, Access.EDIT, unconfined=True).argv)
    preflight = claude.run_preflight(Access.EDIT, unconfined=False)
    assert not preflight.errors
    assert "--unconfined" in preflight.notes[-1]
    assert "EPERM" in preflight.notes[-1]


def test_codex_preflight_rejects_reader_when_sandbox_fails(directory, install_program, monkeypatch):
    install_program("codex", BROKEN_CODEX_SCRIPT)
    monkeypatch.setenv("CODEX_API_KEY", "dummy")
    codex = build_provider("codex")
    (error,) = codex.run_preflight(Access.READ, unconfined=False).errors
    assert "No permissions" in error
    assert not codex.run_preflight(Access.READ, unconfined=True).errors
    assert not codex.confines_readers
    argv = build_command(codex, directory, Access.READ).argv
    assert 'default_permissions="relook"' in argv
    assert "danger-full-access" not in " ".join(argv)


def test_codex_login_is_unknown_when_other_credentials_may_exist(install_program, tmp_path):
    install_program("codex", BROKEN_CODEX_SCRIPT)
    assert build_provider("codex").is_logged_in() is False
    assert build_provider("codex", env={"OPENAI_API_KEY": "dummy"}).is_logged_in() is False
    assert build_provider("codex", env={"CODEX_API_KEY": "dummy"}).is_logged_in() is None
    (tmp_path / ".codex").mkdir()
    (tmp_path / ".codex/config.toml").write_text('model_provider = "local"')
    assert build_provider("codex").is_logged_in() is None


def test_opencode_preflight_requires_model(install_program):
    install_program("opencode")
    assert build_provider("opencode").run_preflight(Access.READ, unconfined=False).errors
    assert (
        not build_provider("opencode", model="a/b")
        .run_preflight(Access.READ, unconfined=False)
        .errors
    )


def test_preflight_runs_each_probe_once(install_program, tmp_path):
    log_path = tmp_path / "probes.log"
    install_program("codex", f"echo $1 >> '{log_path}'")
    for _ in range(2):
        build_provider("codex").run_preflight(Access.EDIT, unconfined=False)
    assert sorted(log_path.read_text().split()) == ["--version", "login", "sandbox"]


@pytest.fixture
def run_doctor(tmp_path):
    config_path = tmp_path / "config.toml"
    config_path.touch()
    return lambda *options: CliRunner().invoke(doctor_command, ["--config", config_path, *options])


def test_doctor_succeeds_when_no_agent_is_installed(run_doctor):
    assert run_doctor().exit_code == 0


def test_doctor_reports_broken_agent_without_api_key_value(
    run_doctor, install_program, monkeypatch
):
    install_program("codex", BROKEN_CODEX_SCRIPT)
    monkeypatch.setenv("CODEX_API_KEY", "the-secret")

    text_result, json_result = run_doctor(), run_doctor("--json")

    assert (text_result.exit_code, json_result.exit_code) == (1, 1)
    assert "the-secret" not in text_result.output + json_result.output
    versions = f"version 9.9.9 (tested: {AGENT_PROVIDERS['codex'].tested_version})"
    assert f"{versions}, login unknown, given CODEX_API_KEY" in text_result.output
    assert "npm install -g @anthropic-ai/claude-code" in text_result.output
    reports = {report["name"]: report for report in json.loads(json_result.output)["providers"]}
    assert [name for name, report in reports.items() if report["ready"]] == ["ruff"]
    assert (reports["codex"]["logged_in"], reports["codex"]["sandbox_works"]) == (None, False)


@pytest.mark.parametrize(
    ("cli", "argument"),
    [
        ("codex", "features.apps=false"),
        ("codex", "features.plugins=false"),
        ("codex", "features.browser_use=false"),
        ("codex", "features.computer_use=false"),
        ("copilot", "--no-remote-export"),
    ],
)
def test_build_command_disables_account_features(directory, cli, argument):
    assert argument in build_command(build_provider(cli), directory, Access.READ).argv


def test_codex_arguments_contain_no_password_from_git_config(directory):
    env = {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": "url.https://user:dummy-password@example.invalid/.insteadOf",
        "GIT_CONFIG_VALUE_0": "https://example.invalid/",
    }
    command = build_command(build_provider("codex"), directory, Access.READ, env)
    assert "GIT_CONFIG_" not in " ".join(command.argv)  # Git fails if it gets only some of them.
    assert "dummy-password" not in " ".join(command.argv)


def test_codex_moves_caches_but_not_downloads(directory, tmp_path):
    browsers_directory = tmp_path / ".cache/ms-playwright"
    browsers_directory.mkdir(parents=True)
    env = build_command(build_provider("codex"), directory, Access.RUN, {"HOME": str(tmp_path)}).env
    assert env["GOCACHE"].startswith(env["TMPDIR"])
    assert env["PLAYWRIGHT_BROWSERS_PATH"] == str(browsers_directory)
