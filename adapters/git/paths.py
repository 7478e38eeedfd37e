"""Conversions and tests for repository-relative paths, which git represents as `bytes`."""

from collections.abc import Iterable

from relook.adapters import filesystem


def format_path(path: bytes) -> str:
    """Return `path` as printable text. A byte that is not UTF-8 becomes a backslash escape."""
    return path.decode(errors="backslashreplace")


def encode_path(path: str) -> bytes:
    return path.encode(errors="surrogateescape")


def encode_paths(paths: Iterable[str]) -> set[bytes]:
    """Encode each of `paths`, without any trailing slash."""
    return {encode_path(path).rstrip(b"/") for path in paths}


def is_utf8(path: bytes) -> bool:
    return path.isascii() or format_path(path).encode() == path


def is_within(path: bytes, prefixes: set[bytes]) -> bool:
    """Return whether `path` or one of its ancestor directories is in `prefixes`."""
    if not prefixes:
        return False
    return path in prefixes or not prefixes.isdisjoint(filesystem.iter_parents(path))
