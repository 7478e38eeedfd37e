"""Back up the dependencies in a scratch tree, and restore those that a worker modified."""

import hashlib
import json
import os
import shutil
import stat
import time
from collections.abc import Collection
from pathlib import Path

from relook.adapters import filesystem
from relook.adapters.environments.redirect import hash_path
from relook.adapters.process.supervisor import sync_file_system
from relook.engine.errors import InfrastructureError

# Running the project writes to these, so a change in them does not count as a modification.
_CACHE_DIRECTORY_NAMES = frozenset({"__pycache__", ".cache", ".vite"})
_MAX_CLOCK_TICK_SECONDS = 2.0  # The timestamp resolution of FAT.
_CLOCK_POLL_INTERVAL_SECONDS = 0.001
_FINGERPRINTS_FILE_NAME = "fingerprints.json"


class DependencyBackup:
    """Copies, stored in `directory`, of paths that are relative to `tree`.

    Fingerprints are written last, so a copy that a crash interrupts is made again.
    """

    def __init__(self, tree: Path, directory: Path) -> None:
        self._tree = tree
        self._directory = directory
        self._fingerprints_file = directory / _FINGERPRINTS_FILE_NAME

    def create_backup(self, paths: Collection[str]) -> None:
        """Back up each of `paths` that has no backup yet. A path's absence is recorded too."""
        fingerprints = self._read_fingerprints()
        new_paths = [path for path in self._list_outermost_paths(paths) if path not in fingerprints]
        for path in new_paths:
            _replace_with_copy(self._tree / path, self._directory / hash_path(path))
        self._update_fingerprints(new_paths)

    def restore_backup(self, paths: Collection[str]) -> None:
        """Restore each of `paths` that was modified since its backup."""
        fingerprints = self._read_fingerprints()
        modified_paths = [
            path
            for path in self._list_outermost_paths(paths)
            if path in fingerprints
            and _compute_fingerprint(self._tree / path) != fingerprints[path]
        ]
        for path in modified_paths:
            _replace_with_copy(self._directory / hash_path(path), self._tree / path)
        self._update_fingerprints(modified_paths)

    def discard_backup(self) -> None:
        self._fingerprints_file.unlink(missing_ok=True)
        filesystem.remove_path(self._directory)

    def _list_outermost_paths(self, paths: Collection[str]) -> list[str]:
        """Return `paths` without those below another, or below a symlink that may escape."""
        encoded_paths = set(map(os.fsencode, paths))
        return [
            os.fsdecode(path)
            for path in sorted(encoded_paths)
            if encoded_paths.isdisjoint(filesystem.iter_parents(path))
            and not filesystem.has_symlink_parent(self._tree, path)
        ]

    def _read_fingerprints(self) -> dict[str, str]:
        if not self._fingerprints_file.exists():
            return {}
        fingerprints: dict[str, str] = json.loads(self._fingerprints_file.read_bytes())
        return fingerprints

    def _update_fingerprints(self, copied_paths: list[str]) -> None:
        if not copied_paths:
            return
        sync_file_system(str(self._tree.parent))  # Otherwise a power loss could leave empty copies.
        updates = {path: _compute_fingerprint(self._tree / path) for path in copied_paths}
        content = json.dumps(self._read_fingerprints() | updates).encode()
        filesystem.write_atomically(self._fingerprints_file, content)
        _wait_for_clock_tick(self._fingerprints_file)


def _wait_for_clock_tick(file: Path) -> None:
    """Touch `file` until its ctime advances.

    Timestamps are coarse: a file that changed in this tick can change again with the same ctime.
    """
    file.touch()
    initial_ctime_ns = file.stat().st_ctime_ns
    deadline = time.monotonic() + _MAX_CLOCK_TICK_SECONDS
    while file.stat().st_ctime_ns == initial_ctime_ns and time.monotonic() < deadline:
        time.sleep(_CLOCK_POLL_INTERVAL_SECONDS)
        file.touch()


def _replace_with_copy(source: Path, destination: Path) -> None:
    """Replace `destination` with a copy of `source`, or remove it if `source` does not exist."""
    try:
        filesystem.remove_path(destination)
        destination.parent.mkdir(parents=True, exist_ok=True)
        if filesystem.is_real_directory(source):
            shutil.copytree(source, destination, symlinks=True, copy_function=_copy_file)
        else:
            _copy_file(str(source), str(destination))
    except OSError as error:
        raise InfrastructureError(
            f"Cannot copy {source} to {destination}: {error}", code="dependency-copy-failed"
        ) from error


def _copy_file(source: str, destination: str) -> None:
    """Copy a regular file or a symlink. Skip a socket or a FIFO, whose process has exited."""
    if os.path.islink(source) or os.path.isfile(source):
        shutil.copy2(source, destination, follow_symlinks=False)


def _compute_fingerprint(root: Path) -> str:
    """Hash the names, modes and ctimes at and below `root`. No program can set a ctime back."""
    paths = [str(root)] if os.path.lexists(root) else []
    for directory, directory_names, file_names in os.walk(root):
        directory_names[:] = set(directory_names) - _CACHE_DIRECTORY_NAMES
        if os.access(directory, os.X_OK):  # If not, the directory's own mode shows the change.
            paths += [os.path.join(directory, name) for name in directory_names + file_names]
    digest = hashlib.sha256()
    for path in sorted(paths):
        status = os.lstat(path)
        # A directory's ctime is ignored, because creating a cache in it updates that ctime.
        ctime_ns = 0 if stat.S_ISDIR(status.st_mode) else status.st_ctime_ns
        digest.update(b"%s\0%d %d\0" % (os.fsencode(path), status.st_mode, ctime_ns))
    return digest.hexdigest()
