"""`relook loop`, the command of review-loop."""

from typing import Any

import click

from relook.application.modes.loop import RISK_TIER_NAMES
from relook.cli.options import FILE, TEXT_OR_FILE
from relook.cli.run_commands import run_mode
from relook.cli.run_options import add_role_options, check_option, mode_options


@click.command("loop")
@click.argument("task", type=TEXT_OR_FILE, metavar="TASK|FILE")
@click.option("--evals", type=FILE, metavar="FILE", help="Judge the work by these evals (TOML).")
@add_role_options("builder", "Does the task, and repairs what is found.")
@add_role_options("reviewer", "Reviews it, and writes and judges evals.")
@check_option
@click.option("--risk", type=click.Choice(RISK_TIER_NAMES), help="The lowest risk tier to assume.")
@click.option(
    "--editable",
    multiple=True,
    metavar="GLOB",
    help="Let the builder edit these files of the evals. Repeatable.",
)
@click.option("--autonomous", is_flag=True, help="Record assumptions instead of asking.")
@click.option("--only-loop", is_flag=True, help="Only build, verify and review.")
@mode_options
def loop_command(**options: Any) -> None:
    """Build a task, verify it and review it, until the evals pass or a stop condition holds.

    Each --check is a hard eval. With no evals, a worker writes them. The changes are committed
    to a new branch. Repeat the command to resume the run.

    Example: relook loop "Make parse() accept an empty file" --check "pytest -q"
    """
    run_mode("loop", **options)
