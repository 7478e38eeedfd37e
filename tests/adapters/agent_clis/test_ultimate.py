"""End-to-end test of `relook ultimate` with its default providers, claude and codex."""

import json
import subprocess

import pytest

from tests.adapters.agent_clis import mock_responses as responses
from tests.adapters.agent_clis.environment import write_files
from tests.workflows.modes.ultimate import replies

pytestmark = pytest.mark.agents

UNSUPPORTED_CLAIM = {"claim": "It ships", "command": "make e2e", "grade": "verified end-to-end"}
BUILD_REPLY = {
    "summary": "Added greet.",
    "steps": [{"step": 1, "status": "done", "note": ""}],
    "claims": [UNSUPPORTED_CLAIM | {"failed": False}],
    "deviations": [],
    "applied": [],
    "hedges": [],
    "hazard": None,
}
PLAN = {
    "decisions": [replies.make_decision(surfaces="", reverses=None)],
    "blueprint": {
        "steps": [replies.make_step(hazard=None)],
        "grounding": [],
        "unknowns": [],
        "risks": [],
        "out_of_scope": [],
    },
}


def build_unblocked_reply(cli, value):
    return responses.build_reply(cli, {"blocked": None, **value})


SCRIPTS = {  # Keyed by the first words of each prompt.
    "Frame the request": [build_unblocked_reply("claude", replies.make_frame_reply({}))],
    "Plan the work": [build_unblocked_reply("claude", PLAN)],
    "Audit the plan": [
        responses.build_read_call("codex", "README.md"),
        build_unblocked_reply("codex", replies.make_audit_reply({"to_grade": ["D1"]})),
    ],
    "Are you proud": [
        build_unblocked_reply(
            "claude", replies.make_pride_reply({}) | {"decisions": [], "blueprint": None}
        )
    ],
    "Build the locked plan": [
        responses.build_create_call("claude", "greet.py", "print('hello')\n"),
        responses.build_shell_call("claude", replies.CHECK),
        build_unblocked_reply("claude", BUILD_REPLY),
    ],
    "Review the implementation": [
        build_unblocked_reply("codex", replies.make_review_reply({"files": ["greet.py"]}))
    ],
}


def respond_by_role(request):
    script = next(script for phrase, script in SCRIPTS.items() if phrase in request.text)
    return request.select_response(script)


def test_ultimate_succeeds_when_claude_builds_and_codex_reviews(environment):
    write_files(environment.checkout, {"README.md": "A project.\n"})
    identity = ["-c", "user.name=A User", "-c", "user.email=user@example.com"]
    for command in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Begin"]):
        subprocess.run(["git", *command], cwd=environment.checkout, check=True)
    environment.model.responder = respond_by_role
    config_path = environment.home / "relook.toml"
    # The mock model's name identifies no family.
    config_path.write_text("[providers.codex]\nfamily = 'openai'\n")

    options = ["--check", "python greet.py", "--config", config_path, "--json"]
    result = environment.run_relook("ultimate", "Add a greeting", *options)

    assert result.returncode == 0, result.stdout + result.stderr
    summary = json.loads(result.stdout)
    panelists = summary["ledger"]["panelists"]
    assert [panelist["provider"] for panelist in panelists] == ["claude", "codex"]
    assert [review["repo_read"] for review in summary["reviews"]] == ["ok", "blocked"]
    assert [row["grade"] for row in summary["evidence"]] == ["static checks passed", "not run"]
    assert summary["notes"] == [
        "degraded: impl-review was text-only",
        "the work edits a file that a check runs: greet.py",
        "not run: C2",
    ]
