"""Ends a driver session, and reopens a finished run. The caller always holds the run's lock."""

import time
from collections.abc import Mapping
from typing import Any

from relook.adapters import filesystem
from relook.application.client_context import ClientContext
from relook.application.retrying import can_reopen_run
from relook.application.run_summary import SUMMARY_FILE_NAME, serialize_summary
from relook.application.stored_run import (
    AnyMode,
    build_report,
    build_result_labels,
    open_run_for_writing,
)
from relook.engine.driver import Stop
from relook.engine.driver_session import end_driver_session
from relook.engine.errors import InvalidRequestError
from relook.engine.graph import End
from relook.engine.run import Run
from relook.engine.run_directory import RunDirectory
from relook.engine.status import Status, read_status
from relook.workflows.reporting.model import Report
lazy from relook.workflows.reporting.formats import render_run_files


def finalize_session(
    run_directory: RunDirectory, mode: AnyMode, run: Run[Any], stop: Stop
) -> Report | None:
    """Write the summary and the report, then store `stop`, so that a finished run has both.

    Returns the report, which a run with the status `refused` does not have.
    """
    run.store.commit_transaction()
    outcome = run.state.name if run.state and stop.status == Status.FINISHED else None
    stop_fields = {"status": stop.status, "reason": stop.reason, "code": stop.code}
    status = read_status(run_directory) | stop_fields | {"outcome": outcome}
    report = None if stop.status == Status.REFUSED else build_report(mode, run, status)
    if report:
        status["open_findings"] = sum(finding.is_open for finding in report.findings)
    files = {SUMMARY_FILE_NAME: serialize_summary(mode, run, status)}
    if report:
        files |= render_run_files(report, status, run)
        labels = build_result_labels(mode, run, status, report)
        run.store.set_labels(labels | {"open_findings": status["open_findings"]})
    write_run_files(run_directory, files)
    end_driver_session(run, stop)
    return report


def write_run_files(run_directory: RunDirectory, texts_by_name: Mapping[str, str]) -> None:
    for name, text in texts_by_name.items():
        filesystem.write_atomically(run_directory.path / name, text.encode())
    filesystem.sync_path(run_directory.path)


def update_outcome(
    context: ClientContext, run_directory: RunDirectory, mode: AnyMode, run: Run[Any]
) -> None:
    """Store the changed config of a finished run, and its resulting outcome and report."""
    run.store.set_plan(run.plan)
    if mode.outcome_state:
        transition, _ = run.graph.choose_transition(mode.outcome_state, run)
        if transition != (run.state, run.reason):
            note = f"The outcome of run {run.id} is now {transition.state.name}."
            context.send_note(f"{note} {transition.reason}".strip())
            run.advance_state(time.time(), to=transition)
    assert isinstance(run.state, End)
    # With an open session, a crash leaves the run interrupted instead of partly changed.
    run.store.begin_session(time.time())
    finalize_session(run_directory, mode, run, Stop(Status.FINISHED, run.state.code, run.reason))


def reopen_run(run_directory: RunDirectory) -> None:
    """Take the edge out of a finished run's terminal state."""
    with open_run_for_writing(run_directory) as (_, run):
        if not can_reopen_run(run_directory.path, run):
            raise InvalidRequestError(
                f"run {run.id} cannot be retried; add --new to its command to start another",
                code="run-not-retryable",
            )
        # The summary says that the run has finished.
        (run_directory.path / SUMMARY_FILE_NAME).unlink(missing_ok=True)
        run.advance_state(time.time())
        run.store.begin_session(time.time())
        run.store.commit_transaction()
