"""Runs the pull request scenario against a real Gitea."""

import shutil
from pathlib import Path

import pytest

from tests.adapters.forges.gitea_server import GiteaServer
from tests.application.pull_requests.scenario import (
    ROLES,
    Scenario,
    create_author,
    prepare_reviewer,
)
from tests.support.isolation import is_isolated, run_test_isolated


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_review_keeps_gitea_comments_exact_when_killed_at_every_request(request, tmp_path):
    if not is_isolated():
        program = shutil.which("gitea")
        assert program, "gitea is not on PATH; `.ci/run` installs it"
        run_test_isolated(request.node, "slow", [Path(program).parent])
        return
    project, author = request.getfixturevalue("project"), create_author(tmp_path)
    with GiteaServer(tmp_path.with_name("gitea"), author) as gitea:
        prepare_reviewer(project, author, gitea, gitea.read_only_token)
        result = project.run_relook("review", "--pr", "1", "--comment", *ROLES, expect=2)
        assert result.error_code == "forge-token-read-only"

        # Gitea leaves this behind if a request to create a review is interrupted.
        gitea.add_comment("bot", "<!-- relook:v1 -->\n\nStale", ("cart.py", "new", 1), "PENDING")
        project.env["FORGE_ACCESS"] = gitea.token
        scenario = Scenario(project, author, gitea, kills_each_request=True)
        scenario.run_all_steps()

    killed_methods = {entry.split()[0] for entry in scenario.killed_requests}
    assert killed_methods == {"GET", "POST", "PATCH", "DELETE"}
    print(f"killed after {len(scenario.killed_requests)} requests")
