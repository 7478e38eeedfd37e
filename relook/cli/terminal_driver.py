"""Drives a run in the command's own process, with progress output, signals and prompts."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import override

import click

from relook.application.client import Client
from relook.application.foreground_driver import DriverControl, ForegroundDriver
from relook.cli.output import print_stderr
from relook.cli.progress import open_progress_display
lazy from relook.application.questions import PendingQuestion
lazy from relook.engine.log import Listener

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class TerminalDriver(ForegroundDriver):
    """SIGTERM and the first Ctrl-C drain the run. A second Ctrl-C cancels its workers.

    Without `drains_on_interrupt`, the first Ctrl-C cancels them.
    """

    def __init__(
        self, client: Client, *, can_prompt: bool, drains_on_interrupt: bool = True
    ) -> None:
        super().__init__(on_question=_prompt_for_approval if can_prompt else None)
        self._client = client
        self._drains_on_interrupt = drains_on_interrupt

    @override
    @contextmanager
    def observe_session(self, run_path: Path, control: DriverControl) -> Iterator[Listener]:
        has_been_interrupted = False

        def stop_session(signal_number: int) -> None:
            nonlocal has_been_interrupted
            if signal_number == signal.SIGTERM:
                control.drain_workers(is_shutdown=True)
            elif has_been_interrupted or not self._drains_on_interrupt:
                control.cancel_workers()
            else:
                has_been_interrupted = True
                control.drain_workers()

        run = self._client.get_run(run_path)
        with open_progress_display(run) as listener, handle_stop_signals(stop_session):
            yield listener


def create_foreground_driver(
    client: Client, *, detach: bool, as_json: bool
) -> TerminalDriver | None:
    """Return the `foreground` argument for a command with these flags."""
    can_prompt = not as_json and sys.stdin.isatty() and sys.stderr.isatty()
    return None if detach else TerminalDriver(client, can_prompt=can_prompt)


@contextmanager
def handle_stop_signals(handler: Callable[[int], None]) -> Iterator[None]:
    """Call `handler` with the number of each SIGINT and SIGTERM that arrives during the block."""
    previous_handlers = {
        signal_number: signal.signal(signal_number, lambda number, _frame: handler(number))
        for signal_number in STOP_SIGNALS
    }
    try:
        yield
    finally:
        for signal_number, previous_handler in previous_handlers.items():
            signal.signal(signal_number, previous_handler)


def _prompt_for_approval(question: PendingQuestion) -> dict[str, object] | None:
    """Return the user's answer, or None to leave the run waiting."""
    if question.type_name != "approval":
        return None
    print_stderr(question.details["subject"])
    try:
        is_approved = click.confirm("Approve?", default=None, err=True)
        reason = "" if is_approved else click.prompt("Why not", err=True)
    except click.Abort:
        print_stderr("")
        return None
    return {"approved": is_approved, "reason": reason}
