import pytest

from tests.support.sweep import run_crash_sweep, shards
from tests.workflows.modes.review.common import WRONG_ADD, WRONG_MULTIPLY

COMMAND = ("review", "--reviewer=alpha", "--verifier=beta")


def set_up_project(project):
    project.create_change({"add.py": WRONG_ADD})
    project.run_relook(*COMMAND, expect=1)
    project.commit_files({"multiply.py": WRONG_MULTIPLY})


def read_result(project):
    report = project.get_report()
    assert report["cache"]["reused_files"] == ["add.py"]
    assert report["cache"]["reused_verdict_count"] == 1
    return report["findings"], project.run_relook("cache", "info", "--json").json["entry_count"]


@pytest.mark.slow
@pytest.mark.timeout(600)
@shards
def test_partly_cached_review_is_unchanged_by_crash_at_any_boundary(sweep_directory, shard):
    assert run_crash_sweep(sweep_directory, shard, set_up_project, COMMAND, read_result) >= 3
