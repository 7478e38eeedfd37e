"""Successive reviews of one branch: their comparison, and when a finished run is replaced."""

import pytest

from tests.workflows.modes.review.common import CORRECT_ADD, REVIEW, WRONG_ADD, WRONG_MULTIPLY

pytestmark = pytest.mark.slow


def compare_reviews(project, *options):
    """Review, and return the files of each nonempty category of the comparison."""
    status = project.run_relook(*REVIEW, *options, "--json").json
    history = status["since_last_review"]
    files_by_id = {item["id"]: item["file"] for item in status["findings"]}
    files_by_category = {
        "new": [files_by_id[finding_id] for finding_id in history["new"]],
        "still_open": [files_by_id[finding_id] for finding_id in history["still_open"]],
        "fixed": [item["file"] for item in history["fixed"]],
        "not_rechecked": [item["file"] for item in history["not_rechecked"]],
    }
    return {category: files for category, files in files_by_category.items() if files}


def test_review_reports_new_open_and_fixed_findings_since_last_review(project):
    project.create_change({"add.py": WRONG_ADD, "multiply.py": WRONG_MULTIPLY})
    assert project.run_relook(*REVIEW, "--json", expect=1).json["since_last_review"] is None

    project.write_files({"other.py": "# A comment.\n"})
    project.run_git("add", "-A")
    assert compare_reviews(project, "--staged") == {"not_rechecked": ["add.py", "multiply.py"]}
    project.commit_files(
        {"add.py": CORRECT_ADD, "multiply.py": f"\n\n{WRONG_MULTIPLY}", "other.py": WRONG_ADD}
    )
    assert compare_reviews(project) == {
        "new": ["other.py"],
        "still_open": ["multiply.py"],
        "fixed": ["add.py"],
    }


def test_comparison_survives_later_base_rename_and_second_worktree(project):
    project.create_change({"add.py": WRONG_ADD, "multiply.py": WRONG_MULTIPLY})
    project.run_relook(*REVIEW, expect=1)

    # As in a pre-push hook: the file is read, but the diff does not have the defect.
    project.commit_files({"add.py": f"{WRONG_ADD}# A comment.\n"})
    project.write_script("def review(task):\n return {'examined': task['files'], 'findings': []}")
    assert compare_reviews(project, "refs/heads/feature", "HEAD~") == {
        "not_rechecked": ["add.py", "multiply.py"]
    }

    project.write_script("")
    project.run_git("mv", "add.py", "sum.py")
    project.run_git("rm", "-q", "multiply.py")
    project.run_git("commit", "-q", "-m", "Rename one file, and delete the other")
    project.run_git("switch", "-q", "main")
    project.run_git("worktree", "add", "-q", project.directory / "second", "feature")
    project.root = project.directory / "second"
    assert compare_reviews(project) == {"still_open": ["sum.py"], "fixed": ["multiply.py"]}


def test_finding_is_not_fixed_when_only_another_reviewer_omits_it(project):
    project.create_change({"add.py": WRONG_ADD})
    first_id = project.run_relook("review", "--reviewer", "beta", "--json", expect=1).json["id"]
    project.write_script("def review(task):\n return {'examined': task['files'], 'findings': []}")

    project.commit_files({"README.md": "Reworded.\n"})
    assert compare_reviews(project) == {"not_rechecked": ["add.py"]}

    project.run_relook("dismiss", first_id, "F1", "--reason", "Accepted", expect=0)
    project.commit_files({"README.md": "Reworded again.\n"})
    assert compare_reviews(project) == {}


def test_finished_run_is_replaced_when_providers_differ_or_later_review_exists(project):
    project.create_change({"add.py": WRONG_ADD})

    def run_review(*options):
        return project.run_relook(*REVIEW, *options, "--json", expect=1).json["id"]

    run_ids = [run_review("--reviewer-model", "small"), run_review()]
    assert run_review() == run_ids[-1]
    project.write_config(each_provider='env = { LEVEL = "strict" }')
    run_ids.append(run_review())

    project.commit_files({"add.py": CORRECT_ADD})
    project.run_relook(*REVIEW, expect=0)
    project.commit_files({"add.py": WRONG_ADD})
    call_count = len(project.list_calls())
    assert compare_reviews(project) == {"new": ["add.py"]}
    assert len(project.list_calls()) == call_count
    assert len(set(run_ids)) == 3
