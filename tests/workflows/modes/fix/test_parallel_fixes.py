"""Batches of fixes: their trees, their order, conflicts, bisection and budgets."""

import pytest

from tests.workflows.modes.fix.common import (
    ADD,
    FIX,
    INCOMPATIBLE_FIXES_CHECK,
    INCOMPATIBLE_FIXES_SCRIPT,
    MULTIPLY,
    get_finding_statuses,
)

pytestmark = pytest.mark.slow


def make_buggy_files(file_count):
    return {f"module{index}.py": ADD for index in range(file_count)}


def make_logged_check(project, command="true"):
    """Return options for a check that first logs the commit on which it runs."""
    return "--check", f"cat .git/HEAD >> {project.directory}/checked && {command}"


def list_checked_commits(project):
    return (project.directory / "checked").read_text().split()


def list_commit_paths(project):
    """Return the paths that each commit of the run changes, oldest first."""
    commits = project.run_git("rev-list", "--reverse", f"feature..{project.get_status()['branch']}")
    return [
        project.run_git("show", "--format=", "--name-only", commit).split()
        for commit in commits.split()
    ]


def test_fixes_are_committed_in_finding_order_when_drafts_finish_in_reverse(project):
    files = make_buggy_files(3)
    project.create_change(files, {".gitignore": "node_modules\nbuilt\n"})
    project.write_files({"node_modules/sums/index.js": "module.exports = 1\n"})
    project.write_config("setup = 'echo built > built'")
    project.write_script("""
        def fix(task):
            number = int(task["findings"][0]["id"][1:])
            if number < 3:
                wait_for_signal(f"drafted-{number + 1}")
            assert read_text("built") == "built\\n"
            reply = repair_bugs(task)
            send_signal(f"drafted-{number}")
            return reply | {"summary": str(os.stat("node_modules/sums/index.js").st_ino)}
    """)
    project.run_relook(*FIX, *make_logged_check(project), "--budget", "retries=0", expect=0)

    report = project.get_report()
    assert list_commit_paths(project) == [[path] for path in files]
    assert len({call["cwd"] for call in project.list_calls("fix")}) == 3
    (inode,) = {finding["reason"] for finding in report["findings"]}
    assert int(inode) != (project.root / "node_modules/sums/index.js").stat().st_ino
    *unchecked_commits, head = (finding["commits"][0] for finding in report["findings"])
    assert list_checked_commits(project)[1:] == [head] == [report["head"]]
    assert report["not_checked_singly"] == unchecked_commits


def test_sequential_checks_each_fix_before_drafting_next(project):
    project.create_change(make_buggy_files(2))
    project.write_script("""
        def fix(task):
            assert ("a + b" in read_text("module0.py")) == (get_call_number() == 2)
            return repair_bugs(task)
    """)
    project.run_relook(*FIX, "--sequential", *make_logged_check(project), expect=0)
    report = project.get_report()
    assert list_checked_commits(project)[1:] == [f["commits"][0] for f in report["findings"]]
    assert report["not_checked_singly"] == []


def test_bisection_parks_only_fix_that_breaks_check(project):
    project.create_change(make_buggy_files(6))
    project.write_script("""
        def fix(task):
            if task["findings"][0]["id"] != "F3":
                return repair_bugs(task)
            write_text("broken", str(len(task["broke"])))
            return {"summary": "It needs a new schema."}
    """)
    result = project.run_relook(*FIX, *make_logged_check(project, "test ! -e broken"), expect=3)
    assert "It needs a new schema." in result.stdout
    statuses = get_finding_statuses(project)
    assert (statuses.pop("F3"), set(statuses.values())) == ("parked", {"fixed"})
    assert list_commit_paths(project) == [[f"module{index}.py"] for index in (0, 1, 3, 4, 5)]
    # The baseline, stacks of 6, 3, 1 and 1, the retry, and the remaining three fixes.
    assert len(list_checked_commits(project)) == 7
    assert list_checked_commits(project)[-1] == project.get_report()["head"]


