"""Runs `relook review --pr` and `relook comment` against local GitHub and GitLab servers."""

import pytest

from tests.adapters.forges.local_github import LocalGitHub
from tests.adapters.forges.local_gitlab import LocalGitLab
from tests.adapters.forges.local_server import READ_ONLY_TOKEN, TOKEN, Response
from tests.application.pull_requests.scenario import (
    FIRST_PUSH,
    ROLES,
    SECOND_PUSH,
    Scenario,
    create_author,
    get_comment_states,
    list_summaries,
    prepare_reviewer,
)

pytestmark = pytest.mark.slow


@pytest.fixture
def author(tmp_path):
    return create_author(tmp_path)


@pytest.mark.parametrize("forge_type", [LocalGitHub, LocalGitLab])
def test_review_follows_pushes_and_dismissals(project, author, forge_type):
    with forge_type(author.root) as forge:
        forge.max_page_size = 2
        prepare_reviewer(project, author, forge, TOKEN)
        Scenario(project, author, forge, kills_each_request=False).run_all_steps()

    first_comments = [item for item in forge.comments if item.position and not item.parent_id]
    assert [comment.is_resolved for comment in first_comments] == [True, True, True]


def test_comment_posts_report_file_when_reviewing_token_is_read_only(project, author, tmp_path):
    with LocalGitHub(author.root) as forge:
        prepare_reviewer(project, author, forge, READ_ONLY_TOKEN)
        result = project.run_relook("review", "--pr", "1", "--comment", "--json", *ROLES, expect=2)
        assert (result.error_code, result.json["code"]) == ("forge-token-read-only", 1)

        # An amended commit has the same tree, and must not get the report of the old one.
        author.run_git("commit", "-q", "--amend", "-m", "Reword")
        forge.update_head()
        project.run_relook("review", "--pr", forge.pull_request_url, *ROLES, expect=1)
        report_path = tmp_path / "report.json"
        report_path.write_text(project.run_relook("report", "--format", "json").stdout)

        project.root = tmp_path  # It is no repository.
        project.env["FORGE_ACCESS"] = TOKEN
        arguments = ("comment", report_path, "--pr", forge.pull_request_url, "--json")
        assert project.run_relook(*arguments, expect=0).json["created_count"] == 2
        assert len(list_summaries(forge)) == 1


@pytest.mark.parametrize(
    ("forge_type", "language"), [(LocalGitHub, "suggestion"), (LocalGitLab, "suggestion:-0+0")]
)
def test_comment_suggests_patches_of_fix_run(author, forge_type, language):
    with forge_type(author.root) as forge:
        author.write_config(forge.format_config())
        author.env["FORGE_ACCESS"] = TOKEN
        check = 'test -z "$FORGE_ACCESS"'
        roles = ("--reviewer", "alpha", "--fixer", "beta")
        author.run_relook("fix", *roles, "--unconfined", "--check", check, expect=0)
        author.run_relook("comment", "--pr", forge.pull_request_url, expect=0)

    assert [line for _, _, line, _ in get_comment_states(forge)] == [2, 2]
    bodies = {item.position[0]: item.body for item in forge.comments if item.position}
    assert f"```{language}\n    return a + b\n```" in bodies["cart.py"]
    assert f"```{language}\n    return a * b\n```" in bodies["tax rules.py"]


def test_comment_resolves_only_findings_that_run_rechecked(author):
    def post_review(*arguments):
        author.run_relook("review", *arguments, expect=0)
        result = author.run_relook("comment", "--pr", forge.pull_request_url, "--json", expect=0)
        return result.json["closed_count"]

    with LocalGitHub(author.root) as forge:
        author.write_config(forge.format_config())
        author.env["FORGE_ACCESS"] = TOKEN
        author.run_relook("review", "--pr", forge.pull_request_url, "--comment", *ROLES, expect=1)
        author.commit_files({path: f"{text}# Note\n" for path, text in FIRST_PUSH.items()})
        forge.update_head()
        author.write_script("def review(task): return find_bugs(task) | {'findings': []}")

        assert post_review("HEAD", "HEAD~", *ROLES) == 0
        assert post_review("--reviewer", "beta") == 0
        author.commit_files({"cart.py": SECOND_PUSH["cart.py"]})
        forge.update_head()
        assert post_review("--reviewer", "beta") == 1
        assert post_review(*ROLES) == 1


def test_review_sends_nothing_to_other_origin_when_fetch_is_redirected(project, author):
    with LocalGitHub(author.root) as forge, LocalGitHub(author.root) as other:

        def redirect_git(request, handle_request):
            if ".git/" not in request.path:
                return handle_request(request)
            location = f"{other.url}{request.path}?service=git-upload-pack"
            return Response(302, b"", {"Location": location})

        forge.intercept = redirect_git
        prepare_reviewer(project, author, forge, TOKEN)
        result = project.run_relook("review", "--pr", "1", *ROLES, expect=3)

    assert (result.error_code, other.requests) == ("git-failed", [])


def test_review_rejects_invalid_pull_request_options(author):
    for arguments, expected_code in [
        (["--comment"], "missing-option"),
        (["--pr", "1", "--comment", "--detach"], "conflicting-options"),
        (["--pr", "1", "--dirty"], "conflicting-options"),
        (["--pr", "1"], "unknown-forge"),
    ]:
        assert author.run_relook("review", *arguments, expect=2).error_code == expected_code
    author.commit_files({"relook.toml": '[forges."a.invalid"]\nkind = "gitea"\ntoken_env = "A"\n'})
    assert author.run_relook("review", "HEAD", "HEAD", expect=2).error_code == "invalid-value"
