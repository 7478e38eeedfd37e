"""Opens a stored run with its mode, and builds its report."""

import json
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from relook.adapters.plugins.trust import register_working_directory
from relook.application.mode_registry import load_mode
from relook.application.retrying import find_retry_command
from relook.engine.run import Run
from relook.engine.run_directory import RunDirectory
from relook.engine.status import Status, read_status
from relook.engine.store import open_store
from relook.engine.values import replace_fields
from relook.workflows.core.mode import Mode
from relook.workflows.core.next_steps import list_next_steps
from relook.workflows.editing.editor import describe_temporary_files
from relook.workflows.reporting.dismissals import mark_dismissed
from relook.workflows.reporting.model import Report, add_fingerprints
lazy from relook.workflows.reporting.formats import render_report

type AnyMode = Mode[Any, Report]
type ModeAndRun = tuple[AnyMode, Run[Any]]


def open_run(run_directory: RunDirectory) -> AbstractContextManager[ModeAndRun]:
    """Open a read-only snapshot of the run. This needs no lock, and never waits for the driver."""
    return _open_run(run_directory, read_only=True)


def open_run_for_writing(run_directory: RunDirectory) -> AbstractContextManager[ModeAndRun]:
    """Open the run, and migrate its store if necessary. The caller holds the run's lock."""
    return _open_run(run_directory, read_only=False)


@contextmanager
def _open_run(run_directory: RunDirectory, *, read_only: bool) -> Iterator[ModeAndRun]:
    with open_store(run_directory, read_only=read_only) as store:
        if repository := store.parse_row(json.loads, store.header.labels).get("repository"):
            register_working_directory(Path(repository))
        mode = load_mode(store.header.mode)
        config = store.parse_row(mode.config_type.model_validate_json, store.header.plan)
        yield mode, Run(mode.graph, config, store)


def build_report(mode: AnyMode, run: Run[Any], status: Mapping[str, Any]) -> Report:
    """Return the mode's report, with fingerprints, omitted files, stop reason and next steps."""
    report = mode.build_report(run, status)
    reasons = [status["reason"]] if status["reason"] else []
    findings = add_fingerprints(report.findings)
    summary = [*report.summary, *describe_temporary_files(run), *reasons]
    labels = build_result_labels(mode, run, status, report)
    next_steps = list_next_steps({**status, **labels}, report.next_steps)
    report = replace_fields(report, summary=summary, findings=findings, next_steps=next_steps)
    return mark_dismissed(report, run.plan.dismissed_ids)


def build_result_labels(
    mode: AnyMode, run: Run[Any], status: Mapping[str, Any], report: Report
) -> dict[str, Any]:
    """Return the keys of the status object that change whenever the run stops."""
    is_waiting = status["status"] == Status.WAITING
    return {
        "branch": report.branch,
        "head": report.head,
        "answer_with": mode.get_answer_command(run) if is_waiting else None,
        "retry_with": find_retry_command(run, status),
    }


def read_report(run_directory: RunDirectory) -> tuple[Report, dict[str, Any]]:
    """Return the run's report, and the status from which it was built."""
    status = read_status(run_directory)
    with open_run(run_directory) as (mode, run):
        return build_report(mode, run, status), status


def render_run_report(run_directory: RunDirectory, format_name: str) -> str:
    status = read_status(run_directory)
    with open_run(run_directory) as (mode, run):
        report = build_report(mode, run, status)
        return render_report(format_name, report, status, run, mode.list_reviewer_roles(run.plan))
