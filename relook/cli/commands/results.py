"""`relook report`, `apply` and `diff`, which print or apply a run's results."""

import sys

import click

from relook.cli.options import run_argument
from relook.cli.output import create_client, print_stderr, print_stdout
from relook.workflows.reporting.formats import FORMATS


@click.command("report")
@run_argument
@click.option(
    "--format",
    "format_name",
    type=click.Choice(FORMATS, case_sensitive=False),
    default="md",
    help="The output format. [md]",
)
def report_command(reference: str | None, format_name: str) -> None:
    """Print a run's report. The report of an unfinished run is marked as partial.

    Example: relook report --format json
    """
    print_stdout(create_client().get_run(reference).render_report(format_name).removesuffix("\n"))


@click.command("apply")
@run_argument
def apply_command(reference: str | None) -> None:
    """Apply a run's changes to your checkout, through your own git hooks and signing.

    On a conflict it changes nothing.

    Example: relook apply
    """
    print_stdout(create_client().get_run(reference).apply_changes())


@click.command("diff")
@run_argument
@click.option("--stat", is_flag=True, help="Print only a diffstat.")
def diff_command(reference: str | None, stat: bool) -> None:
    """Show the changes that a run has made so far, as a patch.

    Example: relook diff --stat
    """
    run = create_client().get_run(reference)
    if not (patch := run.get_diff(stat=stat)):
        print_stderr(f"Run {run.id} has changed nothing.")
    elif sys.stdout.isatty():
        print_stdout(patch.decode(errors="replace").removesuffix("\n"))
    else:  # `git apply` needs the exact bytes.
        click.echo(patch, nl=False)
