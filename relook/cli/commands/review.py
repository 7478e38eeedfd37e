"""`relook review`, which reviews a change and edits nothing."""

from typing import Any

import click

from relook.cli.options import FILE
from relook.cli.run_commands import run_mode
from relook.cli.run_options import mode_options, no_cache_option, review_options
from relook.engine.errors import InvalidRequestError


@click.command("review")
@click.argument("ref", required=False)
@click.argument("base", required=False)
@click.option("--dirty", is_flag=True, help="Include staged, unstaged and untracked work.")
@click.option("--staged", is_flag=True, help="Review the staged changes. BASE defaults to HEAD.")
@click.option("--pr", metavar="N|URL", help="Review this pull request, without checking it out.")
@click.option("--comment", is_flag=True, help="Post the findings on the pull request.")
@review_options
@click.option("--intent", type=FILE, metavar="FILE", help="What the change is meant to do.")
@no_cache_option
@mode_options
def review_command(comment: bool, **options: Any) -> None:
    """Review a change, verify the findings, and edit nothing.

    The change is REF (the current branch) against BASE (the default branch). Repeat the command
    after each push to see what is new, still open and fixed. `relook fix --from RUN` fixes the
    findings.

    Example: relook review --reviewer codex --reviewer claude
    """
    if comment and not options["pr"]:
        raise InvalidRequestError("--comment needs --pr", code="missing-option")
    if comment and options["detach"]:
        raise InvalidRequestError(
            "--comment cannot be combined with --detach; run `relook comment` afterwards",
            code="conflicting-options",
        )
    run_mode("review", comment_on=options["pr"] if comment else None, **options)
