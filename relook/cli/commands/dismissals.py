"""`relook dismiss`, `unpark` and `dismissals`, with which the user decides about findings."""

from collections.abc import Sequence

import click

from relook.cli.options import combine_decorators
from relook.cli.output import create_client, print_stderr, print_stdout
from relook.cli.run_commands import continue_run
from relook.cli.run_options import answer_options
from relook.engine.errors import InvalidRequestError
from relook.engine.status import Status
from relook.workflows.core.text import format_one_line
lazy from relook.application.dismissing import is_finding_id

MAX_DESCRIPTION_LENGTH = 200

_triage_options = combine_decorators(
    click.argument("arguments", nargs=-1, metavar="[RUN] [FINDING]..."),
    click.option("--all", "select_all", is_flag=True, help="Select every eligible finding."),
    click.option("--reason", default="", help="The reason, for the report."),
    answer_options,
)


@click.command("dismiss")
@_triage_options
@click.option("--share", is_flag=True, help="Also write .relook/dismissed.toml, for you to commit.")
def dismiss_command(
    arguments: tuple[str, ...],
    *,
    select_all: bool,
    reason: str,
    share: bool,
    detach: bool,
    as_json: bool,
) -> None:
    """Dismiss findings, in this run and in later ones.

    They are those of any finished run, or those that a fix run waits on, which then continues.

    Example: relook dismiss F3 F4 --reason "Only reached in tests" --share
    """
    reference, finding_ids = _parse_arguments("dismiss", arguments, select_all)
    selected_run = create_client().get_run(reference)
    if selected_run.get_status().status == Status.FINISHED:  # There is nothing to drive.
        selected_run.dismiss_findings(finding_ids, reason, share=share)
        if as_json:
            print_stdout(selected_run.get_status().to_json())
        return
    continue_run(
        str(selected_run.path),
        lambda run, foreground: run.dismiss_findings(
            finding_ids, reason, share=share, foreground=foreground
        ),
        detach=detach,
        as_json=as_json,
    )


@click.command("unpark")
@_triage_options
def unpark_command(
    arguments: tuple[str, ...], *, select_all: bool, reason: str, detach: bool, as_json: bool
) -> None:
    """Give parked findings to the fixer again, and continue the run.

    Example: relook unpark F3 --reason "Keep the old default"
    """
    reference, finding_ids = _parse_arguments("unpark", arguments, select_all)
    continue_run(
        reference,
        lambda run, foreground: run.unpark_findings(finding_ids, reason, foreground=foreground),
        detach=detach,
        as_json=as_json,
    )


@click.command("dismissals")
@click.option(
    "--undo",
    multiple=True,
    metavar="FINGERPRINT",
    help="Remove this dismissal, so later runs report it.",
)
def dismissals_command(undo: tuple[str, ...]) -> None:
    """List the findings that stay dismissed in this repository, or undo a dismissal.

    Example: relook dismissals
    """
    client = create_client()
    for fingerprint in undo:
        client.undo_dismissal(fingerprint)
        print_stderr(f"{fingerprint} is no longer dismissed.")
    dismissals = client.list_dismissals()
    for fingerprint, dismissal in dismissals.items():
        finding = f"{dismissal.location}: {dismissal.consequence}"
        description = format_one_line(finding, MAX_DESCRIPTION_LENGTH)
        reason = f"shared: {dismissal.reason}" if dismissal.is_shared else dismissal.reason
        print_stdout(f"{fingerprint}  {description} ({format_one_line(reason)})")
    if not dismissals:
        print_stdout(f"Nothing is dismissed in {client.find_repository()}.")


def _parse_arguments(
    command_name: str, arguments: Sequence[str], select_all: bool
) -> tuple[str | None, list[str] | None]:
    """Return the optional RUN, and the finding ids or None for all. They differ in their form."""
    finding_ids = [argument for argument in arguments if is_finding_id(argument)]
    references = [argument for argument in arguments if not is_finding_id(argument)]
    if len(references) > 1 or select_all == bool(finding_ids):
        raise InvalidRequestError(
            f"name findings, as in `relook {command_name} F3`, or else give --all",
            code="invalid-option",
        )
    return references[0] if references else None, finding_ids or None
