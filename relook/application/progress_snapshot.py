"""The data of a progress display. It is read from the store, so any process can show it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from relook.application.run_status import RunStatus, WorkerStatus, read_run_status
from relook.application.stored_run import open_run
from relook.engine.run import Run
from relook.engine.run_directory import RunDirectory
from relook.workflows.reporting.model import ReportedFinding


@dataclass(frozen=True)
class ProgressSnapshot:
    status: RunStatus
    visited_states: list[str]  # The last one is the current state.
    next_states: list[str]  # The targets of the current state's edges.
    job_count: int  # In the current state.
    completed_job_count: int
    pending_work_seconds: float | None  # The expected total duration of the other jobs.
    findings: list[ReportedFinding]

    def estimate_remaining_seconds(self, now: float) -> float | None:
        """Return the time until the current state ends, or None if there is no basis for it."""
        return estimate_remaining_seconds(self.pending_work_seconds, self.status.workers, now)


def estimate_remaining_seconds(
    pending_work_seconds: float | None, workers: Sequence[WorkerStatus], now: float
) -> float | None:
    """Divide the work that is left at the epoch time `now` among `workers`. None if overdue."""
    if pending_work_seconds is None or not workers:
        return None
    elapsed_seconds = sum(now - worker.started_at for worker in workers)
    remaining_seconds = (pending_work_seconds - elapsed_seconds) / len(workers)
    return remaining_seconds if remaining_seconds >= 1 else None


def read_progress_snapshot(run_directory: RunDirectory) -> ProgressSnapshot:
    status = read_run_status(run_directory)
    with open_run(run_directory) as (mode, run):
        jobs = run.store.list_jobs(run.transition)
        pending_job_types = [job.kind for job in jobs if job.completed_at is None]
        edges = run.graph.list_diagram_edges()
        next_states = (edge.target.name for edge in edges if edge.source is run.state)
        return ProgressSnapshot(
            status=status,
            visited_states=run.list_visited_states(),
            next_states=list(dict.fromkeys(next_states)),
            job_count=len(jobs),
            completed_job_count=len(jobs) - len(pending_job_types),
            pending_work_seconds=_estimate_work_seconds(run, pending_job_types),
            findings=mode.build_report(run, status.to_dict()).findings,
        )


def _estimate_work_seconds(run: Run[Any], job_types: Sequence[str]) -> float | None:
    """Expect each job to take the mean time of its type, or else that of all provider calls."""
    successful_attempts = [row for row in run.list_attempts() if row.ended_at and not row.failure]
    call_durations = [row.seconds or 0 for row in successful_attempts if row.provider]
    if not call_durations:
        return None
    type_by_job_key = {job.key: job.kind for job in run.store.list_jobs(None)}
    durations_by_type = defaultdict(list)
    for row in successful_attempts:
        durations_by_type[type_by_job_key[row.job]].append(row.seconds or 0)
    mean_seconds = {
        job_type: fmean(durations_by_type.get(job_type, call_durations))
        for job_type in set(job_types)
    }
    return sum(mean_seconds[job_type] for job_type in job_types)
