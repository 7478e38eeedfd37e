"""`relook hook`, which reviews each push or commit from a git hook."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import click

from relook.application.hooks import HOOK_NAMES
from relook.cli.options import combine_decorators, config_option
from relook.cli.output import create_client, print_stderr, print_stdout
from relook.cli.run_options import budget_option, review_options
from relook.cli.run_result import print_result
from relook.cli.terminal_driver import TerminalDriver
from relook.engine.status import Code

_hook_argument = click.argument("name", type=click.Choice(HOOK_NAMES), metavar="|".join(HOOK_NAMES))
_hook_options = combine_decorators(_hook_argument, review_options, budget_option, config_option)


@click.group("hook")
def hook_command() -> None:
    """Review each push or each commit, from a git hook.

    Example: relook hook install pre-push
    """


@hook_command.command("install")
@_hook_options
def install_command(name: str, config: Path | None, **options: Any) -> None:
    """Make the hook run `relook review` with these options, after what it already does.

    pre-push reviews the commits that are pushed, and pre-commit reviews the index.

    Example: relook hook install pre-push --reviewer codex --fail-on blocker
    """
    path = create_client(config).install_hook(name, list(_format_arguments(options)))
    print_stdout(f"Installed in {path}. `git {_get_git_command(name)} --no-verify` skips it.")


@hook_command.command("uninstall")
@_hook_argument
def uninstall_command(name: str) -> None:
    """Remove relook from the hook, and keep the rest of it.

    Example: relook hook uninstall pre-push
    """
    was_installed = create_client().uninstall_hook(name)
    print_stdout(f"Removed from {name}." if was_installed else f"relook is not in {name}.")


@hook_command.command("run")
@_hook_options
def run_command(name: str, config: Path | None, **options: Any) -> None:
    """Review what git is about to push or commit. A hook calls this, with its own stdin.

    Example: relook hook run pre-commit
    """
    client = create_client(config)
    if name == "pre-push":
        targets = client.list_pushed_changes("" if sys.stdin.isatty() else sys.stdin.read())
    else:
        targets = client.list_staged_changes()
    exit_code = Code.PASSED
    for target in targets:
        # Git exits on Ctrl-C, after which a second one would not reach this process.
        foreground = TerminalDriver(client, can_prompt=False, drains_on_interrupt=False)
        run = client.start_run("review", foreground=foreground, **target, **options)
        exit_code = max(exit_code, print_result(run, as_json=False))
        if exit_code == Code.STOPPED:  # After a Ctrl-C, the next branch must not start.
            break
    if exit_code != Code.PASSED:
        print_stderr(f"To proceed without a pass: git {_get_git_command(name)} --no-verify")
    sys.exit(exit_code)


def _get_git_command(hook_name: str) -> str:
    return hook_name.removeprefix("pre-")


def _format_arguments(options: Mapping[str, Any]) -> Iterator[str]:
    """Yield the command-line arguments from which `options` were parsed."""
    for name, value in options.items():
        if name == "budgets":
            yield from (f"--budget={budget}={limit}" for budget, limit in value.items())
        elif value is not None:
            values = value if isinstance(value, tuple) else (value,)
            yield from (f"--{name.replace('_', '-')}={item}" for item in values)
