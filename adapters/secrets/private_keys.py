"""Finds the body of a PEM private key, even if it is truncated, quoted or escaped.

Each line is a separate span, so that redaction preserves line numbers and the surrounding syntax.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from relook.adapters.secrets.spans import Span

HEADER = re.compile(rb"-----BEGIN[ A-Z0-9]{0,30} PRIVATE KEY(?: BLOCK)?-----")
_DELIMITER = re.compile(rb"-----(BEGIN|END)[ A-Z0-9]{0,30} PRIVATE KEY(?: BLOCK)?-----")
_MAX_KEY_BYTES = 32 << 10
_LINE_BREAK = re.compile(rb"(?:\r|\\{1,8}r)?(?:\n|\\{1,8}n)|\Z")
_FULL_LINE = re.compile(rb"[A-Za-z0-9+/=]{40,}")
_BASE64_RUN = re.compile(rb"[A-Za-z0-9+/=]{16,}|[A-Za-z0-9+/]+=+")
# `E` is the prefix that pytest gives to the lines of an error.
_SHORT_LINE = re.compile(rb"""(?:E\s|[\s"'+>#])*+([\w+/=]{4,})[\s"'+,\\]*""")
_FILLER_LINE = re.compile(rb"[\W_E]*|.{0,20}(?:Proc-Type|DEK-Info|Version|Comment): .*")


def find_private_keys(content: bytes) -> Iterator[Span]:
    """Yield the key material after each header, and before each footer."""
    delimiters = list(_DELIMITER.finditer(content))
    for previous, following in pairwise([None, *delimiters, None]):
        start = previous.end() if previous else 0
        end = following.start() if following else len(content)
        if previous and previous[1] == b"BEGIN":
            lines = _split_lines(content, start, min(end, start + _MAX_KEY_BYTES))
            is_unquoted = content[start : start + 1] in b"\r\n"
            yield from _find_body(content, lines, accepts_short_body=is_unquoted)
        elif following and following[1] == b"END":
            lines = _split_lines(content, max(start, end - _MAX_KEY_BYTES), end)
            yield from _find_body(content, reversed(list(lines)), accepts_short_body=False)


def _split_lines(content: bytes, start: int, end: int) -> Iterator[Span]:
    for line_break in _LINE_BREAK.finditer(content, start, end):
        yield Span(start, line_break.start())
        start = line_break.end()


def _find_body(content: bytes, lines: Iterable[Span], *, accepts_short_body: bool) -> list[Span]:
    """Return the key material in `lines`, up to the first line that cannot be part of a key."""
    spans, has_full_line = [], False
    for line in lines:
        if _FULL_LINE.search(content, *line):
            has_full_line = True
            spans += [Span(*run.span()) for run in _BASE64_RUN.finditer(content, *line)]
        elif short_line := _SHORT_LINE.fullmatch(content, *line):
            spans.append(Span(*short_line.span(1)))
        elif not _FILLER_LINE.fullmatch(content, *line):
            break
    return spans if has_full_line or accepts_short_body else []
