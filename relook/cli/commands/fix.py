"""`relook fix`, the command of review-and-fix."""

from typing import Any

import click

from relook.cli.options import FILE
from relook.cli.run_commands import run_mode
from relook.cli.run_options import add_role_options, check_option, mode_options, no_cache_option
from relook.engine.errors import InvalidRequestError
from relook.workflows.findings.model import Severity


@click.command("fix")
@click.argument("ref", required=False)
@click.argument("base", required=False)
@click.option("--dirty", is_flag=True, help="Include staged, unstaged and untracked work.")
@click.option(
    "--from", "from_run", metavar="RUN", help="Fix the findings of this review or panel, at HEAD."
)
@click.option(
    "--finding",
    "findings",
    multiple=True,
    metavar="ID",
    help="With --from, fix only this finding. Repeatable.",
)
@add_role_options("reviewer", "Finds and verifies defects.")
@add_role_options("fixer", "Repairs the defects.")
@check_option
@click.option(
    "--no-checks", "--no-dod", "no_dod", is_flag=True, help="Run none of the configured checks."
)
@click.option("--intent", type=FILE, metavar="FILE", help="Also check against these requirements.")
@click.option("--broad/--no-broad", default=None, help="Also review across files.")
@click.option(
    "--min-severity",
    type=click.Choice(Severity, case_sensitive=False),
    help="List less severe findings, and do not fix them.",
)
@click.option("--sequential", is_flag=True, help="Draft and check one fix at a time.")
@click.option("--apply", "should_apply", is_flag=True, help="Apply the fixes if the run passes.")
@no_cache_option
@mode_options
def fix_command(**options: Any) -> None:
    """Review a change, fix verified defects, and repeat until it is clean.

    The change is REF (the current branch) against BASE (the default branch). For documents, REF
    is file:PATH or file:GLOB. The fixes are committed to a new branch. Repeat the command to
    resume the run.

    Example: relook fix --reviewer codex --fixer claude --check "pytest -q"
    """
    if options["should_apply"] and options["detach"]:
        raise InvalidRequestError(
            "--apply cannot be combined with --detach; use `relook apply` after the run finishes",
            code="conflicting-options",
        )
    run_mode("fix", **options)
