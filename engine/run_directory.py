"""A run's directory, and the kernel lock that limits it to one driver."""

import fcntl
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO
from urllib.parse import quote

from relook.engine.errors import InvalidRequestError

# The lock's owner may be exiting, or may not have written its PID to driver.lock yet.
LOCK_TIMEOUT_SECONDS = 0.25


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.store = path / "run.db"
        self.log = path / "log.jsonl"
        self.lock = path / "driver.lock"
        self.drain_file = path.with_name(f"{path.name}.drain")

    def exists(self) -> bool:
        """Return whether it has a run. The log comes second, so a log alone is a corrupt run."""
        return self.store.exists() or self.log.exists()

    def make_corruption_error(self, cause: object) -> InvalidRequestError:
        return InvalidRequestError(
            f"{self.store} is corrupt: {cause}. Restore it from a backup, or pass --new to start a"
            " new run",
            code="store-corrupt",
        )

    def get_store_uri(self, mode: str) -> str:
        """Return the SQLite URI that opens the store in `mode`, such as `ro` or `rw`."""
        # Even to read, SQLite creates files beside a store, unless the store is marked immutable.
        is_immutable = not os.access(self.path, os.W_OK) and not Path(f"{self.store}-wal").exists()
        query = "immutable=1" if is_immutable else f"mode={mode}"
        # `Path.as_uri` imports urllib.request, which would slow down every `status` and resume.
        return f"file://{quote(bytes(self.store.absolute()))}?{query}"

    def has_driver(self) -> bool:
        try:
            with self.lock.open() as lock_file:
                return not _try_lock(lock_file, fcntl.LOCK_SH)
        except FileNotFoundError:
            return False

    def read_driver_pid(self) -> int | None:
        """Return the PID that the lock's last owner recorded, if it ran on this machine."""
        match self.lock.read_text(encoding="utf-8").split():
            case ["pid", pid, "on", host] if host == os.uname().nodename:
                return int(pid)
        return None

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Become the run's only writer. The kernel releases the lock however the process ends.

        Raises `InvalidRequestError` if a driver holds the lock.
        """
        with self.lock.open("a") as lock_file:
            deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
            while not _try_lock(lock_file, fcntl.LOCK_EX):
                # A status query briefly holds a shared lock, which is waited for without a limit.
                if time.monotonic() > deadline and self.has_driver():
                    owner = self.lock.read_text(encoding="utf-8") or "another process"
                    raise InvalidRequestError(
                        f"the run is locked by {owner}; see `relook status {self.path}`,"
                        " or stop it with `relook drain`",
                        code="run-locked",
                    )
                time.sleep(0.01)
            lock_file.truncate(0)
            lock_file.write(f"pid {os.getpid()} on {os.uname().nodename}")
            lock_file.flush()
            yield


def sync_path(path: Path) -> None:
    """Flush a file's content, or a directory's entries, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":  # There, `fsync` stops at the drive's cache.
            with suppress(OSError):  # Some network file systems do not support it.
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)


def _try_lock(lock_file: IO[str], operation: int) -> bool:
    try:
        fcntl.flock(lock_file, operation | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
