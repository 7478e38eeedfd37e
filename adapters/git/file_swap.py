"""Replaces a user's file without destroying a version that was saved at the same moment.

The old file is moved to a swap file, and is deleted only after a comparison. The swap file's name
has the digests of the expected versions, so a later process can finish that comparison.
"""

import fcntl
import hashlib
import os
import signal
import stat
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

from relook.adapters import atomic_rename, filesystem
from relook.adapters.filesystem import File

_SWAP_FILE_PREFIX = ".relook-apply"
_ABSENT_DIGEST = "none"


def swap_file(destination: Path, old: File | None, new: File | None, new_path: Path) -> bool:
    """Replace the version `old` of `destination` with `new`, which is the file at `new_path`.

    None means that the file is absent. Returns False, and keeps the file, if it is not `old`.
    """
    if old is None:
        return new is None or _try_rename(new_path, destination)
    swap_name = f"{_get_swap_prefix(destination)}{_hash_file(old)}-{_hash_file(new)}"
    swap_path = destination.with_name(swap_name)
    is_swapped = False
    try:
        with suppress(FileNotFoundError):  # The user has deleted `destination`.
            is_swapped = _move_to_swap_file(destination, swap_path, new_path if new else None)
    finally:
        is_expected = _resolve_swap_file(swap_path, destination, is_swapped=is_swapped)
    return is_swapped and is_expected


def recover_swap_files(destination: Path) -> None:
    """Finish each `swap_file` of `destination` that a crash interrupted."""
    for swap_path in list(destination.parent.glob(f"{_get_swap_prefix(destination)}*")):
        _resolve_swap_file(swap_path, destination, is_swapped=False)


def _move_to_swap_file(destination: Path, swap_path: Path, new_path: Path | None) -> bool:
    """Move `destination` to `swap_path`, and return whether `new_path`, if any, replaced it."""
    if new_path:
        new_path.rename(swap_path)
        if atomic_rename.exchange_paths(swap_path, destination):
            return True
        swap_path.rename(new_path)
    destination.rename(swap_path)
    return new_path is None or _try_rename(new_path, destination)


def _resolve_swap_file(swap_path: Path, destination: Path, *, is_swapped: bool) -> bool:
    """Delete `swap_path` and return True if it has an expected version, or else restore it."""
    old_digest, new_digest = swap_path.name.split("-")[-2:]
    if (digest := _hash_path(swap_path)) == _ABSENT_DIGEST:
        return True
    # Without an exchange, a crash can leave `destination` absent.
    is_replaced = is_swapped or new_digest == _ABSENT_DIGEST or os.path.lexists(destination)
    is_obsolete = is_replaced if digest == old_digest else digest == new_digest
    # The second read detects a writer that closed the file after the first.
    if is_obsolete and not _is_open_for_writing(swap_path) and _hash_path(swap_path) == digest:
        swap_path.unlink()
        return True
    if _try_rename(swap_path, destination):
        return False
    if _hash_path(destination) == new_digest:
        if not atomic_rename.exchange_paths(swap_path, destination):
            swap_path.replace(destination)
            return False
        if _hash_path(swap_path) == new_digest:
            swap_path.unlink()
            return False
    # The user has saved twice, so both versions are theirs.
    for number in count(1):
        if _try_rename(swap_path, destination.with_name(f"{destination.name}.saved{number}")):
            break
    return False


def _try_rename(source: Path, destination: Path) -> bool:
    """Rename `source` and return True, unless `destination` exists."""
    try:
        atomic_rename.rename_exclusively(source, destination)
    except FileExistsError:
        return False
    return True


def _is_open_for_writing(path: Path) -> bool:
    """Return whether a process can still write to `path`, in which case Linux denies a lease."""
    if sys.platform != "linux" or path.is_symlink():
        return False
    with path.open("rb") as file:
        try:
            # A broken lease sends a signal, and the default one would terminate this process.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:
            # NFS denies every lease without a delegation, and also lacks the exchange.
            return isinstance(error, BlockingIOError) and atomic_rename.exchange_paths(path, path)
    return False


def _get_swap_prefix(destination: Path) -> str:
    name_digest = hashlib.sha256(os.fsencode(destination.name)).hexdigest()[:16]
    return f"{_SWAP_FILE_PREFIX}-{name_digest}-"


def _hash_path(path: Path) -> str:
    if filesystem.is_real_directory(path):
        return "directory"
    return _hash_file(filesystem.read_file(bytes(path)) if os.path.lexists(path) else None)


def _hash_file(file: File | None) -> str:
    if file is None:
        return _ABSENT_DIGEST
    # Some file systems ignore `chmod`, so the permission bits are not compared.
    return hashlib.sha256(b"%o " % stat.S_IFMT(file.mode) + file.content).hexdigest()[:32]
