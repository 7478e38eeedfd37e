"""`relook resolve-attempt` and `resolve-unit`, which decide what the engine cannot determine."""

from typing import Any

import click

from relook.application.run_handle import RunHandle
from relook.cli.options import POSITIVE_INTEGER, combine_decorators
from relook.cli.output import create_client, print_stdout

_resolve_options = combine_decorators(
    click.option("--fail", is_flag=True, help="Mark the unit as failed in the report."),
    click.option("--reason", required=True, help="The reason, stored with the attempt or unit."),
    click.option(
        "--stopped-confirmed", is_flag=True, help="Confirm that the worker is not running."
    ),
)


@click.command("resolve-attempt")
@click.argument("reference", metavar="RUN")
@click.argument("unit")
@click.argument("attempt")
@click.option("--retry", is_flag=True, help="Run the unit again, without charging a retry.")
@_resolve_options
def resolve_attempt_command(reference: str, unit: str, attempt: str, **options: Any) -> None:
    """Close a panel's attempt that has no recorded end. ATTEMPT is its id, or a0, a1...

    Example: relook resolve-attempt 4f2a area-01-A1 a0 --retry --reason "Hung" --stopped-confirmed
    """
    run = create_client().get_run(reference)
    run.resolve_attempt(unit, attempt, **options)
    _print_resolution(run, unit, has_failed=options["fail"])


@click.command("resolve-unit")
@click.argument("reference", metavar="RUN")
@click.argument("unit")
@click.option("--grant-launches", type=POSITIVE_INTEGER, metavar="N", help="Allow N more launches.")
@_resolve_options
def resolve_unit_command(reference: str, unit: str, **options: Any) -> None:
    """Mark a panel's unit that cannot complete as failed, or raise the launch limit.

    Example: relook resolve-unit 4f2a area-01-A1 --fail --reason "It exhausts the memory"
    """
    run = create_client().get_run(reference)
    run.resolve_unit(unit, **options)
    _print_resolution(run, unit, has_failed=options["fail"])


def _print_resolution(run: RunHandle, unit: str, *, has_failed: bool) -> None:
    outcome = "has failed" if has_failed else "will run again"
    print_stdout(f"{unit} {outcome}. Continue with `relook resume {run.id}`.")
