import pytest

from tests.support.sweep import run_crash_sweep, shards
from tests.workflows.modes.eval.common import index_scores, make_module

COMMAND = ("eval", "../cases.toml", "--reviewer", "alpha", "--judge", "beta")


def set_up_project(project):
    project.create_change({"add.py": make_module("add", "a - b")})
    (project.directory / "cases.toml").write_text(
        '[[cases]]\nid = "a"\nhead = "feature"\nlabels = [{ description = "It subtracts" }]\n'
    )
    project.write_script("""
        def match(task):
            return {"matches": [{"finding": "F1", "labels": ["L1"]}]}
    """)


def read_result(project):
    report = project.get_report()
    assert index_scores(report, "after")["alpha"]["f1"]["value"] == 1
    return report["outcome"], report["cases"]


@pytest.mark.slow
@pytest.mark.timeout(600)
@shards
def test_eval_result_is_unchanged_by_crash_at_any_boundary(sweep_directory, shard):
    assert run_crash_sweep(sweep_directory, shard, set_up_project, COMMAND, read_result) >= 5
