"""`relook init`, which writes a first `relook.toml`."""

import click

from relook.cli.output import create_client, print_stderr, print_stdout


@click.command("init")
@click.option("--dry-run", is_flag=True, help="Print the proposal, and write nothing.")
def init_command(dry_run: bool) -> None:
    """Propose a relook.toml from the tests, linters and generated files that this project has.

    Example: relook init --dry-run
    """
    proposal = create_client().propose_config()
    if not dry_run:
        proposal.write_file()
    print_stdout(proposal.text.removesuffix("\n"))
    if not dry_run:
        print_stderr(f"\nWrote {proposal.path}.")
        print_stderr("Read it, then commit it: a run uses the one committed at its base.")
