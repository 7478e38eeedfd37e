"""Tests that the real CLIs discover the skills that `relook skills install` writes."""

import subprocess

import pytest

from relook.application.skills import SKILL_NAMES
from tests.adapters.agent_clis.mock_model import MockResponse

pytestmark = pytest.mark.agents

CHAT_ARGV = {
    "claude": ["claude", "-p", "Hello"],
    "codex": ["codex", "exec", "Hello"],
    "copilot": ["copilot", "-p", "Hello"],
}


@pytest.mark.parametrize("scope_options", [[], ["--project"]], ids=["personal", "project"])
@pytest.mark.parametrize("cli", CHAT_ARGV)
def test_cli_sends_installed_skills_to_model(environment, cli, scope_options):
    subprocess.run(["git", "init", "-q"], cwd=environment.checkout, check=True)
    assert (
        environment.run_relook("skills", "install", "--agent", cli, *scope_options).returncode == 0
    )
    environment.model.set_responses(MockResponse(text="Hello."))
    subprocess.run(CHAT_ARGV[cli], cwd=environment.checkout, stdin=subprocess.DEVNULL, check=True)
    request_bodies = str([request.body for request in environment.model.requests])
    assert [name for name in SKILL_NAMES if name not in request_bodies] == []
