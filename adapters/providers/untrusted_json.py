"""Reads JSON that another program wrote, where any field may be missing or of the wrong type."""

import codecs
import re
from dataclasses import dataclass
from pathlib import Path

from pydantic_core import from_json

MAX_FILE_BYTES = 1 << 20
MAX_NUMBER = 1e15  # Above any real count or time, yet sums still fit in a 64-bit integer.
# Comments and trailing commas. The first alternative skips strings, which may contain either.
_JSONC_SYNTAX = re.compile(rb'("(?:\\.|[^"\\])*+")|//[^\n]*|(?s:/\*.*?\*/)|,(?=\s*[]}])')


@dataclass(frozen=True, slots=True)
class UntrustedJson:
    """A JSON value whose accessors never raise.

    For example, `event["usage"]["input_tokens"].count` is an int or None for any `event`.
    """

    value: object = None

    @classmethod
    def parse(cls, data: str | bytes) -> UntrustedJson:
        """Parse `data`, or return an empty value if it is not valid JSON."""
        try:
            return cls(from_json(data.encode(errors="replace") if isinstance(data, str) else data))
        except ValueError:
            return cls()

    @classmethod
    def read(cls, path: Path) -> UntrustedJson:
        """Parse the file at `path`, or return an empty value if it is unreadable or invalid."""
        return cls.parse(_read_bytes(path))

    @classmethod
    def read_with_comments(cls, path: Path) -> UntrustedJson:
        """Like `read`, for a settings file, which may have a BOM, comments and trailing commas."""
        content = _read_bytes(path).removeprefix(codecs.BOM_UTF8)
        for _ in range(2):  # A comma becomes trailing when the comment after it is removed.
            content = _JSONC_SYNTAX.sub(rb"\1", content)
        return cls.parse(content)

    def __getitem__(self, key: str) -> UntrustedJson:
        return UntrustedJson(self.value.get(key) if isinstance(self.value, dict) else None)

    def __bool__(self) -> bool:
        return bool(self.value)

    @property
    def text(self) -> str:
        """The value if it is a string, or else an empty string."""
        return self.value if isinstance(self.value, str) else ""

    @property
    def number(self) -> float | None:
        """The value if it is a number from 0 to `MAX_NUMBER`, or else None."""
        if isinstance(self.value, bool) or not isinstance(self.value, int | float):
            return None
        return float(self.value) if 0 <= self.value <= MAX_NUMBER else None

    @property
    def count(self) -> int | None:
        """`number`, truncated to an integer."""
        return None if self.number is None else int(self.number)

    @property
    def keys(self) -> list[str]:
        """The keys of an object, or else an empty list."""
        return list(self.value) if isinstance(self.value, dict) else []

    @property
    def children(self) -> list[UntrustedJson]:
        """The items of an array, or the values of an object, or else an empty list."""
        values = list(self.value.values()) if isinstance(self.value, dict) else self.value
        return [UntrustedJson(value) for value in values] if isinstance(values, list) else []


def _read_bytes(path: Path) -> bytes:
    if not path.is_file():  # Missing, or a named pipe that would block the read.
        return b""
    try:
        with path.open("rb") as stream:
            return stream.read(MAX_FILE_BYTES)
    except OSError:
        return b""
