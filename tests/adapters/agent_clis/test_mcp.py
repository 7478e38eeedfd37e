"""Tests that a real CLI starts and follows a review through `relook mcp`."""

import json
import subprocess

import pytest

from tests.adapters.agent_clis.environment import RELOOK_PATH, write_files
from tests.adapters.agent_clis.mock_model import MockResponse

pytestmark = pytest.mark.agents


def test_claude_starts_review_and_reads_its_report(environment):
    git = ["git", "-C", environment.checkout, "-c", "user.name=A", "-c", "user.email=a@example.com"]
    subprocess.run([*git, "init", "-q", "-b", "main"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Begin"], check=True)
    write_files(environment.checkout, {"total.py": "def get_total():\n    return amuont\n"})
    calls = {
        "start_run": {"mode": "review", "options": {"reviewer": "ruff", "dirty": True}},
        "get_status": {"wait_seconds": 50},
        "get_report": {},
    }
    environment.model.set_responses(
        *(
            MockResponse(tool_name=f"mcp__relook__{name}", tool_input=arguments)
            for name, arguments in calls.items()
        ),
        MockResponse(text="The review is done."),
    )
    config = json.dumps({"mcpServers": {"relook": {"command": RELOOK_PATH, "args": ["mcp"]}}})
    argv = ["claude", "-p", "Review it", "--mcp-config", config, "--allowedTools", "mcp__relook"]
    subprocess.run(argv, cwd=environment.checkout, stdin=subprocess.DEVNULL, check=True)
    assert "amuont" in environment.model.requests[-1].text
    assert json.loads(environment.run_relook("status", "--json").stdout)["code"] == 1
