import os

import pytest

from relook.adapters.executors.local import LocalExecutor
from relook.adapters.executors.messages import AgentResponse, CommandRequest
from relook.adapters.executors.project_trees import ProjectTrees
from relook.adapters.executors.redact_attempt import build_redactor_argv
from relook.adapters.executors.redaction import redact_agent_output
from relook.adapters.git.target import pin_head
from relook.adapters.git.workspace import Workspace
from relook.adapters.process.attempt_directory import AttemptDirectory
from relook.adapters.process.launcher import LocalLauncher
from relook.adapters.providers.base import ExecutedCommand
from relook.adapters.secrets.output import OutputRedactor
from relook.engine.ports import Command, ExitReason, ProcessExit
from tests.adapters.secrets.dummies import GITHUB_TOKEN


def test_poll_attempt_redacts_passed_variable_before_reading_tail(project, monkeypatch):
    monkeypatch.setenv("DATABASE", "made-up-value")
    project.commit_files({"a.py": ""})
    run_path = project.directory / "run"
    target = pin_head(run_path / "work", project.root)
    trees = ProjectTrees(run_path, Workspace(run_path / "work"), target, None, has_setup=False)
    executor = LocalExecutor(trees, {}, ["DATA*"])
    request = CommandRequest(
        commit=target.head, command="echo $DATABASE", timeout_seconds=60, max_output_bytes=9
    )
    executor.submit_attempt("attempt1", request)
    assert executor.poll_attempt("attempt1", 60).stdout == "REDACTED\n"
    assert (run_path / "attempts/attempt1/stdout").read_text() == "RELOOK_REDACTED\n"


def test_redact_agent_output_keeps_only_quotes_and_plain_words(tmp_path):
    directory = AttemptDirectory(tmp_path)
    directory.stdout.write_text(GITHUB_TOKEN)
    response = AgentResponse(
        process_exit=ProcessExit(ExitReason.EXITED, 0),
        reply={"findings": [{"quote": GITHUB_TOKEN, "failure": GITHUB_TOKEN}], "read": "billing/a"},
        commands=(ExecutedCommand(f"login {GITHUB_TOKEN}", 1, output=GITHUB_TOKEN[10:]),),
    )
    redacted = redact_agent_output(OutputRedactor(["billing"]), directory, response)
    assert redacted.reply == {
        "findings": [{"quote": GITHUB_TOKEN, "failure": "RELOOK_REDACTED"}],
        "read": "billing/a",
    }
    assert redacted.commands == (ExecutedCommand("login RELOOK_REDACTED", 1, "RELOOK_REDACTED"),)
    assert directory.stdout.read_text() == "RELOOK_REDACTED"


@pytest.mark.slow
@pytest.mark.parametrize("has_worker_exited", [False, True])
def test_supervisor_redacts_output_when_driver_exits(tmp_path, has_worker_exited):
    launcher = LocalLauncher(tmp_path)
    directory = launcher.folder("attempt1")
    os.mkfifo(tmp_path / "input")
    argv = ["sh", "-c", 'cat input; echo " $DATABASE"']
    command = Command(argv, tmp_path, {**os.environ, "DATABASE": "made-up-value"}, 60)
    redactor_argv = build_redactor_argv(directory, ["DATA*"], is_agent=False)
    launcher.start_process("attempt1", command, redactor_argv)
    supervisor = launcher._supervisors["attempt1"]
    if has_worker_exited:
        (tmp_path / "input").write_text(GITHUB_TOKEN)
        assert launcher.poll_process("attempt1", 60).code == 0
    del launcher
    if not has_worker_exited:
        (tmp_path / "input").write_text(GITHUB_TOKEN)
    supervisor.wait(60)
    assert directory.stdout.read_text() == "RELOOK_REDACTED RELOOK_REDACTED\n"


def test_redact_unparsed_file_replaces_only_known_values(tmp_path):
    (path := tmp_path / "stdout").write_text(f"key-12345 billing {GITHUB_TOKEN}")
    OutputRedactor(["key-12345", "billing"]).redact_unparsed_file(path)
    assert path.read_text() == f"RELOOK_REDACTED billing {GITHUB_TOKEN}"
