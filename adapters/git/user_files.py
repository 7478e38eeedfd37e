"""Write a diff to the user's files, and revert it. No other module writes those files.

Each write is a compare-and-swap: it is skipped if the file differs from the version that was read.
"""

import os
import stat
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from relook.adapters import filesystem
from relook.adapters.filesystem import File
from relook.adapters.git.diff import DiffEntry
from relook.adapters.git.file_swap import recover_swap_files, swap_file
from relook.adapters.git.line_merge import merge_lines
from relook.adapters.git.objects import EXECUTABLE_MODE
from relook.adapters.git.paths import format_path
from relook.adapters.git.runner import Git
from relook.engine.errors import InvalidRequestError

_TEMPORARY_FILE_NAME = ".relook-apply.tmp"  # Constant, so that it can be removed after a crash.


class FileWrite(NamedTuple):
    """Replaces the version `old` of `path` with `new`. None means that the file is absent."""

    path: bytes
    old: File | None
    new: File | None


class UserFileWriter:
    """Writes files below `git.cwd`.

    `git` must be able to read the new objects, and must have the user's filters. `prefix` is the
    path of `git.cwd` within its repository.
    """

    def __init__(self, git: Git, prefix: bytes = b"") -> None:
        self._git = git
        self._root = git.cwd
        self._prefix = prefix

    def read_files(self, paths: Iterable[bytes]) -> dict[bytes, File | None]:
        """Return the current version of each of `paths`."""
        return {path: self._read_file(path) for path in paths}

    def plan_writes(
        self, entries: Sequence[DiffEntry], old_files: Mapping[bytes, File | None]
    ) -> list[FileWrite]:
        """Return the writes that apply `entries` to `old_files`, a result of `read_files`.

        Raises `InvalidRequestError` if a new path is an untracked file.
        """
        writes = []
        # Deletions come first, since a directory may replace a deleted file.
        for entry in sorted(entries, key=lambda entry: entry.new.exists):
            old_file = old_files[entry.path]
            if old_file and not entry.old.exists:
                raise InvalidRequestError(
                    f"Your file {format_path(entry.path)} would be overwritten. Move or delete it.",
                    code="untracked-file-conflict",
                )
            new_file = self._build_file(entry, old_file) if entry.new.exists else None
            writes.append(FileWrite(entry.path, old_file, new_file))
        return writes

    def apply_writes(self, writes: Sequence[FileWrite], undo_log: list[FileWrite]) -> None:
        """Perform `writes`, and append each one that may have taken effect to `undo_log`.

        Raises `InvalidRequestError` if a path has a symlink parent, or its file has been edited.
        """
        for write in writes:
            path = format_path(write.path)
            if filesystem.has_symlink_parent(self._root, write.path):
                raise InvalidRequestError(
                    f"A parent directory of {path} is a symlink. Remove the symlink.",
                    code="symlink-in-path",
                )
            undo_log.append(write)
            if not self._compare_and_swap(write):
                undo_log.pop()
                raise InvalidRequestError(
                    f"{path} was edited, or was open for writing, while the changes were being"
                    " applied. Apply again.",
                    code="concurrent-edit",
                )

    def revert_writes(self, writes: Sequence[FileWrite]) -> list[bytes]:
        """Revert those of `writes` that took effect, and preserve any later edit of their files.

        Returns the paths that were left unchanged, because an edit overlaps the write.
        """
        return [write.path for write in reversed(writes) if not self._revert_write(write)]

    def remove_temporary_files(self, paths: Iterable[bytes]) -> None:
        """Remove the temporary files that a killed process left next to `paths`.

        One that has a version that the user saved is restored.
        """
        for path in paths:
            if filesystem.has_symlink_parent(self._root, path):
                continue
            destination = filesystem.join_path(self._root, path)
            recover_swap_files(destination)
            with suppress(OSError):
                destination.with_name(_TEMPORARY_FILE_NAME).unlink()

    def _revert_write(self, write: FileWrite) -> bool:
        path, old, new = write
        current = self._read_file(path)
        if current == old:
            return True
        if filesystem.has_symlink_parent(self._root, path):
            return False
        if current == new:
            return self._compare_and_swap(FileWrite(path, current, old))
        if not (old and new and current):
            return False
        if not all(stat.S_ISREG(file.mode) for file in (old, new, current)):
            return False
        if (content := merge_lines(new.content, current.content, old.content)) is None:
            return False
        mode = old.mode if current.mode == new.mode else current.mode
        return self._compare_and_swap(FileWrite(path, current, File(content, mode)))

    def _read_file(self, path: bytes) -> File | None:
        if not filesystem.contains_file(self._root, path):
            return None
        file = filesystem.read_file(bytes(filesystem.join_path(self._root, path)))
        # A symlink's permission bits depend on the platform.
        return File(file.content, stat.S_IFLNK) if stat.S_ISLNK(file.mode) else file

    def _build_file(self, entry: DiffEntry, old_file: File | None) -> File:
        """Return the new version of `entry`, with the permissions of `old_file` if it exists."""
        if entry.new.kind == "symlink":
            return File(self._git("cat-file", "blob", entry.new.blob), stat.S_IFLNK)
        if old_file and not stat.S_ISREG(old_file.mode):
            old_file = None
        mode = old_file.mode if old_file else stat.S_IFREG | 0o644
        if entry.new.mode != entry.old.mode:
            # An executable file gets an execute bit for each read bit.
            execute_bits = (mode & 0o444) >> 2 if entry.new.mode == EXECUTABLE_MODE else 0
            mode = mode & ~0o111 | execute_bits
        return File(self._build_content(entry, old_file), mode)

    def _build_content(self, entry: DiffEntry, old_file: File | None) -> bytes:
        """Return the new content with the line endings of `old_file`, which may not be git's."""
        if old_file:
            old_content = self._git("cat-file", "blob", entry.old.blob)
            new_content = self._git("cat-file", "blob", entry.new.blob)
            if old_file.content == old_content:
                return new_content
            if old_file.content == _convert_to_crlf(old_content):
                return _convert_to_crlf(new_content)
        path_option = b"--path=" + self._prefix + entry.path
        return self._git("cat-file", "--filters", path_option, entry.new.blob)

    def _compare_and_swap(self, write: FileWrite) -> bool:
        """Perform `write` if the file equals `write.old`, and return whether it did."""
        destination = filesystem.join_path(self._root, write.path)
        temporary_path = destination.with_name(_TEMPORARY_FILE_NAME)

        def swap_if_unchanged() -> bool:
            # Comparing first keeps an earlier edit from being swapped out even briefly.
            is_unchanged = self._read_file(write.path) == write.old
            return is_unchanged and swap_file(destination, write.old, write.new, temporary_path)

        if write.new is None:
            if not swap_if_unchanged():
                return False
            with suppress(OSError):  # Like git, remove the parent directories that became empty.
                for parent in filesystem.iter_parents(write.path):
                    filesystem.join_path(self._root, parent).rmdir()
            return True
        destination.parent.mkdir(parents=True, exist_ok=True)
        if filesystem.is_real_directory(destination):
            destination.rmdir()  # This fails unless it is empty.
        try:
            _create_file(temporary_path, write.new)
            return swap_if_unchanged()
        finally:
            temporary_path.unlink(missing_ok=True)


def _create_file(path: Path, file: File) -> None:
    path.unlink(missing_ok=True)
    if stat.S_ISLNK(file.mode):
        path.symlink_to(os.fsdecode(file.content))
        return
    path.touch(mode=0o600, exist_ok=False)
    path.write_bytes(file.content)
    filesystem.sync_path(path)
    path.chmod(stat.S_IMODE(file.mode))


def _convert_to_crlf(content: bytes) -> bytes:
    return content.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
