"""A panel that crashes at any boundary resumes to the same report."""

import pytest

from tests.support.sweep import boundary_kinds, get_min_crash_count, run_repeated_crashes
from tests.workflows.modes.panel.common import ADD, PANEL, write_panel_script


def set_up_project(project):
    project.commit_files({"add.py": ADD})
    write_panel_script(project, "read = find_runnable_bugs if PROVIDER_NAME == 'alpha' else read")


def observe_report(project):
    report = project.get_report()
    assert [cluster["axis_a"] for cluster in report["clusters"]] == ["both"]
    return [report[key] for key in ("outcome", "summary", "findings", "candidates", "clusters")]


@pytest.mark.slow
@pytest.mark.timeout(600)
@boundary_kinds
def test_panel_gives_same_report_when_crashed_at_any_boundary(sweep_directory, boundary_kind):
    crash_count = run_repeated_crashes(
        sweep_directory, boundary_kind, set_up_project, PANEL, observe_report
    )
    assert crash_count >= get_min_crash_count(boundary_kind, commit_count=28, launch_count=3)
