"""Lets the user decide the outcome of a panel's attempt or unit that the engine cannot determine.

A unit is one of the panel's jobs, named by its label.
"""

import time
from typing import Any

from relook.adapters.process.attempt_directory import AttemptDirectory
from relook.adapters.process.launcher import LocalLauncher
from relook.application.stored_run import AnyMode, open_run_for_writing
from relook.engine.errors import InvalidRequestError
from relook.engine.failures import Failure, Kind, RecoveryAction
from relook.engine.jobs import AnyJob, AttemptJob
from relook.engine.rows import AttemptRow
from relook.engine.run import Run
from relook.engine.run_directory import RunDirectory
from relook.engine.usage import Usage

WORKER_EXIT_TIMEOUT_SECONDS = 10.0  # For a worker that turns out to be alive.
MAX_UNITS_SHOWN = 10


def resolve_attempt(
    run_directory: RunDirectory,
    unit: str,
    attempt: str,
    *,
    fail: bool,
    reason: str,
    stopped_confirmed: bool,
) -> None:
    """End the open `attempt` of `unit`. The unit runs again, unless `fail` is true."""
    with run_directory.acquire_lock(), open_run_for_writing(run_directory) as (mode, run):
        job_key, job = _find_pending_unit(mode, run, unit)
        row = _find_open_attempt(run, job_key)
        if not row or attempt not in (row.id, f"a{row.number - 1}"):
            hint = f"; its open one is {row.id}" if row else ""
            raise InvalidRequestError(
                f"{unit} has no open attempt {attempt}{hint}", code="attempt-not-found"
            )
        if AttemptDirectory.from_run_directory(run_directory.path, row.id).exit.exists():
            raise InvalidRequestError(
                f"attempt {row.id} has ended, and `relook resume {run.id}` will collect it",
                code="attempt-already-ended",
            )
        _end_attempt(run_directory, run, row, reason, stopped_confirmed)
        if fail:
            _fail_job(run, job_key, job, reason)
        run.store.commit_transaction()


def resolve_unit(
    run_directory: RunDirectory,
    unit: str,
    *,
    grant_launches: int | None,
    reason: str,
    stopped_confirmed: bool,
) -> None:
    """Raise the `launches` budget by `grant_launches`, or fail `unit` if that is None."""
    with run_directory.acquire_lock(), open_run_for_writing(run_directory) as (mode, run):
        job_key, job = _find_pending_unit(mode, run, unit)
        if grant_launches:
            limit = run.store.budgets.get_limit("launches") + grant_launches
            run.store.set_limit("launches", limit)
        else:
            if row := _find_open_attempt(run, job_key):
                _end_attempt(run_directory, run, row, reason, stopped_confirmed)
            _fail_job(run, job_key, job, reason)
        run.store.commit_transaction()


def _find_pending_unit(mode: AnyMode, run: Run[Any], unit: str) -> tuple[str, AnyJob]:
    if not mode.has_resolvable_units:
        raise InvalidRequestError(
            f"run {run.id} is not a panel; use `relook resume` or `relook cancel`",
            code="wrong-mode",
        )
    jobs_by_label = {
        job.label: (job_key, job)
        for job_key, job in run.list_pending_jobs().items()
        if isinstance(job, AttemptJob)
    }
    if unit not in jobs_by_label:
        labels = ", ".join(list(jobs_by_label)[:MAX_UNITS_SHOWN]) or "none"
        raise InvalidRequestError(
            f"{unit} is not a pending unit; the pending units are: {labels}",
            code="unit-not-pending",
        )
    return jobs_by_label[unit]


def _find_open_attempt(run: Run[Any], job_key: str) -> AttemptRow | None:
    rows = run.store.list_attempts(run.transition)
    return next((row for row in rows if row.job == job_key and row.ended_at is None), None)


def _end_attempt(
    run_directory: RunDirectory,
    run: Run[Any],
    row: AttemptRow,
    reason: str,
    stopped_confirmed: bool,
) -> None:
    if not stopped_confirmed:
        raise InvalidRequestError(
            f"attempt {row.id} may still be running; verify that it is not, and add"
            " --stopped-confirmed",
            code="stop-not-confirmed",
        )
    launcher = LocalLauncher(run_directory.path)
    launcher.cancel_process(row.id)
    launcher.poll_process(row.id, WORKER_EXIT_TIMEOUT_SECONDS)
    run.store.end_attempt(
        row.id,
        Usage(),
        ended_at=time.time(),
        seconds=0.0,
        failure=Failure(Kind.INTERRUPTED, reason),
        recovery_action=RecoveryAction.RELAUNCH,
    )
    if row.provider:
        run.store.add_spend(row.provider, Usage())


def _fail_job(run: Run[Any], job_key: str, job: AnyJob, reason: str) -> None:
    failure = Failure(Kind.INTERRUPTED, f"the user marked it as failed: {reason}")
    run.complete_job(job_key, job, failure, time.time())
