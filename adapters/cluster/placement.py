"""Records which host has each attempt of a run. `relook status` imports it, so it is minimal."""

from pathlib import Path

from relook.adapters.filesystem import write_atomically
from relook.adapters.process.attempt_directory import AttemptDirectory

CLUSTER_DIRECTORY_NAME = "cluster"  # In the directory of a run that has used a cluster.
_HOST_FILE_NAME = "host"


def write_attempt_host(directory: AttemptDirectory, host: str) -> None:
    write_atomically(directory.path / _HOST_FILE_NAME, host.encode(), durably=False)


def read_attempt_host(run_path: Path, attempt_id: str) -> str | None:
    """Return the host that took the attempt, or None if it is local or still queued."""
    directory = AttemptDirectory.from_run_directory(run_path, attempt_id)
    try:
        return (directory.path / _HOST_FILE_NAME).read_text(encoding="utf-8")
    except FileNotFoundError:
        return None
