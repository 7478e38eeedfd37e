"""Decides whether a finished run can be retried, and with which command."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from relook.engine.graph import End
from relook.engine.run import RunView
from relook.engine.status import Status
from relook.workflows.core.context import WORKSPACE_DIRECTORY_NAME
from relook.workflows.core.next_steps import compute_raised_limit, format_resume_command


def can_reopen_run(run_path: Path, run: RunView[Any]) -> bool:
    """Return whether an edge leads out of the run's terminal state, and its workspace exists."""
    has_retry_edge = isinstance(run.state, End) and run.graph.can_leave(run.state, run)
    return has_retry_edge and (run_path / WORKSPACE_DIRECTORY_NAME).exists()


def find_retry_command(run: RunView[Any], status: Mapping[str, Any]) -> str | None:
    """Return the command that reopens `run` with enough budget, or None if none does."""
    if status["status"] != Status.FINISHED or not can_reopen_run(Path(status["rundir"]), run):
        return None
    edges = [*edges for edges in run.graph.edges.values()]
    charged_names = {edge.charge.budget for edge in edges if edge.charge}
    raisable_names = [
        name
        for name, budget in run.graph.budgets.items()
        if name in charged_names
        and name in status["budgets"]
        and (budget.cap is None or compute_raised_limit(run.get_spent(name)) <= budget.cap)
    ]
    return format_resume_command(status, "--retry", mode_budget_names=raisable_names)
