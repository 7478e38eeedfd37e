"""Reads from a unified diff which lines a change removed, and where they were in the new file."""

import re
from dataclasses import dataclass, field
from typing import Self

from relook.adapters.git.unified_diff import parse_hunk_header

_NUMBERED_DIFF_LINE = re.compile(r"\d* *([-+])(.*)|\d* ?(.*)", re.DOTALL)


@dataclass(frozen=True)
class ChangedLines:
    """The numbers of the lines that one file's patch adds and removes."""

    added: set[int] = field(default_factory=set)
    # The number of each removed line in the old file, to that of the next line in the new file.
    removed: dict[int, int] = field(default_factory=dict)

    @classmethod
    def from_patch(cls, patch: str) -> Self:
        changed_lines = cls()
        old_number = new_number = 0  # `new_number` is 0 outside a hunk.
        for line in patch.split("\n"):
            if header := parse_hunk_header(line):
                old_number = header.old_start
                # The header of an empty range has the number of the line before it.
                new_number = header.new_start + (header.new_count == 0)
            elif line.startswith("diff ") or not new_number:
                new_number = 0
            else:
                if line.startswith("-"):
                    changed_lines.removed[old_number] = new_number
                elif line.startswith("+"):
                    changed_lines.added.add(new_number)
                old_number += line.startswith(("-", " "))
                new_number += line.startswith(("+", " "))
        return changed_lines

    def find_removal_point(self, first_line: int, last_line: int) -> int | None:
        """Return the line of the new file at the first removal from that range of old lines."""
        numbers = range(first_line, last_line + 1)
        return next((self.removed[number] for number in numbers if number in self.removed), None)


def strip_diff_markers(quote: str) -> str | None:
    """Return the code in a `quote` that was copied from a diff, or None if it has no marker.

    That is the new side of the diff if the quote adds a line, and otherwise the old side.
    """
    matches = filter(None, map(_NUMBERED_DIFF_LINE.fullmatch, quote.split("\n")))
    lines = [(match[1], match[2] if match[1] else match[3]) for match in matches]
    markers = {marker for marker, _ in lines if marker}
    if not markers:
        return None
    omitted_marker = "-" if "+" in markers else "+"
    return "\n".join(text for marker, text in lines if marker != omitted_marker)
