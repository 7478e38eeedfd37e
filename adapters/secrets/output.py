"""Redacts the output of commands and workers."""

import json
import os
import re
from base64 import b64encode
from collections.abc import Collection, Iterator
from pathlib import Path
from urllib.parse import quote

from relook.adapters.filesystem import write_atomically
from relook.adapters.process.supervisor import TRUNCATION_NOTICE
from relook.adapters.secrets.spans import MARKER, Span, find_occurrences, replace_spans
lazy from relook.adapters.secrets.scanner import find_secrets

_FRAGMENT_BYTES = 10  # Test runners abbreviate a long value to its start and its end.
_MAX_CUT_LINE_BYTES = 4096
_MAX_DERIVED_COUNT = 500
_PLAIN_WORD = re.compile(r"[A-Za-z_-]{1,19}")
_WIDE_TEXT = re.compile(rb"(?:[\t\r\n -~]\x00){8,}")


class OutputRedactor:
    """Replaces `secret_values`, and any secret that the scanner finds, with a marker."""

    def __init__(self, secret_values: Collection[str] = ()) -> None:
        self._secret_values = secret_values
        self._values = {form for value in secret_values for form in _iter_encodings(value)}
        # The ends of a URL are a scheme and a name, which are common in any output.
        self._abbreviated_values = [
            os.fsencode(value)
            for value in secret_values
            if len(value) > _FRAGMENT_BYTES and "://" not in value
        ]

    def derive_reply_redactor(self, raw_output: bytes) -> OutputRedactor:
        """Return a redactor for the text that was parsed from a worker's `raw_output`.

        It knows the secrets in `raw_output`, so it finds one that the parser has truncated. It
        ignores values that are plain words, since a reply's paths and enum values may contain them.
        """
        secrets = {raw_output[start:end] for start, end in find_secrets(raw_output)}
        long_secrets = sorted(secret for secret in secrets if len(secret) > _FRAGMENT_BYTES)
        values = [*self._secret_values, *map(os.fsdecode, long_secrets[:_MAX_DERIVED_COUNT])]
        return OutputRedactor([value for value in values if not _PLAIN_WORD.fullmatch(value)])

    def redact_bytes(self, content: bytes) -> bytes:
        spans = [
            *find_secrets(content),
            *self._find_values(content),
            *self._find_fragments(content),
            *_find_cut_lines(content),
        ]
        content = replace_spans(content, spans, lambda _: MARKER)
        return _WIDE_TEXT.sub(self._redact_wide_text, content) if b"\0" in content else content

    def redact_text(self, text: str) -> str:
        return self.redact_bytes(text.encode(errors="replace")).decode(errors="replace")

    def redact_file(self, path: Path) -> None:
        """Redact the file at `path` atomically, if it exists. It is safe to repeat."""
        if path.exists():
            content = path.read_bytes()
            if (redacted_content := self.redact_bytes(content)) != content:
                write_atomically(path, redacted_content)

    def redact_unparsed_file(self, path: Path) -> None:
        """Redact only the known values in a worker's output, so that its reply stays valid.

        As in `derive_reply_redactor`, a value that is a plain word is ignored.
        """
        values = [value for value in self._secret_values if not _PLAIN_WORD.fullmatch(value)]
        content = path.read_bytes()
        if spans := list(OutputRedactor(values)._find_values(content)):
            write_atomically(path, replace_spans(content, spans, lambda _: MARKER))

    def _redact_wide_text(self, match: re.Match[bytes]) -> bytes:
        return self.redact_bytes(match[0][::2]).decode().encode("utf-16-le")

    def _find_values(self, content: bytes) -> Iterator[Span]:
        for value in self._values:
            yield from find_occurrences(content, value)

    def _find_fragments(self, content: bytes) -> Iterator[Span]:
        for value in self._abbreviated_values:
            for start, _ in find_occurrences(content, value[:_FRAGMENT_BYTES]):
                length = _count_common_bytes(value, content[start : start + len(value)])
                yield Span(start, start + length)
            for _, end in find_occurrences(content, value[-_FRAGMENT_BYTES:]):
                preceding_bytes = content[max(0, end - len(value)) : end]
                yield Span(end - _count_common_bytes(value[::-1], preceding_bytes[::-1]), end)


def _count_common_bytes(first: bytes, second: bytes) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (left, right) in pairs if left != right), len(second))


def _iter_encodings(value: str) -> Iterator[bytes]:
    raw_value = os.fsencode(value)
    yield raw_value
    yield b64encode(raw_value).rstrip(b"=")
    yield from map(os.fsencode, (json.dumps(value)[1:-1], repr(value)[1:-1], quote(raw_value, "")))


def _find_cut_lines(content: bytes) -> Iterator[Span]:
    """Yield the partial lines around the omitted part of an output, which no rule can match."""
    for start, end in find_occurrences(content, TRUNCATION_NOTICE):
        line_start = max(content.rfind(b"\n", 0, start) + 1, start - _MAX_CUT_LINE_BYTES)
        line = content[end : end + _MAX_CUT_LINE_BYTES].partition(b"\n")[0]
        yield from (Span(line_start, start), Span(end, end + len(line)))
