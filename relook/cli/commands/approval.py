"""`relook approve` and `relook reject`, which answer a run that waits for approval."""

import click

from relook.cli.options import run_argument
from relook.cli.run_commands import continue_run
from relook.cli.run_options import answer_options


@click.command("approve")
@run_argument
@answer_options
def approve_command(reference: str | None, *, detach: bool, as_json: bool) -> None:
    """Approve what a run is waiting on, and continue it.

    Example: relook approve
    """
    continue_run(
        reference,
        lambda run, foreground: run.approve_request(foreground=foreground),
        detach=detach,
        as_json=as_json,
    )


@click.command("reject")
@run_argument
@click.option("--reason", required=True, help="The reason, which the worker receives.")
@answer_options
def reject_command(reference: str | None, *, reason: str, detach: bool, as_json: bool) -> None:
    """Reject what a run is waiting on, and continue it.

    Example: relook reject --reason "It must also cover an empty list"
    """
    continue_run(
        reference,
        lambda run, foreground: run.reject_request(reason, foreground=foreground),
        detach=detach,
        as_json=as_json,
    )
