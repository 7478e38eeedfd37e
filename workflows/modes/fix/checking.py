"""The `test` state, and the conditions on the results of the user's checks."""

from relook.workflows.editing.checks import Check, create_baseline_check_jobs
from relook.workflows.editing.commits import enable_rewrite_commits, get_head_checkpoint
from relook.workflows.editing.rechecking import record_recheck
from relook.workflows.modes.fix.config import FixRun
from relook.workflows.modes.fix.fix_queue import update_queue
from relook.workflows.modes.fix.scoping import find_empty_scope


def create_initial_check_jobs(run: FixRun) -> list[Check]:
    """Check the unmodified target. A command that cannot be executed stops the run."""
    return enable_rewrite_commits(create_baseline_check_jobs(run.plan, must_run=True))


def find_failing_check(run: FixRun) -> str | None:
    """Return a reason that names the first check that fails on the head checkpoint, if any."""
    if not (failing_checks := get_head_checkpoint(run).failing_checks):
        return None
    check = failing_checks[0]
    return f"`{check.command}`: {check.status}, and no finding is left to fix"


def find_failing_check_with_empty_scope(run: FixRun) -> str | None:
    return find_failing_check(run) if find_empty_scope(run) else None


def record_retry(run: FixRun) -> None:
    """Save the results of the repeated checks, and let fixing continue after a repeated tree."""
    record_recheck(run)
    update_queue(run, stop_reason="")
