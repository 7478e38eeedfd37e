"""`relook drain` and `relook cancel`, which stop a run so that it can be resumed."""

import click

from relook.cli.options import run_argument
from relook.cli.output import create_client, print_stdout


@click.command("drain")
@run_argument
def drain_command(reference: str | None) -> None:
    """Stop a run gracefully: nothing new is launched, and running workers finish.

    Example: relook drain
    """
    run = create_client().get_run(reference)
    run.drain_workers()
    remark = "" if run.has_driver() else " The run has no driver at the moment."
    print_stdout(f"Created {run.drain_file}.{remark}")


@click.command("cancel")
@run_argument
def cancel_command(reference: str | None) -> None:
    """Stop a run now, ending its workers. It can still be resumed.

    Example: relook cancel
    """
    run = create_client().get_run(reference)
    run.cancel_run()
    status = run.get_status()
    print_stdout(f"Run {status.id} is {status.status}, and has no worker running.")
