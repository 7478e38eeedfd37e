"""The arguments and options that several commands share."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from relook.application.client import Client
from relook.cli.formatting import format_timestamp
from relook.engine.errors import RelookError

type Callback = Callable[..., Any]
type Decorator = Callable[[Callback], Callback]

# These make a shell complete file names. The code that reads a file reports any error.
FILE = click.Path(readable=False, path_type=Path)
TEXT_OR_FILE = click.Path(readable=False)
POSITIVE_INTEGER = click.IntRange(min=1)
# Not derived from `Severity`, whose module imports pydantic.
SEVERITY = click.Choice(["blocker", "major", "minor", "nit"], case_sensitive=False)


def combine_decorators(*decorators: Decorator) -> Decorator:
    """Return one decorator that applies `decorators` as if they were stacked in this order."""

    def decorate_command(command: Callback) -> Callback:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate_command


def _complete_run(_context: click.Context, _parameter: object, prefix: str) -> list[CompletionItem]:
    """Offer this repository's runs, or else those of any repository, or else directories."""
    return (
        _list_run_completions(prefix, all_repositories=False)
        or _list_run_completions(prefix, all_repositories=True)
        or [CompletionItem(prefix, type="dir")]
    )


def _list_run_completions(prefix: str, *, all_repositories: bool) -> list[CompletionItem]:
    """Completion must not print an error, so it skips whatever is unreadable."""
    summaries = []
    with suppress(RelookError, OSError):
        for run in Client().list_runs(all_repositories=all_repositories):
            with suppress(RelookError):
                summaries.append(run.get_summary())
    return [
        CompletionItem(summary.id, help=f"{summary.mode} {format_timestamp(summary.created_at)}")
        for summary in summaries
        if summary.id.startswith(prefix)
    ]


run_argument = click.argument(
    "reference", metavar="[RUN]", required=False, shell_complete=_complete_run
)
all_repositories_option = click.option(
    "--all", "all_repositories", is_flag=True, help="Include the runs of every repository."
)
config_option = click.option("--config", type=FILE, metavar="FILE", help="Use this user config.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
