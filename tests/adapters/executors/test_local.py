"""The local executor, with real git and processes, and every message passed through JSON."""

import json
import sys
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from relook.adapters.executors.agent_attempt import AgentAttempt
from relook.adapters.executors.local import LocalExecutor
from relook.adapters.executors.messages import AgentRequest, AttemptRequest, CommandRequest
from relook.adapters.executors.project_trees import ProjectTrees
from relook.adapters.git.target import pin_head
from relook.adapters.git.workspace import Workspace
from relook.adapters.process.launcher import LocalLauncher
from relook.adapters.providers.base import Access
from relook.adapters.providers.registry import create_provider
from relook.adapters.providers.settings import ProviderSettings
from relook.adapters.sandbox.settings import SandboxSettings
from relook.engine.errors import InfrastructureError

EDITOR = """
import json, os, sys
open(sys.argv[1], "a").write("launched\\n")
open("a.py", "w").write("edited\\n")
print(json.dumps({"blocked": None, "file": os.path.abspath("a.py")}))
"""


@pytest.fixture
def trees_and_commit(project):
    project.commit_files({"a.py": "original\n"})
    run_path = project.directory / "run"
    target = pin_head(run_path / "work", project.root)
    trees = ProjectTrees(
        run_path, Workspace(run_path / "work"), target, SandboxSettings(), has_setup=False
    )
    return trees, target.head


def make_request(commit, **overrides):
    fields = {"role_name": "fixer", "provider": "own", "model": None, "task_type": "fix"}
    fields |= {"access": Access.EDIT, "slot": 0, "prompt": "", "task": {}, "reply_schema": "{}"}
    return AgentRequest(commit=commit, **fields | overrides)


def make_executor(trees, launch_log):
    settings = ProviderSettings(command=[sys.executable, "-I", "-S", "-c", EDITOR, str(launch_log)])
    return LocalExecutor(trees, {"fixer": create_provider("own", None, {"own": settings})})


def run_request(executor, request):
    received = TypeAdapter(AttemptRequest).validate_json(request.model_dump_json())
    assert received == request
    executor.submit_attempt("attempt1", received)
    response = executor.poll_attempt("attempt1", 60)
    assert type(response).model_validate_json(response.model_dump_json()) == response
    return response


def test_submit_attempt_launches_once_across_executors(trees_and_commit, tmp_path):
    trees, commit = trees_and_commit
    launch_log = tmp_path / "launches"
    first, second = (
        run_request(make_executor(trees, launch_log), make_request(commit)) for _ in range(2)
    )
    assert first == second
    assert launch_log.read_text() == "launched\n"
    assert trees.workspace.read_file(first.edits.tree, "a.py") == b"edited\n"


def test_agent_response_contains_no_local_path(trees_and_commit, tmp_path):
    trees, commit = trees_and_commit
    response = run_request(make_executor(trees, tmp_path / "launches"), make_request(commit))
    assert response.reply["file"] == "./a.py"
    assert str(trees.run_path) not in response.model_dump_json()


def test_submit_attempt_rejects_substituted_model(trees_and_commit, tmp_path):
    trees, commit = trees_and_commit
    executor = make_executor(trees, tmp_path / "launches")
    with pytest.raises(InfrastructureError) as raised:
        executor.submit_attempt("attempt1", make_request(commit, model="another"))
    assert raised.value.code == "provider-changed"
    assert not (tmp_path / "launches").exists()


def test_command_response_has_exit_code_and_output(trees_and_commit):
    trees, commit = trees_and_commit
    request = CommandRequest(
        commit=commit,
        command="cat a.py; echo $NAME; exit 3",
        timeout_seconds=60,
        max_output_bytes=100,
        variables={"NAME": "value"},
    )
    response = run_request(LocalExecutor(trees, {}), request)
    assert (response.process_exit.code, response.failure.kind) == (3, "crash")
    assert response.stdout == "original\nvalue\n"


@pytest.mark.parametrize(
    ("user_settings", "args", "access", "is_source_named"),
    [
        ({"theme": "dark"}, (), Access.RUN, False),
        ({"permissions": {"additionalDirectories": ["/"]}}, (), Access.RUN, True),
        ({"sandbox": {"filesystem": {"allowWrite": ["/"]}}}, (), Access.RUN, True),
        ({}, ("--add-dir=/",), Access.RUN, True),
        ({}, ("--add-dir=/",), Access.READ, False),
    ],
)
def test_blind_request_names_checkout_only_when_shell_could_write_there(
    trees_and_commit, user_settings, args, access, is_source_named
):
    trees, commit = trees_and_commit
    (trees.run_path / "settings.json").write_text(json.dumps(user_settings))
    settings = ProviderSettings(env={"CLAUDE_CONFIG_DIR": str(trees.run_path)}, args=args)
    attempt = AgentAttempt(
        make_request(commit, access=access, is_blind=True),
        LocalLauncher(trees.run_path).folder("attempt1"),
        create_provider("claude", None, {"claude": settings}),
        trees,
    )
    assert (Path(trees.source_root) in attempt._list_protected_paths()) == is_source_named
