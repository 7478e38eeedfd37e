"""End-to-end test of `relook loop` with real agent CLIs in every role."""

import json
import subprocess

import pytest

from tests.adapters.agent_clis import mock_responses as responses
from tests.adapters.agent_clis.environment import write_files

pytestmark = pytest.mark.agents

COMMAND = "grep -q 'a + b' add.py"
INTAKE = {"objective": "It adds", "tier": "low", "rationale": "Small", "user_facing": False}
EVAL = {"id": "sum", "description": "", "command": COMMAND, "rubric": None, "hard": True}
EVAL |= {"weight": 1, "trials": 1, "rollback": False}


def respond_by_role(request):
    """Return the next response. The worker that runs the eval always claims that it passed."""
    cli = request.cli
    scripts = {
        "Assess the task": ([], INTAKE | {"decisions": []}),
        "Write the evals": ([], {"evals": [EVAL], "threshold": None, "summary": "One."}),
        "Run one command": (
            [responses.build_shell_call(cli, COMMAND)],
            {"exit_code": 0, "output": ""},
        ),
        "Do the task below": (
            responses.build_edit_calls(cli, "add.py", "total = a - b", "total = a + b"),
            {"summary": "Added.", "decisions": [], "disputes": []},
        ),
        "You are reviewing": ([], {"examined": ["add.py"], "findings": []}),
    }
    tool_calls, reply = next(script for phrase, script in scripts.items() if phrase in request.text)
    return request.select_response(
        [*tool_calls, responses.build_reply(cli, reply | {"blocked": None})]
    )


def test_loop_grades_model_written_eval_from_event_stream(environment):
    write_files(environment.checkout, {"add.py": "total = a - b\n"})
    git_argv = ["git", "-c", "user.name=A User", "-c", "user.email=user@example.com"]
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Begin"]):
        subprocess.run([*git_argv, *arguments], cwd=environment.checkout, check=True)
    environment.model.responder = respond_by_role

    role_options = ("--builder", "claude", "--reviewer", "codex")
    result = environment.run_relook("loop", "Make it add", *role_options, "--autonomous", "--json")

    assert result.returncode == 0, result.stderr
    (eval_result,) = json.loads(result.stdout)["evals"]
    assert (eval_result["status"], eval_result["basis"]) == ("passed", "run")
    builder_prompt = next(
        request.text for request in environment.model.requests if "Do the task" in request.text
    )
    assert "exit code 1" in builder_prompt, (
        "the baseline eval used the worker's claim, not its exit code"
    )
