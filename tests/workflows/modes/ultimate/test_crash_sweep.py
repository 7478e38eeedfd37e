import pytest

from tests.support.sweep import (
    boundary_kinds,
    get_min_crash_count,
    list_branch_commits,
    run_repeated_crashes,
)
from tests.workflows.modes.ultimate.common import ULTIMATE_WITH_CHECK, read_run_file, set_up_project


def read_run_results(project):
    report = project.get_report()
    assert report["outcome"] == "SHIP"
    records = [report[key] for key in ("decisions", "evidence", "reviews")]
    return records, read_run_file(project, "plan.final.md"), list_branch_commits(project)


@pytest.mark.slow
@pytest.mark.timeout(900)
@boundary_kinds
def test_ultimate_gives_same_result_after_crash_at_any_boundary(sweep_directory, boundary_kind):
    """The shortest run has each kind of job: reader, editor, commit, check and publication."""
    crash_count = run_repeated_crashes(
        sweep_directory, boundary_kind, set_up_project, ULTIMATE_WITH_CHECK, read_run_results
    )
    assert crash_count >= get_min_crash_count(boundary_kind, commit_count=28, launch_count=6)
