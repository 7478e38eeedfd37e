"""Skip the reset or inspection of a working tree in which no file has changed."""

import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from relook.adapters.git.working_tree import WorkingTree

_SCAN_LOCK = threading.Lock()  # Concurrent scans would contend for the GIL.
_CLOCK_FILE_NAME = "clock"


class _CacheEntry[ResultT](NamedTuple):
    key: object
    fingerprint: int
    result: ResultT


class ResultCache[ResultT]:
    """The latest result for each working tree. It is in memory, so none survives a power loss."""

    def __init__(self) -> None:
        self._entries: dict[Path, _CacheEntry[ResultT]] = {}

    def get_or_compute(
        self, tree: WorkingTree, key: object, compute: Callable[[], ResultT], *, bypass_cache: bool
    ) -> ResultT:
        """Return the cached result if `key` and the files of `tree` are unchanged, else compute it.

        The caller must hold the tree's lock. Set `bypass_cache` for a tree too large to scan.
        """
        # The fingerprint precedes `compute`, so a concurrent write invalidates the entry.
        fingerprint = None if bypass_cache else _compute_fingerprint(tree)
        entry = self._entries.pop(tree.directory, None)
        if entry and (entry.key, entry.fingerprint) == (key, fingerprint):
            result = entry.result
        else:
            result = compute()
        if fingerprint is not None:
            self._entries[tree.directory] = _CacheEntry(key, fingerprint, result)
        return result


def _compute_fingerprint(tree: WorkingTree) -> int | None:
    """Hash the ctimes of all files in `tree`, or return None if they are unreadable or too recent.

    Any write, link, rename or chmod updates a ctime, and a worker cannot set one back.
    """
    clock_file = tree.state_directory / _CLOCK_FILE_NAME
    try:
        with _SCAN_LOCK:
            clock_file.touch()
            now_ns = clock_file.stat().st_ctime_ns
            ctimes = _list_ctimes(tree.directory)
    except OSError, RecursionError:
        return None
    # Timestamps are coarse: a file that changed in this tick can change again with the same ctime.
    return hash(tuple(ctimes)) if max(ctimes) < now_ns else None


def _list_ctimes(directory: Path | str, parent_descriptor: int | None = None) -> list[int]:
    """List the ctimes of `directory` and its descendants. A directory's ctime covers its names."""
    flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
    descriptor = os.open(directory, flags, dir_fd=parent_descriptor)
    try:
        ctimes = [os.fstat(descriptor).st_ctime_ns]
        for entry in list(os.scandir(descriptor)):
            if entry.is_dir(follow_symlinks=False):
                ctimes += _list_ctimes(entry.name, descriptor)
            else:
                ctimes.append(entry.stat(follow_symlinks=False).st_ctime_ns)
        return ctimes
    finally:
        os.close(descriptor)
