"""Shows a run's progress: as a live view on a terminal, and as plain lines elsewhere."""

import os
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from relook.application.run_handle import RunHandle
from relook.cli.formatting import format_progress_line
from relook.cli.output import print_stderr
lazy from relook.cli.live_view import open_live_view
lazy from relook.engine.log import Listener


def open_progress_display(run: RunHandle) -> AbstractContextManager[Listener]:
    """Return a context manager that gives the listener for the events of `run`."""
    if not sys.stderr.isatty() or os.environ.get("TERM", "dumb") in ("dumb", "unknown"):
        return nullcontext(print_event)
    return open_live_view(run)


def print_event(event: Mapping[str, Any]) -> None:
    if line := format_progress_line(event):
        print_stderr(line)
