"""The interfaces through which the engine runs attempts and reads the time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Protocol

lazy from relook.engine.usage import Usage


@dataclass(frozen=True)
class Command:
    """A program to run on this machine. `timeout` is in seconds."""

    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]  # The whole environment. It is never stored.
    timeout: float
    idle_timeout_seconds: float | None = None  # None allows any time without output.
    stdin: Path | None = None
    sync_on_exit: bool = False  # Flush the files that it wrote before its exit is recorded.


class ExitReason(StrEnum):
    EXITED = "exited"
    TIMEOUT = "timeout"
    STALL = "stall"
    CANCELLED = "cancelled"
    LOST = "lost"  # It started, but a reboot or a killed supervisor left no exit record.
    UNLAUNCHABLE = "unlaunchable"  # The program is missing or cannot be executed.
    STORAGE = "storage"  # Its output could not be written.


@dataclass(frozen=True)
class ProcessExit:
    reason: ExitReason
    code: int | None = None  # Set when the reason is EXITED; negative for a signal.
    seconds: float = 0.0  # Excludes time during which the machine was suspended.
    ended_at: float | None = None  # In seconds since the epoch.


class Response(Protocol):
    """The part of an executor's response that the engine needs for its accounting."""

    @property
    def process_exit(self) -> ProcessExit: ...

    @property
    def usage(self) -> Usage: ...


class AttemptExecutor[RequestT, ResponseT: Response](Protocol):
    """Runs attempts. Every method is idempotent by attempt id, also across driver restarts."""

    def submit_attempt(self, attempt_id: str, request: RequestT) -> None:
        """Start the attempt, unless this driver or an earlier one has started it.

        Raises `Failure` if the request cannot be started.
        """

    def poll_attempt(self, attempt_id: str, timeout_seconds: float) -> ResponseT | None:
        """Return the response of a submitted attempt once it ends, or None after the timeout."""

    def cancel_attempt(self, attempt_id: str) -> None:
        """Ask the attempt to end, even if it is about to start. Does not wait."""


class Launcher(Protocol):
    """Runs one local process for each attempt, which outlives the driver that started it."""

    def has_started(self, attempt_id: str, /) -> bool:
        """Return whether this driver or an earlier one has started the attempt."""

    def start_process(self, attempt_id: str, command: Command, /) -> None: ...

    def poll_process(self, attempt_id: str, timeout_seconds: float, /) -> ProcessExit | None:
        """Return once the process and its descendants are gone, or None after the timeout."""

    def cancel_process(self, attempt_id: str, /) -> None:
        """Ask the process to end, even if it is about to start. Does not wait."""


class Clock(Protocol):
    """The `time` module, or a test's replacement for it."""

    def time(self) -> float: ...

    def monotonic(self) -> float: ...
