"""The time at which a run's driver was last alive. It dates the end of a driver that was killed.

It is a file and not a row, since a commit each second would cost an fsync. Only reports use it.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

HEARTBEAT_FILE_NAME = "heartbeat"
HEARTBEAT_INTERVAL_SECONDS = 1.0


@contextmanager
def write_heartbeats(run_path: Path) -> Iterator[None]:
    """Write the time to the run directory `run_path` at each interval, until the block ends."""
    stop_event = threading.Event()

    def write_until_stopped() -> None:
        while not stop_event.wait(HEARTBEAT_INTERVAL_SECONDS):
            with suppress(OSError):  # The store's next commit reports a failing disk.
                _overwrite_file(run_path / HEARTBEAT_FILE_NAME, f"{time.time():.3f}\n")

    thread = threading.Thread(target=write_until_stopped, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


def read_heartbeat(run_path: Path) -> float | None:
    """Return the epoch time of the last heartbeat in `run_path`, or None if there is none."""
    try:
        return float((run_path / HEARTBEAT_FILE_NAME).read_bytes())
    except OSError, ValueError:
        return None


def _overwrite_file(path: Path, text: str) -> None:
    """Write without truncating first, so that a kill never leaves the file empty."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "w", encoding="ascii") as stream:
        stream.write(text)
