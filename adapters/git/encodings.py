"""Recognizes text in UTF-16 or UTF-32, which git and agents' tools treat as binary."""

import codecs
import re

# The little-endian UTF-32 mark starts with the UTF-16 one, so it is first.
_ENCODINGS_BY_BOM = frozendict(
    {
        codecs.BOM_UTF32_LE: "utf-32",
        codecs.BOM_UTF32_BE: "utf-32",
        codecs.BOM_UTF16_LE: "utf-16",
        codecs.BOM_UTF16_BE: "utf-16",
    }
)
# Without a byte order mark, UTF-16 is recognized by the ASCII characters that it starts with.
_ENCODINGS_BY_PREFIX = frozendict(
    {
        re.compile(rb"(?:[\t\n\r -~]\0){4}"): "utf-16-le",
        re.compile(rb"(?:\0[\t\n\r -~]){4}"): "utf-16-be",
    }
)


def convert_to_utf8(content: bytes) -> bytes:
    """Return `content` in UTF-8 if it is UTF-16 or UTF-32 text, and otherwise unchanged."""
    if not (encoding := _detect_encoding(content)):
        return content
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError:
        return content
    return content if "\0" in text else text.encode()


def _detect_encoding(content: bytes) -> str | None:
    for bom, encoding in _ENCODINGS_BY_BOM.items():
        if content.startswith(bom):
            return encoding
    for prefix, encoding in _ENCODINGS_BY_PREFIX.items():
        if prefix.match(content):
            return encoding
    return None
