"""The banner, which describes a run before a driver takes it."""

from collections.abc import Mapping, Sequence

from relook.application.client_context import ClientContext
from relook.application.messages import MessageKind
from relook.application.run_status import TERMINAL_STATUSES
from relook.application.stored_run import open_run
from relook.engine.run_directory import RunDirectory
from relook.engine.status import read_status
from relook.workflows.core.run_config import RunConfig


def announce_new_run(
    context: ClientContext, run_directory: RunDirectory, lines: Sequence[str]
) -> None:
    """Remove any old drain file, and send a banner with `lines`."""
    _announce_run(context, run_directory, "new run", lines)


def announce_existing_run(
    context: ClientContext, run_directory: RunDirectory, notes: Sequence[str] = ()
) -> None:
    """Remove any old drain file and send a banner, unless the run has finished or has a driver."""
    status = read_status(run_directory)
    if status["status"] in TERMINAL_STATUSES:
        context.send_note(
            f"Run {status['id']} has already finished. To review again, add --new to its command."
        )
    elif not run_directory.has_driver():
        with open_run(run_directory) as (_, run):
            lines = [*describe_roles(run.plan), *format_notes(notes)]
        _announce_run(context, run_directory, "resuming run", lines)


def describe_roles(config: RunConfig) -> list[str]:
    lines = []
    for role_name, assignment in config.role_assignments.items():
        origin = "" if assignment.was_named else ", picked from the installed agents"
        caveat = "" if assignment.is_agent else " (static analysis, not a model)"
        lines.append(f"{role_name}: {assignment}{origin}{caveat}")
    return lines


def describe_limits(limits: Mapping[str, float | None]) -> str:
    limited = ", ".join(f"{name} {limit:g}" for name, limit in limits.items() if limit is not None)
    unlimited = ", ".join(name for name, limit in limits.items() if limit is None)
    return f"limits: {limited}; none on {unlimited}" if unlimited else f"limits: {limited}"


def format_notes(notes: Sequence[str]) -> list[str]:
    return [f"note: {note}" for note in notes]


def _announce_run(
    context: ClientContext, run_directory: RunDirectory, action: str, lines: Sequence[str]
) -> None:
    # A drain file that exists now was meant for an earlier driver. One that the user creates after
    # the banner has named it must count, so nothing removes it later.
    run_directory.drain_file.unlink(missing_ok=True)
    status = read_status(run_directory)
    title = (
        f"relook {status['mode']}: {action} {status['id']};"
        f" to stop it, create {run_directory.drain_file}"
    )
    banner = "\n  ".join([title, f"target: {status['target']}", *lines])
    context.send_message(MessageKind.BANNER, banner)
