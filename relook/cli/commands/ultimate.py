"""`relook ultimate`, the command of ultimate-review."""

from typing import Any

import click

from relook.cli.options import TEXT_OR_FILE
from relook.cli.run_commands import run_mode
from relook.cli.run_options import add_role_options, check_option, mode_options


@click.command("ultimate")
@click.argument("task", type=TEXT_OR_FILE, metavar="TASK|FILE")
@add_role_options("author", "Plans and builds. [claude]")
@add_role_options("reviewer", "Audits the plan and reviews the work; of another family. [codex]")
@check_option
@mode_options
def ultimate_command(**options: Any) -> None:
    """Plan a task, have another model audit the plan, build it, and have that reviewed.

    It starts from your last commit, and commits to a new branch. It asks for approval only before
    a destructive step or one with external effects. Repeat the command to resume the run.

    Example: relook ultimate "Add a --csv option to export" --check "pytest -q"
    """
    run_mode("ultimate", **options)
