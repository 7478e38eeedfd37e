"""A driver crash at a commit boundary does not change the result of a `loop` run."""

import pytest

from tests.support.sweep import (
    boundary_kinds,
    get_min_crash_count,
    list_branch_commits,
    run_crash_sweep,
    run_repeated_crashes,
)
from tests.workflows.modes.loop.common import (
    CHECK_OPTION,
    LOOP_COMMAND,
    get_stage_statuses,
    prepare_project,
)

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

AUTONOMOUS_COMMAND = (*LOOP_COMMAND, *CHECK_OPTION, "--autonomous")

# Round 1 edits a frozen file and repeats a defect, which causes a second round and a learned rule.
TWO_ROUND_SCRIPT = """
    def build(task):
        if task["round"] == 1:
            write_text("check.sh", "true\\n")
            write_text("add.py", read_text("add.py") + "\\n\\ntwice = lambda a, b: a - b\\n")
            return {"summary": "Copied the mistake."}
        return fix_operator()
"""


def read_result(project):
    report = project.get_report()
    assert report["outcome"] == "passed"
    return get_stage_statuses(report), report["progress"], list_branch_commits(project)


@boundary_kinds
def test_resume_gives_same_result_after_crash_at_any_boundary(sweep_directory, boundary_kind):
    crash_count = run_repeated_crashes(
        sweep_directory,
        boundary_kind,
        prepare_project,
        (*AUTONOMOUS_COMMAND, "--only-loop"),
        read_result,
    )
    assert crash_count >= get_min_crash_count(boundary_kind, commit_count=24, launch_count=4)


def test_resume_gives_same_result_after_sampled_crashes_in_two_round_run(sweep_directory):
    def set_up(project):
        prepare_project(project, TWO_ROUND_SCRIPT)

    assert (
        run_crash_sweep(sweep_directory, 40, set_up, AUTONOMOUS_COMMAND, read_result, stride=17)
        >= 3
    )
