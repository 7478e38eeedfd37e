"""The steps that all commands share which start a run or continue one."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from relook.application.foreground_driver import ForegroundDriver
from relook.application.run_handle import RunHandle
from relook.cli.output import create_client, print_stderr, print_stdout
from relook.cli.run_result import print_result
from relook.cli.terminal_driver import create_foreground_driver
from relook.engine.status import Code


def run_mode(
    mode: str,
    *,
    config: Path | None,
    detach: bool,
    dry_run: bool,
    as_json: bool,
    should_apply: bool = False,
    comment_on: str | None = None,
    **options: object,
) -> NoReturn:
    """Start or preview a run of `mode` with the API's `options`, print the result, and exit.

    `comment_on` is the pull request on which to post the result.
    """
    client = create_client(config)
    if dry_run:
        preview = client.preview_run(mode, **options)
        if as_json:
            print_stdout(json.dumps({"mode": mode, "preview": preview.lines}))
        else:
            title = f"relook {mode}: a preview; nothing was launched"
            print_stdout("\n  ".join([title, *preview.lines]))
        sys.exit(Code.PASSED)
    foreground = create_foreground_driver(client, detach=detach, as_json=as_json)
    run = client.start_run(mode, foreground=foreground, **options)
    exit_code = print_result(run, as_json=as_json, should_apply=should_apply)
    if should_apply and exit_code == Code.PASSED:
        print_stderr(run.apply_changes())
    if comment_on and exit_code != Code.REFUSED:
        print_stderr(run.post_comments(comment_on).describe_changes())
    sys.exit(exit_code)


def continue_run(
    reference: str | None,
    operation: Callable[[RunHandle, ForegroundDriver | None], None],
    *,
    detach: bool,
    as_json: bool,
    config: Path | None = None,
) -> NoReturn:
    """Call `operation` with the run and its `foreground` argument, print the result, and exit."""
    client = create_client(config)
    run = client.get_run(reference)
    operation(run, create_foreground_driver(client, detach=detach, as_json=as_json))
    sys.exit(print_result(run, as_json=as_json))
