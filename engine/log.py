"""The run log: one JSON line for each event. It is for users and tools; no decision reads it."""

import json
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Any, TextIO

Listener = Callable[[Mapping[str, Any]], None]


class EventType(StrEnum):
    """The values of an event's `event` key. Users' programs read them from `logs --json`."""

    SESSION_STARTED = "began"
    SESSION_ENDED = "ended"
    STATE_ENTERED = "entered"
    ATTEMPT_LAUNCHED = "launched"
    ATTEMPT_ADOPTED = "adopted"
    ATTEMPT_FAILED = "failed"
    PREREQUISITE_COMPLETED = "prepared"
    JOB_COMPLETED = "landed"
    PROVIDER_PAUSED = "paused"
    DRAIN_STARTED = "draining"
    NOTIFICATION_FAILED = "notify-failed"


class RunLog:
    def __init__(self, stream: TextIO, listeners: Sequence[Listener]) -> None:
        self._listeners = listeners
        self._stream = stream
        self._lock = threading.Lock()

    def write_event(self, event_type: EventType, /, **fields: object) -> None:
        """Pass an event with `fields` and a timestamp to each listener, then append it."""
        timestamp = datetime.now(UTC).isoformat().replace("+00:00", "Z")
        event = {**fields, "event": event_type, "at": timestamp}
        for listener in self._listeners:
            listener(event)
        with self._lock:
            self._stream.write(json.dumps(event, default=repr) + "\n")
            self._stream.flush()


@contextmanager
def open_run_log(path: Path, *listeners: Listener) -> Iterator[RunLog]:
    with path.open("a", encoding="utf-8") as stream:
        yield RunLog(stream, listeners)
