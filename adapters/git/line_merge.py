"""Merge two edits of one text by line.

`git merge-file` reports a conflict for changes to adjacent lines. Here only an overlap conflicts.
"""

from difflib import SequenceMatcher
from typing import NamedTuple


class _Hunk(NamedTuple):
    """Replaces the lines of the base from index `start` to `end` (exclusive) with `content`."""

    start: int
    end: int
    content: bytes


def merge_lines(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Return `base` with the changes of `ours` and `theirs`, or None if binary or overlapping."""
    if b"\0" in base + ours + theirs:
        return None
    base_lines = base.splitlines(keepends=True)
    hunks = sorted(_find_hunks(base_lines, ours) | _find_hunks(base_lines, theirs))
    parts: list[bytes] = []
    index = 0
    for hunk in hunks:
        if hunk.start < index:
            return None
        parts += [*base_lines[index : hunk.start], hunk.content]
        index = hunk.end
    parts = [part for part in (*parts, *base_lines[index:]) if part]
    if not all(part.endswith((b"\n", b"\r")) for part in parts[:-1]):
        return None  # A last line without a newline would be joined to an appended line.
    return b"".join(parts)


def _find_hunks(base_lines: list[bytes], content: bytes) -> set[_Hunk]:
    lines = content.splitlines(keepends=True)
    opcodes = SequenceMatcher(a=base_lines, b=lines).get_opcodes()
    return {
        _Hunk(start, end, b"".join(lines[new_start:new_end]))
        for tag, start, end, new_start, new_end in opcodes
        if tag != "equal"
    }
