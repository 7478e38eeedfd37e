"""Reads and edits a Python file at ruff's positions, preserving its encoding and line endings."""

import io
import tokenize
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

type Position = tuple[int, int]  # Line and column, from 1. Columns count characters, after any BOM.


@dataclass(frozen=True, order=True)
class Edit:
    """A replacement of the text from `start` up to `end` with `content`."""

    start: Position
    end: Position
    content: str


class SourceFile:
    """A decoded Python file. If it cannot be decoded, `encoding_error` has the reason."""

    def __init__(self, path: str, text: str | None = None) -> None:
        """Read the file at `path`, unless `text` is given as its content."""
        self.path = path
        self.encoding_error: str | None = None
        data = Path(path).read_bytes() if text is None else text.encode()
        try:
            self._encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
            self.text = data.decode(self._encoding) if text is None else text
        except (SyntaxError, UnicodeError, LookupError) as error:
            self.encoding_error = str(error)
            self.text = data.decode(errors="replace")
        # Not `splitlines`, which also splits at a form feed.
        self._lines = io.StringIO(self.text, newline="").readlines()

    @property
    def stripped_lines(self) -> list[str]:
        return [line.strip() for line in self._lines]

    def quote_lines(self, line_start: int, line_end: int) -> str:
        """Return the lines from `line_start` to `line_end` inclusive, joined with LF."""
        return "\n".join(line.rstrip("\r\n") for line in self._lines[line_start - 1 : line_end])

    def find_nonblank_line(self, line_number: int) -> int:
        """Return the number of the last non-blank line at or before `line_number`, or 1.

        An error at the end of a file would otherwise have no text to quote.
        """
        candidates = range(min(line_number, len(self._lines)), 0, -1)
        return next((number for number in candidates if self._lines[number - 1].strip()), 1)

    def apply_edits(self, edits: Iterable[Edit]) -> None:
        """Write the file with `edits` applied, leaving every other byte unchanged."""
        line_offsets = [0, *accumulate(map(len, self._lines))]
        text = self.text
        for edit in sorted(set(edits), reverse=True):
            start, end = (
                line_offsets[line - 1] + column - 1 for line, column in (edit.start, edit.end)
            )
            text = text[:start] + edit.content + text[end:]
        Path(self.path).write_bytes(text.encode(self._encoding))
