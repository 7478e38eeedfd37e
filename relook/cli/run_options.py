"""The options of the commands that start or continue a run.

Each parameter has the name of the option of `Client.start_run` that it is passed to.
"""

import os
from pathlib import Path

import click

from relook.application.client import Client
from relook.cli.options import (
    POSITIVE_INTEGER,
    SEVERITY,
    Decorator,
    combine_decorators,
    config_option,
)
from relook.engine.errors import InvalidRequestError


def _parse_budgets(
    _context: click.Context, _parameter: object, assignments: tuple[str, ...]
) -> dict[str, float]:
    budgets = {}
    for assignment in assignments:
        name, _, limit = assignment.partition("=")
        try:
            budgets[name.strip().lower()] = float(limit)
        except ValueError:
            raise InvalidRequestError(
                f"--budget takes NAME=NUMBER, as in calls=40, not {assignment!r}",
                code="invalid-budget",
            ) from None
    return budgets


def _parse_checks(
    _context: click.Context, _parameter: object, commands: tuple[str, ...]
) -> tuple[str, ...] | None:
    """Return None if no check is given, which leaves the configured ones in force."""
    if not all(command.strip() for command in commands):
        raise InvalidRequestError("--check: an empty command would always pass", code="empty-input")
    return commands or None


def _complete_provider(context: click.Context, _parameter: object, prefix: str) -> list[str]:
    try:
        names = Client(config=context.params.get("config")).list_providers()
    except InvalidRequestError:  # Completion must not print an error.
        names = Client(config=os.devnull).list_providers()
    return [name for name in names if name.startswith(prefix)]


def add_role_options(role_name: str, help_text: str, *, multiple: bool = False) -> Decorator:
    """Return a decorator that adds `--ROLE` and `--ROLE-model`, repeatable with `multiple`."""
    model_help = f"Each {role_name}'s model, in order." if multiple else f"The {role_name}'s model."
    return combine_decorators(
        click.option(
            f"--{role_name}",
            metavar="PROVIDER",
            multiple=multiple,
            help=help_text,
            shell_complete=_complete_provider,
        ),
        click.option(f"--{role_name}-model", metavar="MODEL", multiple=multiple, help=model_help),
    )


check_option = click.option(
    "--check",
    "checks",
    multiple=True,
    metavar="CMD",
    callback=_parse_checks,
    help="A shell command that must pass. Repeatable.",
)
no_cache_option = click.option(
    "--no-cache", is_flag=True, help="Neither read nor write the review cache. Implied by --new."
)
budget_option = click.option(
    "--budget",
    "budgets",
    multiple=True,
    metavar="NAME=N",
    callback=_parse_budgets,
    help="Limit calls, hours, tokens, usd, or a budget of the mode. Repeatable.",
)
_workers_option = click.option(
    "--workers", type=POSITIVE_INTEGER, metavar="N", help="The number of concurrent workers. [4]"
)
_detach_option = click.option("--detach", is_flag=True, help="Continue in the background.")
_json_option = click.option("--json", "as_json", is_flag=True, help="Print the status as JSON.")

review_options = combine_decorators(
    add_role_options(
        "reviewer", "Finds defects. Repeat it for independent reviews.", multiple=True
    ),
    add_role_options("verifier", "Tries to refute each finding. [another model family]"),
    click.option(
        "--fail-on",
        type=SEVERITY,
        default="major",
        help="Exit with 1 for a finding of this severity or worse. [major]",
    ),
)
answer_options = combine_decorators(_detach_option, _json_option)
resume_options = combine_decorators(
    budget_option, _workers_option, config_option, _detach_option, _json_option
)
mode_options = combine_decorators(
    click.option(
        "--rundir",
        type=click.Path(file_okay=False, path_type=Path),
        help="Store the run in this directory.",
    ),
    config_option,
    budget_option,
    _workers_option,
    _detach_option,
    click.option("--dry-run", is_flag=True, help="Show the plan and launch nothing."),
    click.option(
        "--unconfined", is_flag=True, help="Run checks and workers' shells without a sandbox."
    ),
    click.option("--cluster", is_flag=True, help="Run workers and checks on a cluster's hosts."),
    click.option("--new", is_flag=True, help="Start another run instead of resuming."),
    _json_option,
)
