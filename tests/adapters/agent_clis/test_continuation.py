"""The real CLIs continue an interrupted conversation, through the local executor."""

import json
import sqlite3
from contextlib import closing

import pytest

from relook.adapters.executors.conversations import list_records
from relook.adapters.executors.local import LocalExecutor
from relook.adapters.executors.messages import AgentRequest
from relook.adapters.executors.project_trees import ProjectTrees
from relook.adapters.git.target import pin_head
from relook.adapters.git.workspace import Workspace
from relook.adapters.process.attempt_directory import AttemptDirectory
from relook.adapters.providers import event_stream
from relook.adapters.providers.base import Access
from relook.adapters.providers.registry import AGENT_PROVIDERS
from relook.adapters.sandbox.settings import SandboxSettings
from relook.engine.failures import Kind
from tests.adapters.agent_clis import mock_responses as responses
from tests.adapters.agent_clis.api_formats import INPUT_TOKENS, OUTPUT_TOKENS
from tests.adapters.agent_clis.environment import SCHEMA
from tests.adapters.agent_clis.interrupted_fix import FILE, REPAIR, run_interrupted_fix
from tests.adapters.agent_clis.interruption import (
    REPLY,
    TURN_COUNT,
    InterruptedTask,
    build_long_limit,
    kill_descendants,
)
from tests.support.project import Project, wait_until

pytestmark = pytest.mark.agents

FILE_NAMES = [f"file{number}.txt" for number in range(1, TURN_COUNT)]
ALL_TURNS = list(range(1, TURN_COUNT + 1))
PROMPT = "Work on the unmistakable task."
TOTAL_TOKENS = TURN_COUNT * (INPUT_TOKENS + OUTPUT_TOKENS)


class Job:
    """Runs the attempts of one request, each with a new executor, as after a driver restart."""

    def __init__(self, environment, directory, cli, access, **settings):
        project = Project(directory / "project")
        project.commit_files({name: f"content of {name}\n" for name in FILE_NAMES})
        self.run_path = directory / "run"
        target = pin_head(self.run_path / "work", project.root)
        self.workspace = Workspace(self.run_path / "work")
        self._trees = ProjectTrees(
            self.run_path, self.workspace, target, SandboxSettings(), has_setup=False
        )
        self._provider = environment.create_provider(cli, **settings)
        self._fields = {"role_name": "worker", "provider": cli, "model": self._provider.model}
        self._fields |= {"task_type": "fix", "access": access, "commit": target.head, "slot": 0}
        self._fields |= {"prompt": PROMPT, "task": {}, "reply_schema": json.dumps(SCHEMA)}
        self.responses = []

    def run_attempt(self):
        attempt_count = len(self.responses)
        previous_id = f"attempt{attempt_count}" if attempt_count else None
        attempt_id = f"attempt{attempt_count + 1}"
        executor = LocalExecutor(self._trees, {"worker": self._provider})
        request = AgentRequest(**self._fields, interrupted_attempt_id=previous_id)
        executor.submit_attempt(attempt_id, request)
        while (response := executor.poll_attempt(attempt_id, 0.5)) is None:
            pass
        self.responses.append(response)
        return response

    def count_tokens(self):
        return sum(response.usage.tokens for response in self.responses)


def start_task(environment, cli, tool_calls, interrupt):
    task = InterruptedTask(tool_calls, responses.build_reply(cli, REPLY), interrupt)
    environment.model.responder = task
    return task


def build_read_calls(cli):
    return [responses.build_read_call(cli, name) for name in FILE_NAMES]


def list_saved_prompts(*directories):
    """Return the transcripts and database tables in `directories` that contain `PROMPT`."""
    locations = []
    for path in (path for directory in directories for path in directory.rglob("*")):
        if path.suffix in (".db", ".sqlite"):
            with closing(sqlite3.connect(path)) as connection:
                locations += [line[:60] for line in connection.iterdump() if PROMPT in line]
        elif path.suffix in (".jsonl", ".yaml") and PROMPT.encode() in path.read_bytes():
            locations.append(path)
    return locations


