"""`relook resume`, for one run or for every interrupted run."""

import sys
from pathlib import Path

import click

from relook.application.foreground_driver import ForegroundDriver
from relook.application.run_handle import RunHandle
from relook.cli.options import run_argument
from relook.cli.output import create_client, print_stderr, print_stdout
from relook.cli.run_commands import continue_run
from relook.cli.run_options import resume_options
from relook.cli.terminal_driver import handle_stop_signals
from relook.engine.errors import InvalidRequestError
from relook.engine.status import Code


@click.command("resume")
@run_argument
@click.option(
    "--all", "resume_all", is_flag=True, help="Resume every interrupted run, as after a reboot."
)
@click.option("--retry", is_flag=True, help="Reopen a finished run, and repeat its failed work.")
# For a detached driver, whose parent process has printed the banner.
@click.option("--announced", "was_announced", is_flag=True, hidden=True)
@resume_options
def resume_command(
    reference: str | None,
    *,
    resume_all: bool,
    retry: bool,
    was_announced: bool,
    budgets: dict[str, float],
    workers: int | None,
    config: Path | None,
    detach: bool,
    as_json: bool,
) -> None:
    """Continue a run from where it stopped or was killed.

    Example: relook resume --budget calls=40
    """
    if resume_all:
        if reference or retry or budgets or as_json:
            raise InvalidRequestError(
                "--all cannot be combined with a run, --retry, --budget or --json",
                code="conflicting-options",
            )
        runs = create_client(config).resume_interrupted_runs(workers=workers)
        print_stderr("\n".join(f"Resuming {run.path}" for run in runs) or "No run was interrupted.")
        sys.exit(Code.PASSED if detach else _wait_for_drivers(runs))

    def resume_run(run: RunHandle, foreground: ForegroundDriver | None) -> None:
        run.resume_run(
            budgets=budgets,
            workers=workers,
            retry=retry,
            announce=not was_announced,
            foreground=foreground,
        )

    continue_run(reference, resume_run, detach=detach, as_json=as_json, config=config)


def _wait_for_drivers(runs: list[RunHandle]) -> int:
    """Print the result of each run, forward signals meanwhile, and return the highest exit code."""
    drivers = {run: run.detached_driver for run in runs if run.detached_driver}

    def forward_signal(signal_number: int) -> None:
        for driver in drivers.values():
            driver.send_signal(signal_number)

    highest_exit_code: int = Code.PASSED
    with handle_stop_signals(forward_signal):
        for run, driver in drivers.items():
            exit_code = driver.wait_for_exit()
            if exit_code is None or exit_code < 0:  # A signal killed it.
                exit_code = Code.STOPPED
            highest_exit_code = max(highest_exit_code, exit_code)
            status = run.get_status()
            print_stdout(f"{status.id} {status.outcome or status.status}: see {driver.output_path}")
    return highest_exit_code