def test_head_has_passed_checks_when_budget_stops_run_between_incompatible_fixes(project):
    project.create_change({"add.py": ADD, "multiply.py": MULTIPLY})
    project.write_script(INCOMPATIBLE_FIXES_SCRIPT)
    project.run_relook(*FIX, "--check", INCOMPATIBLE_FIXES_CHECK, "--budget", "calls=4", expect=3)
    report = project.get_report()
    assert get_finding_statuses(project) == {"F1": "fixed", "F2": "open"}
    assert [(check["commit"], check["status"]) for check in report["checks"]] == [
        (report["head"], "passed")
    ]
    project.run_relook("resume", "--budget", "calls=20", expect=0)
    assert list_commit_paths(project) == [["add.py", "add.py.marker"], ["multiply.py"]]


def test_drafts_are_kept_when_integrations_budget_is_spent(project):
    project.create_change(make_buggy_files(2))
    project.run_relook(*FIX, "--budget", "integrations=0", expect=1)
    project.run_relook("resume", "--retry", "--budget", "integrations=1", expect=0)
    assert len(project.list_calls("fix")) == 2


def test_conflicting_fixes_are_drafted_again_only_once(project):
    project.create_change(make_buggy_files(4), {"log.txt": ""})
    project.write_script("""
        def fix(task):
            write_text("log.txt", read_text("log.txt") + task["findings"][0]["id"] + "\\n")
            return repair_bugs(task)
    """)
    project.run_relook(*FIX, expect=0)
    log = project.run_git("show", f"{project.get_status()['branch']}:log.txt")
    assert (log.split(), len(project.list_calls("fix"))) == (["F1", "F2", "F3", "F4"], 7)


def test_formatter_rewrite_of_stack_gets_one_commit(project):
    project.create_change(make_buggy_files(2))
    formatter = "perl -pi -e 's/a \\+ b/a+b/' module0.py module1.py"
    project.run_relook(*FIX, "--check", formatter, expect=0)
    paths = ["module0.py", "module1.py"]
    assert list_commit_paths(project) == [paths[:1], paths[1:], paths]
    assert len(project.get_report()["not_checked_singly"]) == 2


def test_fixes_are_reviewed_when_fixes_budget_is_spent(project):
    project.create_change(make_buggy_files(4))
    project.run_relook(*FIX, "--budget", "fixes=2", expect=1)
    assert list(get_finding_statuses(project).values()) == ["fixed", "fixed", "open", "open"]
    assert (project.get_report()["unread"], len(project.list_calls("fix"))) == ({}, 2)


def test_fixes_of_last_round_are_reviewed_and_later_findings_are_not_fixed(project):
    project.create_change({"add.py": ADD})
    project.write_script(f"""
        def fix(task):
            if get_call_number() == 1:
                write_text("multiply.py", {MULTIPLY!r})
            return repair_bugs(task)
    """)
    project.run_relook(*FIX, "--budget", "rounds=1", expect=1)
    assert get_finding_statuses(project) == {"F1": "fixed", "F2": "open"}
    assert project.get_report()["unread"] == {}

    project.run_relook("resume", "--retry", "--budget", "rounds=2", expect=0)
    assert get_finding_statuses(project) == {"F1": "fixed", "F2": "fixed"}


def test_finding_is_listed_and_not_fixed_when_below_min_severity(project):
    project.create_change({"add.py": ADD, "multiply.py": MULTIPLY})
    project.write_script("""
        def review(task):
            reply = find_bugs(task)
            for finding in reply["findings"]:
                finding["severity"] = "minor" if finding["file"] == "multiply.py" else "major"
            return reply
    """)
    project.run_relook(*FIX, "--min-severity", "major", expect=0)
    assert get_finding_statuses(project) == {"F1": "fixed", "F2": "residual"}
    assert list_commit_paths(project) == [["add.py"]]
