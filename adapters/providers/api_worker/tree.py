"""Access to the files of one working tree, by paths that a model wrote."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from relook.adapters.git.encodings import convert_to_utf8
from relook.adapters.git.skip_rules import is_credentials_file
from relook.engine.errors import RelookError

MAX_FILE_BYTES = 16 << 20
# A listing or search enters one of these only if its path names it.
INSTALLED_DIRECTORY_NAMES = frozenset({".venv", "venv", "node_modules", "__pycache__"})
_BINARY_SAMPLE_BYTES = 8000  # As in git.


class ToolError(RelookError):
    """A tool call that cannot be run. The model gets the message, and the conversation goes on."""

    def __init__(self, message: str) -> None:
        super().__init__(message, code="tool-error")


class WorkingTree:
    """Methods that take a `PurePosixPath` need one from `resolve_path` or `iter_files`."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()

    def resolve_path(self, path: str) -> PurePosixPath:
        """Return `path` relative to the root and without symlinks, or raise `ToolError`."""
        try:
            relative_path = PurePosixPath((self.root / path).resolve().relative_to(self.root))
        except ValueError:
            raise ToolError(f"{path!r} is not a path in the working directory") from None
        if any(map(_is_git_name, relative_path.parts)):
            raise ToolError(f"{path!r} is git's own data, which no tool accesses")
        return relative_path

    def iter_files(self, path: PurePosixPath) -> Iterator[PurePosixPath]:
        """Yield `path` if it is a file, or else each file and symlink below it, sorted."""
        if not stat.S_ISDIR((self.root / path).lstat().st_mode):
            yield path
        for directory, directory_names, file_names in (self.root / path).walk():
            directory_names[:] = sorted(
                name
                for name in directory_names
                if name not in INSTALLED_DIRECTORY_NAMES and not _is_git_name(name)
            )
            for name in sorted(name for name in file_names if not _is_git_name(name)):
                yield PurePosixPath(directory.relative_to(self.root), name)

    def read_bytes(self, path: PurePosixPath) -> bytes:
        with self._open_file(path, os.O_RDONLY) as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise ToolError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB")
        if is_credentials_file(os.fsencode(path), lambda: content):
            raise ToolError(f"{path} holds credentials, which no tool reads")
        return content

    def read_lines(self, path: PurePosixPath) -> list[str]:
        """Return the lines of a text file, numbered as git numbers them."""
        content = convert_to_utf8(self.read_bytes(path))
        if b"\0" in content[:_BINARY_SAMPLE_BYTES]:
            raise ToolError(f"{path} is a binary file")
        text = content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
        return text.removesuffix("\n").split("\n") if text else []

    def write_bytes(self, path: PurePosixPath, content: bytes) -> None:
        """Write the file and any missing directory. An existing file keeps its mode."""
        with self._open_file(path, os.O_WRONLY | os.O_CREAT) as file:
            if os.fstat(file.fileno()).st_nlink > 1:  # Trees share their installed dependencies.
                raise ToolError(f"{path} is a hard link to a file outside the working directory")
            file.write(content)
            file.truncate()

    def remove_file(self, path: str) -> None:
        """Remove the file `path`. If that is a symlink, its target stays."""
        named_path = PurePosixPath(path)
        if _is_git_name(named_path.name):
            raise ToolError(f"{path!r} is git's own data, which no tool accesses")
        with self._open_directory(self.resolve_path(str(named_path.parent))) as descriptor:
            os.unlink(named_path.name, dir_fd=descriptor)

    @contextmanager
    def _open_file(self, path: PurePosixPath, flags: int) -> Iterator[BinaryIO]:
        is_write = bool(flags & os.O_CREAT)
        with self._open_directory(path.parent, creates_missing=is_write) as directory:
            flags |= os.O_NOFOLLOW | os.O_NONBLOCK  # A named pipe must not block the call.
            descriptor = os.open(path.name or ".", flags, 0o666, dir_fd=directory)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise ToolError(f"{path} is not a regular file")
        with open(descriptor, "wb" if is_write else "rb") as file:
            yield file

    @contextmanager
    def _open_directory(
        self, path: PurePosixPath, *, creates_missing: bool = False
    ) -> Iterator[int]:
        """Follow no symlink, since a model's background process can add one at any time."""
        flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
        descriptor = os.open(self.root, flags)
        try:
            for name in path.parts:
                if creates_missing:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=descriptor)
                parent_descriptor, descriptor = descriptor, os.open(name, flags, dir_fd=descriptor)
                os.close(parent_descriptor)
            yield descriptor
        finally:
            os.close(descriptor)


def _is_git_name(name: str) -> bool:
    return name.casefold() == ".git"
