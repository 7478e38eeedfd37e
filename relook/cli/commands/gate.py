"""`relook gate`, the command of the reviewer gate."""

from typing import Any

import click

from relook.cli.options import FILE, TEXT_OR_FILE
from relook.cli.run_commands import run_mode
from relook.cli.run_options import add_role_options, check_option, mode_options


@click.command("gate")
@click.argument("candidate", required=False)
@click.option("--unit", metavar="NAME", help="The unit of work. Each unit gets one review.")
@click.option("--author", metavar="WHO", help="The candidate's author: a user or an agent.")
@click.option("--base", metavar="REF", help="The approved baseline.")
@click.option("--intent", type=FILE, metavar="FILE", help="What the change is meant to do.")
@click.option(
    "--packet",
    type=FILE,
    metavar="FILE",
    help="Read the options from this JSON file. Flags override it.",
)
@click.option(
    "--cadence", metavar="KIND", help="When to review: slice, phase or lifecycle. [phase]"
)
@click.option("--boundary", metavar="KIND", help="The boundary reached. It must equal the cadence.")
@click.option("--focus", multiple=True, metavar="TEXT", help="What to review most. Repeatable.")
@click.option(
    "--plan",
    type=TEXT_OR_FILE,
    metavar="TEXT|FILE",
    help="The plan that the candidate must follow.",
)
@click.option(
    "--standard",
    "standards",
    multiple=True,
    type=TEXT_OR_FILE,
    metavar="TEXT|FILE",
    help="A standard that the work must meet. Repeatable.",
)
@click.option(
    "--test-receipt",
    type=TEXT_OR_FILE,
    metavar="FILE",
    help="Proof that the tests passed; without it, the checks are run.",
)
@add_role_options("reviewer", "Gives the one review.")
@add_role_options("fixer", "Makes the one repair. Without it, the run waits for yours.")
@check_option
@mode_options
def gate_command(**options: Any) -> None:
    """Give one commit one independent review, at most one repair, and a verdict.

    CANDIDATE is HEAD unless named. A repeated request returns the stored verdict. After
    REPAIR_REQUIRED, commit the repair and call the gate again: the checks then close it.

    Example: relook gate --unit login --author claude --reviewer codex --check "pytest -q"
    """
    run_mode("gate", **options)
