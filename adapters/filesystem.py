"""File operations that tolerate a crash, and any file type or permission that a worker left.

Relative paths inside a tree are `bytes`, which represent every file name in every locale.
"""

import fcntl
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from relook.engine.run_directory import sync_path as sync_path


class File(NamedTuple):
    """The content and `st_mode` of a file. The content of a symlink is its target."""

    content: bytes
    mode: int


def join_path(directory: Path, path: bytes) -> Path:
    return directory / os.fsdecode(path)


def iter_parents(path: bytes) -> Iterator[bytes]:
    """Yield the ancestor directories of the relative `path`, innermost first."""
    while path := path.rpartition(b"/")[0]:
        yield path


def collect_parents(paths: Iterable[bytes]) -> set[bytes]:
    """Return every ancestor directory of the relative `paths`."""
    direct_parents = {path.rpartition(b"/")[0] for path in paths} - {b""}
    return direct_parents.union(*map(iter_parents, direct_parents))


def is_real_directory(path: Path) -> bool:
    """Return whether `path` is a directory, and not a symlink to one."""
    return path.is_dir() and not path.is_symlink()


def has_symlink_parent(directory: Path, path: bytes) -> bool:
    """Return whether any ancestor of `path` below `directory` is a symlink."""
    return any(os.path.islink(join_path(directory, parent)) for parent in iter_parents(path))


def exists_without_symlink(directory: Path, path: bytes) -> bool:
    """Return whether `path` exists in `directory`, and none of its ancestors is a symlink."""
    return os.path.lexists(join_path(directory, path)) and not has_symlink_parent(directory, path)


def contains_file(directory: Path, path: bytes) -> bool:
    """Return whether `path` is a regular file or a symlink, and no ancestor is a symlink."""
    file = join_path(directory, path)
    is_file_or_symlink = os.path.isfile(file) or os.path.islink(file)
    return is_file_or_symlink and not has_symlink_parent(directory, path)


def ensure_directory(path: Path) -> None:
    """Make `path` a directory with full owner permissions, replacing a file or symlink there."""
    if not is_real_directory(path):
        path.unlink(missing_ok=True)
        path.mkdir(parents=True)
    elif (mode := path.stat().st_mode) & stat.S_IRWXU != stat.S_IRWXU:
        path.chmod(mode | stat.S_IRWXU)


def remove_path(path: Path) -> None:
    """Remove `path` recursively if it exists, read-only directories too. Follow no symlink."""
    if is_real_directory(path):
        ensure_directory(path)
        for child in path.iterdir():
            remove_path(child)
        path.rmdir()
    else:
        path.unlink(missing_ok=True)


def read_file(path: bytes) -> File:
    """Read a regular file or a symlink, without following the symlink."""
    if stat.S_ISLNK(mode := os.lstat(path).st_mode):
        return File(os.readlink(path), mode)
    with open(path, "rb", buffering=0) as file:
        return File(file.read(), mode)


def write_atomically(path: Path, content: bytes, *, durably: bool = True) -> None:
    """Replace `path` with `content` by a rename, unless it already has that content.

    With `durably`, the content is synced to disk before the rename.
    """
    with suppress(FileNotFoundError):
        if path.read_bytes() == content:
            return
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{path.name}.new")
    temporary_path.write_bytes(content)
    if durably:
        sync_path(temporary_path)
    temporary_path.replace(path)


@contextmanager
def acquire_file_lock(path: Path) -> Iterator[None]:
    """Block until an exclusive `flock` on `path` is acquired. It excludes other threads too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
