"""`relook amend`, the only way to get another review of a gated unit."""

import click

from relook.cli.options import run_argument
from relook.cli.output import create_client, print_stdout


@click.command("amend")
@run_argument
@click.option("--reason", required=True, help="The reason, which is stored in the repository.")
def amend_command(reference: str | None, reason: str) -> None:
    """Grant a gated unit one more review. RUN is the run that spent the last one.

    Example: relook amend 3f2a91c0 --reason "Redesigned after the BLOCK"
    """
    amendment = create_client().amend_unit(reference, reason=reason)
    print_stdout(
        f"Unit {amendment.unit} has one more review, after that of run"
        f" {amendment.previous_run_id}. Call the gate again."
    )
