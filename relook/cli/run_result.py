"""Prints the result of a command that drives a run, and suggests the next command."""

import json
import shlex
from collections.abc import Iterable, Iterator

from relook.application.mode_registry import CUSTOM_GRAPH_MODE
from relook.application.run_handle import RunHandle
from relook.application.run_status import RunStatus
from relook.cli.output import print_error, print_stdout
from relook.engine.status import Code, Status
from relook.workflows.core.next_steps import NextStep, list_next_steps
from relook.workflows.core.text import format_one_line
lazy from relook.cli.review_result import print_review


def print_result(run: RunHandle, *, as_json: bool, should_apply: bool = False) -> Code:
    """Print how `run` stopped, or that it has been detached, and return the exit code.

    `should_apply` says that the caller applies a run that has passed, which then needs no advice.
    """
    status = run.get_status()
    if run.detached_driver:
        notice = f"Detached. Follow it with `relook watch {status.id}`."
        print_stdout(status.to_json() if as_json else notice)
        return Code.PASSED
    if status.status == Status.REFUSED:
        print_error(status.reason or "")
        if as_json:
            print_stdout(status.to_json())
        return Code.REFUSED
    report = run.get_report()
    steps = [] if should_apply and status.exit_code == Code.PASSED else report.next_steps
    if as_json:
        has_findings = report.featured_ids is not None
        fields = report.model_dump(mode="json", include={"findings"}) if has_findings else {}
        print_stdout(json.dumps(fields | report.details | status.to_dict()))
    elif report.featured_ids is not None:
        print_review(report, status)
        print_stdout("\n".join(_describe_next_steps(run, status, steps)))
    else:
        title = f"{status.outcome or status.status}:"
        next_steps = _describe_next_steps(run, status, steps)
        print_stdout("\n".join([title, *report.summary, *next_steps]))
    # The code is None if another process has resumed the run in the meantime.
    return Code.STOPPED if status.exit_code is None else status.exit_code


def suggest_next_command(run: RunHandle, status: RunStatus) -> str:
    """Return the shell command that the user most likely needs for `run` in `status`."""
    if status.mode != CUSTOM_GRAPH_MODE:
        commands = (step.command for step in list_next_steps(status.to_dict()))
        command = next(filter(None, commands), f"relook report {status.id}")
    else:  # Only the user's own program can load a custom graph.
        command = f"relook logs {status.id}"
    return _insert_reference(command, run)


def _describe_next_steps(
    run: RunHandle, status: RunStatus, steps: Iterable[NextStep]
) -> Iterator[str]:
    for step in steps:
        yield _insert_reference(step.format_sentence(), run)
    yield f"{'reported' if status.outcome else 'partial report'}: {run.path / 'report.md'}"


def _insert_reference(text: str, run: RunHandle) -> str:
    """Replace the run's id in `text` with the name that finds it, which for a copy is its path."""
    return format_one_line(text.replace(run.id, shlex.quote(run.get_reference()), 1))
