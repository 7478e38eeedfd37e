"""End-to-end test of `relook gate`: one real CLI reviews, and another repairs."""

import json

import pytest

from tests.adapters.agent_clis import mock_responses as responses
from tests.support.project import Project
from tests.workflows.modes.gate.common import BROKEN

pytestmark = pytest.mark.agents

BUGGY_LINE, FIXED_LINE = "    return a - b\n", "    return a + b\n"
FINDING = {
    "file": "add.py",
    "line_start": 2,
    "line_end": 2,
    "quote": BUGGY_LINE.strip(),
    "severity": "major",
    "consequence": "Sums are wrong",
    "failure": "add(1, 1) gives 0",
    "direction": "Add them",
    "defect_class": "wrong-operator",
    "reproduction": None,
    "introduced": True,
    "reachability": "Every call of add",
    "fixable": True,
    "write_set": ["add.py"],
    "seit_refs": ["SEIT-1.01"],
    "reproducer": None,
}


def test_gate_closes_when_claude_reviews_and_codex_repairs(environment, tmp_path):
    project = Project(tmp_path / "project").create_change({"add.py": BROKEN})
    review = {"examined": ["add.py"], "findings": [FINDING], "blocked": None}
    scripts = {
        "claude": [
            responses.build_read_call("claude", "add.py"),
            responses.build_reply("claude", review),
        ],
        "codex": [
            *responses.build_edit_calls("codex", "add.py", BUGGY_LINE, FIXED_LINE),
            responses.build_reply(
                "codex", {"summary": "Added them.", "undoes_intent": None, "blocked": None}
            ),
        ],
    }
    environment.model.responder = lambda request: scripts[request.cli][request.tool_call_count]

    arguments = "gate --unit sums --author codex --fixer codex --json".split()
    result = environment.run_relook(*arguments, "--check", "test -f add.py", cwd=project.root)

    assert result.returncode == 0, result.stderr
    status = json.loads(result.stdout)
    assert (status["outcome"], status["receipt"]["reviewer"]) == ("closed", "claude")
    assert status["findings"][0]["seit_refs"] == ["SEIT-1.01"]
    assert project.run_git("show", f"{status['branch']}:add.py").endswith(FIXED_LINE.strip())
