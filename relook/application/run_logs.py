"""Reads a run's events and the files of its attempts, optionally following them as they grow."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

from relook.adapters.cluster.placement import read_attempt_host
from relook.adapters.process.attempt_directory import ATTEMPTS_DIRECTORY_NAME, AttemptDirectory
from relook.engine.errors import InvalidRequestError
from relook.engine.run_directory import RunDirectory
from relook.engine.status import read_status
lazy from relook.adapters.secrets.output import OutputRedactor
lazy from relook.adapters.secrets.variables import list_secret_values

POLL_INTERVAL_SECONDS = 0.2


class AttemptLog:
    """The input and output of one attempt. Each `read_` method yields lines without newlines."""

    def __init__(self, run_directory: RunDirectory, attempt_id: str) -> None:
        self.id = attempt_id
        self._run_directory = run_directory
        self._directory = AttemptDirectory.from_run_directory(run_directory.path, attempt_id)

    def has_started(self) -> bool:
        """Return whether the worker's process has been started."""
        return self._directory.start_marker.exists()

    def get_idle_seconds(self) -> float | None:
        """Return the time since the worker last wrote output, or None if it has written none."""
        return self._directory.get_idle_seconds() if self._directory.get_output_size() else None

    def read_prompt(self) -> Iterator[str]:
        return _read_lines(self._directory.prompt)

    def read_stdout(self, *, follow: bool = False) -> Iterator[str]:
        """With `follow`, continue until the attempt has ended."""
        return _read_output_lines(self._directory.stdout, self._is_running if follow else None)

    def read_stderr(self) -> Iterator[str]:
        return _read_output_lines(self._directory.stderr)

    def _is_running(self) -> bool:
        if self._directory.exit.exists():
            return False
        workers = read_status(self._run_directory)["workers"]
        return any(worker["attempt"] == self.id for worker in workers)


def find_attempt_log(run_directory: RunDirectory, id_prefix: str) -> AttemptLog:
    """Return the only attempt whose id starts with `id_prefix`, or raise `InvalidRequestError`."""
    attempts_path = run_directory.path / ATTEMPTS_DIRECTORY_NAME
    if id_prefix.isalnum() and os.path.isdir(attempts_path / id_prefix):
        return AttemptLog(run_directory, id_prefix)  # A complete id needs no directory listing.
    attempt_ids = (path.name for path in attempts_path.glob("*"))
    matches = [attempt_id for attempt_id in attempt_ids if attempt_id.startswith(id_prefix.lower())]
    if len(matches) > 1:
        raise InvalidRequestError(
            f"{len(matches)} attempt ids start with {id_prefix!r}; give more of the id",
            code="ambiguous-attempt-id",
        )
    if not matches:
        raise InvalidRequestError(
            f"this run has no attempt {id_prefix!r}; `relook logs` shows the ids",
            code="attempt-not-found",
        )
    return AttemptLog(run_directory, matches[0])


def read_events(
    run_directory: RunDirectory, *, follow: bool, skip_existing: bool
) -> Iterator[dict[str, Any]]:
    """Return the events of the run's log. With `follow`, they end when the run has no driver."""
    log_path = run_directory.log
    offset_bytes = log_path.stat().st_size if skip_existing and log_path.exists() else 0
    can_grow = run_directory.has_driver if follow else None
    events = _parse_events(_read_lines(log_path, can_grow, offset_bytes))
    return (_add_host(run_directory.path, event) for event in events)


def _add_host(run_path: Path, event: dict[str, Any]) -> dict[str, Any]:
    """A cluster's host takes an attempt after its launch is logged, so the log has no hosts."""
    host = event.get("attempt") and read_attempt_host(run_path, event["attempt"])
    return event | {"host": host} if host else event


def _parse_events(lines: Iterator[str]) -> Iterator[dict[str, Any]]:
    for line in lines:
        try:
            event = json.loads(line)
        except ValueError:  # A crash truncated the line.
            continue
        yield event


def _read_output_lines(path: Path, can_grow: Callable[[], bool] | None = None) -> Iterator[str]:
    """Yield a worker's output without secrets. The file is redacted only after the worker exits."""
    redactor = OutputRedactor(list_secret_values(os.environ, ()))
    for lines in _read_line_batches(path, can_grow, 0):
        yield from redactor.redact_text("\n".join(lines)).split("\n")


def _read_lines(
    path: Path, can_grow: Callable[[], bool] | None = None, offset_bytes: int = 0
) -> Iterator[str]:
    return chain.from_iterable(_read_line_batches(path, can_grow, offset_bytes))


def _read_line_batches(
    path: Path, can_grow: Callable[[], bool] | None, offset_bytes: int
) -> Iterator[list[str]]:
    """Yield the lines from `offset_bytes`, then the complete lines added while `can_grow()`."""
    with ExitStack() as stack:
        stream = None  # It stays open, since redaction replaces the file and moves its offsets.
        while True:
            # This is tested before the read. Otherwise the final lines could be missed.
            is_final_read = not (can_grow and can_grow())
            if not stream and path.exists():
                stream = stack.enter_context(path.open("rb"))
            if stream:
                stream.seek(offset_bytes)
                lines = stream.readlines()
                if lines and not (is_final_read or lines[-1].endswith(b"\n")):
                    lines.pop()
                offset_bytes += sum(map(len, lines))
                if lines:
                    yield [line.decode(errors="replace").rstrip("\r\n") for line in lines]
            if is_final_read:
                return
            time.sleep(POLL_INTERVAL_SECONDS)
