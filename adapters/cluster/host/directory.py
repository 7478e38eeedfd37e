"""A host's directory, and the bound on its size.

name          the host's name
lock          held by the daemon
runs/<id>/    laid out like a run's directory, without a store
packs/<id>/   the indexed pack of the bundle with that digest, which runs hard-link
source/       empty; it stands for the user's checkout, which a host does not have
trash/        evicted entries, until they are removed
"""

import fcntl
import os
import re
import socket
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from relook.adapters.cluster.messages import IDENTIFIER_PATTERN
from relook.adapters.environments.tree_storage import get_storage_path, remove_storage
from relook.adapters.executors.conversations import list_records
from relook.adapters.filesystem import remove_path, write_atomically
from relook.engine.errors import InvalidRequestError

MAX_RUN_IDLE_SECONDS = 24 * 3600
_MAX_HOSTNAME_LENGTH = 40
_BLOCK_SIZE_BYTES = 512  # The unit of `st_blocks`.


class HostDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.runs_path = self.path / "runs"
        self.packs_path = self.path / "packs"
        self.source_path = self.path / "source"
        self._trash_path = self.path / "trash"

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Create the directory and become its only daemon, or raise `InvalidRequestError`."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path in (self.runs_path, self.packs_path, self.source_path, self._trash_path):
            path.mkdir(mode=0o700, exist_ok=True)
        with (self.path / "lock").open("a") as lock_file:
            try:
                fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InvalidRequestError(
                    f"another `relook worker` uses {self.path}; give this one its own --directory",
                    code="host-locked",
                ) from None
            yield

    def load_name(self, requested_name: str | None) -> str:
        """Return the host's name. It outlasts a restart, since attempts are adopted by name."""
        path = self.path / "name"
        stored_name = path.read_text(encoding="utf-8") if path.exists() else None
        name = requested_name or stored_name or _generate_name()
        if not re.fullmatch(IDENTIFIER_PATTERN, name):
            raise InvalidRequestError(
                f"the host name {name!r} must be letters, digits, dots and hyphens",
                code="invalid-option",
            )
        write_atomically(path, name.encode())
        return name

    def list_excess_entries(
        self, max_size_bytes: int, active_run_ids: Collection[str]
    ) -> list[Path]:
        """Return the idle runs, then the least recently used entries beyond `max_size_bytes`."""
        entries = [*self.runs_path.iterdir(), *self.packs_path.iterdir()]
        used_at = {entry: entry.stat().st_mtime for entry in entries}
        excess_entries, size_bytes = [], 0
        seen_inodes: set[int] = set()
        for entry in sorted(
            entries, key=lambda entry: (entry.name not in active_run_ids, -used_at[entry])
        ):
            is_run = entry.parent == self.runs_path
            for directory in {entry, get_storage_path(entry)}:
                size_bytes += _measure_size_bytes(directory, seen_inodes)
            is_idle = is_run and time.time() - used_at[entry] > MAX_RUN_IDLE_SECONDS
            if entry.name not in active_run_ids and (is_idle or size_bytes > max_size_bytes):
                excess_entries.append(entry)
        return excess_entries

    def evict_entry(self, entry: Path) -> None:
        """Move `entry` to the trash, so that no attempt finds a part of it."""
        for record in list_records(entry):
            record.remove_transcript()
        remove_storage(entry)
        entry.rename(self._trash_path / os.urandom(8).hex())

    def empty_trash(self) -> None:
        for path in self._trash_path.iterdir():
            remove_path(path)


def _generate_name() -> str:
    """The suffix distinguishes hosts of one machine, and machines that were cloned."""
    hostname = re.sub(r"[^A-Za-z0-9-]", "", socket.gethostname().partition(".")[0]).strip("-")
    return f"{hostname[:_MAX_HOSTNAME_LENGTH] or 'host'}-{os.urandom(2).hex()}"


def _measure_size_bytes(directory: Path, seen_inodes: set[int]) -> int:
    """Return the disk usage of the files that are not in `seen_inodes`, and add them to it."""
    size_bytes = 0
    for parent, _, names in directory.walk():
        for name in names:
            with suppress(OSError):  # A running attempt may have removed it.
                status = (parent / name).lstat()
                if status.st_ino not in seen_inodes:
                    seen_inodes.add(status.st_ino)
                    size_bytes += status.st_blocks * _BLOCK_SIZE_BYTES
    return size_bytes
