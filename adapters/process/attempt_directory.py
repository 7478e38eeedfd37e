"""The files of one attempt: the worker's input, its output, and the supervisor's markers."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

ATTEMPTS_DIRECTORY_NAME = "attempts"  # Relative to the run directory.
STDERR_TAIL_BYTES = 1000


@dataclass(frozen=True)
class AttemptDirectory:
    """The paths in an attempt's directory.

    The file names are a stable format: a supervisor of an earlier release may be writing them.
    """

    path: Path

    @classmethod
    def from_run_directory(cls, run_directory: Path, attempt_id: str) -> AttemptDirectory:
        return cls(run_directory / ATTEMPTS_DIRECTORY_NAME / attempt_id)

    @property
    def prompt(self) -> Path:
        return self.path / "prompt.md"

    @property
    def task(self) -> Path:
        return self.path / "task.json"

    @property
    def schema(self) -> Path:
        return self.path / "schema.json"

    @property
    def conversation(self) -> Path:
        """The record from which a later attempt can continue this one's conversation."""
        return self.path / "conversation.json"

    @property
    def continuation_marker(self) -> Path:
        """The file that exists if this attempt continues the conversation of an earlier one."""
        return self.path / "continues"

    @property
    def stdout(self) -> Path:
        return self.path / "stdout"

    @property
    def stderr(self) -> Path:
        return self.path / "stderr"

    @property
    def supervisor_log(self) -> Path:
        return self.path / "supervisor.log"

    @property
    def lock(self) -> Path:
        """The file that the supervisor keeps locked until it exits."""
        return self.path / "lock"

    @property
    def start_marker(self) -> Path:
        """The file with the supervisor's PID, which is written before the worker starts."""
        return self.path / "began"

    @property
    def cancel_marker(self) -> Path:
        """The file whose existence tells the supervisor to terminate the worker."""
        return self.path / "cancel"

    @property
    def orphan_marker(self) -> Path:
        """The file that the supervisor writes if it cannot kill the worker's descendants."""
        return self.path / "unswept"

    @property
    def exit(self) -> Path:
        """The exit record, which is written after the worker and its descendants have exited."""
        return self.path / "exit"

    def read_stderr_tail(self) -> str:
        """Return the end of stderr, where a failing program usually prints its error."""
        return read_tail(self.stderr, STDERR_TAIL_BYTES).strip()

    def get_output_size(self) -> int:
        """Return the combined size of stdout and stderr, in bytes."""
        return sum(stat.st_size for stat in self._stat_output_files())

    def get_idle_seconds(self) -> float:
        """Return the seconds since the last write to stdout or stderr, or 0 if neither exists."""
        now = time.time()
        return now - max((stat.st_mtime for stat in self._stat_output_files()), default=now)

    def _stat_output_files(self) -> list[os.stat_result]:
        return [path.stat() for path in (self.stdout, self.stderr) if path.exists()]


def read_tail(path: Path, max_bytes: int) -> str:
    """Return the last `max_bytes` of `path` as text, or "" if the file does not exist."""
    try:
        with path.open("rb") as stream:
            size_bytes = stream.seek(0, os.SEEK_END)
            stream.seek(max(0, size_bytes - max_bytes))
            return stream.read().decode(errors="replace")
    except FileNotFoundError:
        return ""
