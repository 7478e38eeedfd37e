"""Renames that destroy no file: `renameat2` on Linux, and `renamex_np` on macOS."""

import errno
import os
import sys
from pathlib import Path
lazy import ctypes

_AT_FDCWD = -100
_EXCHANGE_FLAG = 2  # RENAME_EXCHANGE on Linux, and RENAME_SWAP on macOS.
_NO_REPLACE_FLAG = 4 if sys.platform == "darwin" else 1  # RENAME_EXCL, or RENAME_NOREPLACE.
_UNSUPPORTED_ERRORS = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)


def exchange_paths(first: Path, second: Path) -> bool:
    """Atomically exchange two files. Return False if the file system cannot, as with NFS."""
    return _rename_with_flag(first, second, _EXCHANGE_FLAG)


def rename_exclusively(source: Path, destination: Path) -> None:
    """Rename `source`, or raise `FileExistsError` if `destination` exists."""
    if not _rename_with_flag(source, destination, _NO_REPLACE_FLAG):
        os.link(source, destination, follow_symlinks=False)
        source.unlink()


def _rename_with_flag(source: Path, destination: Path, flag: int) -> bool:
    """Return False if the C library or the file system does not support `flag`."""
    libc = ctypes.CDLL(None, use_errno=True)
    if sys.platform == "darwin":
        result = libc.renamex_np(bytes(source), bytes(destination), flag)
    elif hasattr(libc, "renameat2"):
        result = libc.renameat2(_AT_FDCWD, bytes(source), _AT_FDCWD, bytes(destination), flag)
    else:
        return False
    if result == 0:
        return True
    if (error_number := ctypes.get_errno()) in _UNSUPPORTED_ERRORS:
        return False
    raise OSError(error_number, os.strerror(error_number), str(destination))
