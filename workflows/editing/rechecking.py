"""Runs the checks again on request, since the cause of a failure may lie outside the tree."""

from typing import Any

from relook.engine.run import RunView
from relook.workflows.editing.checks import Check, create_check_jobs, list_check_commands
from relook.workflows.editing.commits import get_head_checkpoint, record_baseline_checks


def has_failing_checks(run: RunView[Any]) -> bool:
    return bool(get_head_checkpoint(run).failing_checks)


def create_recheck_jobs(run: RunView[Any]) -> list[Check]:
    """Return the checks of the head checkpoint, or no job if they all passed."""
    commands = list_check_commands(run.plan) if has_failing_checks(run) else ()
    return create_check_jobs(get_head_checkpoint(run).commit, commands)


def record_recheck(run: RunView[Any]) -> None:
    if run.jobs(Check):
        record_baseline_checks(run)
