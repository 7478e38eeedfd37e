import pytest

from tests.support.sweep import run_crash_sweep, shards
from tests.workflows.modes.review.common import REVIEW, WRONG_ADD, WRONG_MULTIPLY

COMMAND = (*REVIEW, "--reviewer", "beta")


def set_up_project(project):
    project.create_change({"add.py": WRONG_ADD, "multiply.py": WRONG_MULTIPLY})
    project.write_files({"notes.txt": "untracked\n"})
    project.write_script("""
        def verify(task):
            return "I could not decide." if get_call_number() == 1 else confirm_bugs(task)
    """)


def read_result(project):
    report = project.get_report()
    assert (report["outcome"], report["blocking"]) == ("failed", ["F1", "F2"])
    return report["findings"], report["reviewed"]


@pytest.mark.slow
@pytest.mark.timeout(600)
@shards
def test_review_result_is_unchanged_by_crash_at_any_boundary(sweep_directory, shard):
    assert run_crash_sweep(sweep_directory, shard, set_up_project, COMMAND, read_result) >= 5
