"""Resolves the argument of `relook panel --baseline`: a report file, a run, or `last`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from relook.adapters.git.target import Target
from relook.application.client_context import ClientContext
from relook.application.run_index import RunIndex, find_run
from relook.application.stored_run import open_run, read_report
from relook.engine.errors import InvalidRequestError
from relook.engine.run_directory import RunDirectory
from relook.engine.status import Status, read_status
from relook.workflows.modes.panel.config import PanelConfig
from relook.workflows.modes.panel.mode import MODE
from relook.workflows.reporting.baseline import Baseline, read_baseline

LAST_RUN = "last"


def load_baseline_fields(
    context: ClientContext, reference: str, target: Target, task_fields: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the config fields of the baseline `reference`, for a panel with `task_fields`."""
    if reference != LAST_RUN or os.path.isfile(context.working_directory / reference):
        return _to_config_fields(_load_baseline(context, reference))
    if not (last_run := _find_last_panel(context, Path(target.root), task_fields)):
        context.send_note("No earlier panel has finished here, so every finding is new.")
        return _to_config_fields(Baseline.from_findings([]))
    run_directory, config = last_run
    report, status = read_report(run_directory)
    fields = _to_config_fields(Baseline.from_findings(report.findings))
    # Otherwise, repeating a command that failed would make its own findings known, and pass.
    if config.target.head_tree == target.head_tree and config.baseline is not None:
        return {name: getattr(config, name) for name in fields}
    context.send_note(f"The baseline is run {status['id']}.")
    return fields


def _find_last_panel(
    context: ClientContext, repository: Path, task_fields: Mapping[str, Any]
) -> tuple[RunDirectory, PanelConfig] | None:
    """Return the latest finished panel with the same problem and paths, or else the latest."""
    task = (task_fields["job"].problem, task_fields["paths"])
    latest = None
    for entry in RunIndex(context.state_directory, repository).iterate_entries(MODE.name):
        run_directory = context.state_directory.get_run_directory(entry.run_id)
        if read_status(run_directory)["status"] == Status.FINISHED:
            with open_run(run_directory) as (_, run):
                config: PanelConfig = run.plan
            if (config.job.problem, config.paths) == task:
                return run_directory, config
            latest = latest or (run_directory, config)
    return latest


def _to_config_fields(baseline: Baseline) -> dict[str, Any]:
    return {
        "baseline": baseline.open_severities,
        "baseline_failures": baseline.open_failures,
        "baseline_dismissed": baseline.dismissed,
    }


def _load_baseline(context: ClientContext, reference: str) -> Baseline:
    """Return the open and dismissed findings of a report file or a run."""
    if os.path.isfile(path := context.working_directory / reference):
        return read_baseline(path)
    if not reference:  # It would select the latest run, which an unset shell variable must not.
        raise InvalidRequestError(
            "--baseline takes a file or a run; it is empty", code="empty-input"
        )
    try:
        run_directory = find_run(context, reference)
    except InvalidRequestError as error:
        raise InvalidRequestError(
            f"--baseline takes a file or a run; {error}", code=error.code
        ) from None
    report, _ = read_report(run_directory)
    return Baseline.from_findings(report.findings)
