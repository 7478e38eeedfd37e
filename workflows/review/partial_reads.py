"""Finds the lines that a worker missed because its read tool returned only part of a file."""

import posixpath
from collections.abc import Collection, Iterable

from relook.adapters.providers.base import FileRead


def describe_unread_lines(
    path: str,
    required_lines: Collection[int],
    file_reads: Iterable[FileRead],
    *,
    has_all_reads: bool = False,
) -> str:
    """Return the `required_lines` that no read of `path` returned, as in "1-9, 20-29", or "".

    A file without any read gives "" unless `has_all_reads`, because most event streams do not show
    every way to read one.
    """
    path_reads = [read for read in file_reads if posixpath.normpath(read.path) == path]
    if not path_reads and not has_all_reads:
        return ""
    unread_lines = set(required_lines)
    max_line = max(unread_lines, default=0)
    for read in path_reads:
        last_line = max_line if read.last_line is None else min(read.last_line, max_line)
        unread_lines.difference_update(range(read.first_line, last_line + 1))
    first_lines = sorted(line for line in unread_lines if line - 1 not in unread_lines)
    last_lines = sorted(line for line in unread_lines if line + 1 not in unread_lines)
    return ", ".join(f"{first}-{last}" for first, last in zip(first_lines, last_lines, strict=True))
