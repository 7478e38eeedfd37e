"""Parse unified diffs, as git and forges print them. This module runs no git command."""

import codecs
import re
from collections.abc import Iterable
from typing import NamedTuple

_HUNK_HEADER = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_FILE_HEADER = re.compile(r"(?:^|(?<=\n))diff --git ")
_PATH_LINES = re.compile(r"\n--- ([^\n]+)\n\+\+\+ ([^\n]+)\n")


class HunkHeader(NamedTuple):
    """A hunk's line range in each file. An empty range starts at the line before it."""

    old_start: int
    old_count: int
    new_start: int
    new_count: int

    @property
    def new_line_numbers(self) -> range:
        return range(self.new_start, self.new_start + self.new_count)


class DiffLine(NamedTuple):
    old_number: int | None  # None for an added line.
    new_number: int | None  # None for a removed line.
    text: str  # Without the diff's prefix and the line ending.

    @property
    def is_context(self) -> bool:
        return self.old_number is not None and self.new_number is not None


type Hunk = list[DiffLine]


class FileDiff(NamedTuple):
    """The change to one file. For an added or a deleted file, both paths are its own."""

    old_path: str
    new_path: str
    hunks: list[Hunk]


def parse_hunk_header(line: str) -> HunkHeader | None:
    """Return the ranges in a line such as `@@ -1,2 +1,3 @@`, or None for any other line."""
    match = _HUNK_HEADER.match(line)
    return HunkHeader(*map(int, match.groups(default="1"))) if match else None


def parse_hunk_headers(lines: Iterable[str]) -> list[HunkHeader]:
    return list(filter(None, map(parse_hunk_header, lines)))


def parse_hunks(patch: str) -> list[Hunk]:
    """Return the hunks of one file's `patch`. Any text before the first hunk is ignored."""
    hunks: list[Hunk] = []
    old_number = new_number = 0
    for line in patch.split("\n"):
        if header := parse_hunk_header(line):
            old_number, new_number = header.old_start, header.new_start
            hunks.append([])
        elif hunks and line.startswith((" ", "-", "+")):
            is_in_old, is_in_new = line[0] != "+", line[0] != "-"
            hunks[-1].append(
                DiffLine(
                    old_number if is_in_old else None,
                    new_number if is_in_new else None,
                    line[1:].removesuffix("\r"),
                )
            )
            old_number += is_in_old
            new_number += is_in_new
    return hunks


def split_file_patches(diff: str) -> list[str]:
    """Return the part of `diff` for each file, including those with no hunk."""
    return _FILE_HEADER.split(diff)[1:]


def parse_file_diffs(diff: str) -> list[FileDiff]:
    """Return the changes in the output of `git diff`. Files without a hunk are omitted."""
    file_diffs = []
    for patch in split_file_patches(diff):
        if match := _PATH_LINES.search(patch):
            old_path, new_path = map(_parse_path, match.groups())
            hunks = parse_hunks(patch[match.end() :])
            file_diffs.append(FileDiff(old_path or new_path, new_path or old_path, hunks))
    return file_diffs


def _parse_path(label: str) -> str:
    """Return the path in a `---` or `+++` line, or an empty string for a file that is absent."""
    label = label.removesuffix("\t")  # Git appends a tab to a name that contains a space.
    if label.startswith('"'):
        label = codecs.escape_decode(label[1:-1].encode())[0].decode(errors="replace")
    return "" if label == "/dev/null" else label.partition("/")[2]
