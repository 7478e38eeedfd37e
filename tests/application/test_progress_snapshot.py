import pytest

import relook
from relook.application.progress_snapshot import estimate_remaining_seconds
from tests.application.scenarios import FIX_OPTIONS
from tests.workflows.modes.fix.common import make_partition_files


def test_get_progress_estimates_pending_work_from_completed_calls(project, client):
    project.create_change(make_partition_files(3))
    run = client.start_run(
        "fix", **FIX_OPTIONS, workers=1, budgets={"calls": 1}, foreground=relook.ForegroundDriver()
    )
    snapshot = run.get_progress()
    (reviewer,) = client.get_statistics().models
    assert snapshot.job_count - snapshot.completed_job_count == 2
    assert snapshot.pending_work_seconds == pytest.approx(2 * reviewer.seconds, abs=1e-5)


def test_estimate_remaining_seconds_divides_pending_work_among_workers():
    workers = [relook.WorkerStatus("id", "label", None, started_at) for started_at in (0, 20)]
    assert estimate_remaining_seconds(240, workers, now=30) == 100
    assert estimate_remaining_seconds(240, workers, now=500) is None  # The work is overdue.
    assert estimate_remaining_seconds(None, workers, now=30) is None