@pytest.mark.parametrize("cli", AGENT_PROVIDERS)
def test_editor_keeps_turns_and_edits_when_killed_with_descendants(environment, tmp_path, cli):
    job = Job(environment, tmp_path, cli, Access.EDIT)
    tool_calls = [responses.build_create_call(cli, f"new-{name}", "new\n") for name in FILE_NAMES]
    task = start_task(environment, cli, tool_calls, kill_descendants)
    assert job.run_attempt().failure.kind == Kind.INTERRUPTED
    task.allow_progress()
    response = job.run_attempt()
    assert (response.reply, response.continued_attempt_ids) == (REPLY, ("attempt1",))
    assert task.served_turns == ALL_TURNS
    for name in FILE_NAMES:
        assert job.workspace.read_file(response.edits.tree, f"new-{name}") == b"new\n"
    assert job.count_tokens() == TOTAL_TOKENS
    assert list_saved_prompts(environment.home, job.run_path) == []


@pytest.mark.parametrize("interrupt", [kill_descendants, build_long_limit], ids=["kill", "limit"])
@pytest.mark.parametrize("cli", AGENT_PROVIDERS)
def test_reader_keeps_turns_and_evidence_when_interrupted(
    environment, tmp_path, monkeypatch, cli, interrupt
):
    monkeypatch.setattr(event_stream.EventStreamParser.record_retry, "__defaults__", (1.0,))
    job = Job(environment, tmp_path, cli, Access.READ)
    task = start_task(environment, cli, build_read_calls(cli), interrupt)
    expected_kind = Kind.LIMIT if interrupt is build_long_limit else Kind.INTERRUPTED
    assert job.run_attempt().failure.kind == expected_kind
    assert list_saved_prompts(environment.home, job.run_path)
    task.allow_progress()
    response = job.run_attempt()
    assert (response.failure, response.reply) == (None, REPLY)
    assert task.served_turns == ALL_TURNS
    evidence = [*response.files_read, *(executed.command for executed in response.commands)]
    assert [name for name in FILE_NAMES if name not in "".join(evidence)] == []
    assert job.count_tokens() == TOTAL_TOKENS


def test_gemini_keeps_turns_when_cancelled(environment, tmp_path):
    job = Job(environment, tmp_path, "gemini", Access.RUN)

    def cancel_attempt(request):
        directory = AttemptDirectory.from_run_directory(job.run_path, "attempt1")
        directory.cancel_marker.touch()
        wait_until(directory.exit.exists)
        return responses.build_overload_error(request.cli)

    task = start_task(environment, "gemini", build_read_calls("gemini"), cancel_attempt)
    assert job.run_attempt().failure.kind == Kind.INTERRUPTED
    task.allow_progress()
    assert job.run_attempt().reply == REPLY
    assert task.served_turns == ALL_TURNS
    assert job.count_tokens() == TOTAL_TOKENS


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_attempt_starts_afresh_without_retry_when_transcript_is_corrupt(environment, tmp_path, cli):
    job = Job(environment, tmp_path, cli, Access.READ)
    task = start_task(environment, cli, build_read_calls(cli), kill_descendants)
    job.run_attempt()
    task.allow_progress()
    (record,) = list_records(job.run_path)
    for path in filter(lambda path: path.is_file(), record.list_transcript_paths()):
        path.write_text("corrupt\n")
    assert job.run_attempt().failure.kind == Kind.INTERRUPTED
    response = job.run_attempt()
    assert (response.reply, response.continued_attempt_ids) == (REPLY, ())


def test_fix_commits_edit_from_before_reboot(environment, tmp_path):
    project = Project(tmp_path / "project")
    task = run_interrupted_fix(environment, project, "claude", "fixer", kill_descendants)
    assert task.count_repeated_turns() == 1
    report = json.loads(environment.run_relook("report", "--format=json", cwd=project.root).stdout)
    assert REPAIR.strip() in project.run_git("show", f"{report['branch']}:{FILE}")
    assert report["spend"]["input_tokens"] == TURN_COUNT * INPUT_TOKENS
    assert report["budgets"]["retries"]["spent"] == 0


@pytest.mark.parametrize(
    ("cli", "model"), [("claude", None), ("codex", None), ("copilot", "gpt-5.4")]
)
def test_effort_reaches_model_request(environment, cli, model):
    environment.model.set_responses(responses.build_reply(cli, REPLY))
    assert environment.run_attempt(cli, model=model, effort="xhigh").reply == REPLY
    body = environment.model.requests[0].body
    options = [body.get(key) for key in ("output_config", "reasoning", "reasoning_effort")]
    assert "xhigh" in json.dumps(options)
