"""`relook watch`, which shows the progress of a run that another process drives."""

import sys

import click

from relook.cli.options import run_argument
from relook.cli.output import create_client, print_stderr
from relook.cli.progress import open_progress_display
from relook.cli.run_result import print_result, suggest_next_command
from relook.engine.status import Code, Status

SIGINT_EXIT_CODE = 130  # As a shell reports Ctrl-C. It differs from every exit code of a run.


@click.command("watch")
@run_argument
def watch_command(reference: str | None) -> None:
    """Follow a run until it stops, and exit with its exit code. Ctrl-C leaves it running.

    Example: relook fix --detach && relook watch
    """
    run = create_client().get_run(reference)
    events = run.read_events(follow=True, skip_existing=True)
    if run.get_status().status == Status.RUNNING:
        print_stderr(f"Watching run {run.id}. Ctrl-C leaves it running.")
        try:
            with open_progress_display(run) as listener:
                for event in events:
                    listener(event)
        except KeyboardInterrupt:
            sys.exit(SIGINT_EXIT_CODE)
    status = run.get_status()
    if status.exit_code is None:
        next_command = suggest_next_command(run, status)
        print_stderr(f"Run {status.id} has lost its driver. Continue with `{next_command}`.")
        sys.exit(Code.STOPPED)
    sys.exit(print_result(run, as_json=False))
