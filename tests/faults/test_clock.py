"""The wall_time clock jumps. Budgets and backoffs must count only the time that has elapsed."""

import time

import pytest

from relook.application.run_index import RunIndex
from relook.application.state_directory import StateDirectory
from relook.engine.failures import Failure, Kind
from relook.engine.run_directory import RunDirectory
from tests.engine.test_driver import DriverHarness, ScriptedCall
from tests.workflows.modes.fix.common import ADD, FIX

YEAR_SECONDS = 365 * 24 * 3600


@pytest.mark.timeout(30)
@pytest.mark.parametrize("jump_seconds", [-YEAR_SECONDS, YEAR_SECONDS])
@pytest.mark.parametrize("kind", [Kind.CRASH, Kind.LIMIT])
def test_driver_ignores_clock_jump_in_backoff_and_hours_budget(tmp_path, kind, jump_seconds):
    harness = DriverHarness(tmp_path)
    harness.script["a"] = [Failure(kind, "", retry_at=harness.wall_time + 1)]
    get_time = harness.time

    def change_clock_after_failure(event):
        if event["event"] == "failed":
            harness.wall_time += jump_seconds

    def get_accelerated_time():
        harness.wall_time += 0.2
        return get_time()

    harness.on_event = change_clock_after_failure
    harness.time = get_accelerated_time
    assert harness.drive_run(ScriptedCall(word="a"), budgets={"hours": 1}).reason == "done"
    assert len(harness.launches) == 2


def test_run_index_lists_newest_run_first_when_clock_is_set_back(tmp_path, monkeypatch):
    index = RunIndex(StateDirectory(tmp_path), tmp_path)
    for run_id, time_ns in (("older", 2 * 10**18), ("newer", 10**18)):
        monkeypatch.setattr(time, "time_ns", lambda time_ns=time_ns: time_ns)
        run_directory = RunDirectory(tmp_path / "runs" / run_id)
        run_directory.path.mkdir(parents=True)
        run_directory.store.touch()
        index.add_run("fix", "same", run_id, run_directory)
    assert [run.run_id for run in index.iterate_entries()] == ["newer", "older"]


@pytest.mark.slow
@pytest.mark.parametrize("jump_seconds", [-YEAR_SECONDS, YEAR_SECONDS])
def test_resume_finishes_run_when_clock_has_jumped(project, jump_seconds):
    def set_clock_offset(get_real_time=time.time):
        time.time = lambda: get_real_time() + jump_seconds

    project.create_change({"add.py": ADD})
    project.write_script("""
        def review(task):
            assert get_call_number() > 1, "The first call crashes."
            return find_bugs(task)
    """)
    project.run_relook(*FIX, "--budget", "calls=1", "--budget", "hours=1", expect=3)
    project.run_relook("resume", "--budget", "calls=5", before=set_clock_offset, expect=0)
