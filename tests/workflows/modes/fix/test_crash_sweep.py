import pytest

from tests.support.sweep import (
    boundary_kinds,
    get_min_crash_count,
    list_branch_commits,
    run_repeated_crashes,
)
from tests.workflows.modes.fix.common import (
    ADD,
    FIX,
    INCOMPATIBLE_FIXES_CHECK,
    INCOMPATIBLE_FIXES_SCRIPT,
    MULTIPLY,
    REPRODUCER_SCRIPT,
    make_partition_files,
)

COMMAND = (*FIX, "--check", INCOMPATIBLE_FIXES_CHECK)
INVALID_VERDICT_SCRIPT = """
    def verify(task):
        return "I could not decide." if get_call_number() == 1 else confirm_with_reproducers(task)
"""
CONFLICT_SCRIPT = """
    fix_source = fix

    def fix(task):
        if (path := task["findings"][0]["file"]) != "multiply.py":
            write_text("log.txt", read_text("log.txt") + path + "\\n")
        return fix_source(task)
"""


def set_up_project(project):
    """Three fixes are drafted at once. A bisection blames the second, which is then corrected.

    The third conflicts with the first, and is drafted again. Both are proven by reproducers.
    """
    files = {"add.py": ADD, "multiply.py": MULTIPLY, "total.py": ADD}
    project.create_change(files | make_partition_files(2), {"log.txt": ""})
    project.write_files({"notes.txt": "untracked\n"})
    project.write_script(
        INCOMPATIBLE_FIXES_SCRIPT + CONFLICT_SCRIPT + REPRODUCER_SCRIPT + INVALID_VERDICT_SCRIPT
    )


def read_result(project):
    report = project.get_report()
    assert report["outcome"] == "clean"
    assert report["budgets"]["integrations"]["spent"] == 4
    assert report["budgets"]["fixes"]["spent"] == 5
    assert [finding["proof"] for finding in report["findings"]] == ["proven", "reviewed", "proven"]
    findings = [finding | {"commits": len(finding["commits"])} for finding in report["findings"]]
    return findings, report["reviewed"], list_branch_commits(project)


@pytest.mark.slow
@pytest.mark.timeout(600)
@boundary_kinds
def test_fix_result_is_unchanged_by_crash_at_any_boundary(sweep_directory, boundary_kind):
    crash_count = run_repeated_crashes(
        sweep_directory, boundary_kind, set_up_project, COMMAND, read_result
    )
    assert crash_count >= get_min_crash_count(boundary_kind, commit_count=80, launch_count=12)
