"""Extracts the readable fields of a finding whose JSON cannot be repaired."""

import json
import re
from contextlib import suppress
from typing import Any

MALFORMED_TEXT_KEY = "malformed_text"  # Only such a finding has it.
MAX_MALFORMED_TEXT_LENGTH = 4000

FINDING_KEY_REGEX = "(?:file|line_start|line_end|quote|severity|consequence|failure|text|steps)"
_KEY_PATTERN = re.compile(rf"""\b{FINDING_KEY_REGEX}["']?\s*+:""")
# A string that is not followed by a delimiter may end at an unescaped quote, so it is omitted.
_FIELD_PATTERN = re.compile(
    rf'"({FINDING_KEY_REGEX})"\s*+:\s*+(\d{{1,9}}+|"(?:[^"\\]|\\.)*+")\s*+[,}}]'
)


def salvage_finding(text: str) -> dict[str, Any] | None:
    """Return the intact fields of `text`, and `text` itself, or None if it has no finding's key."""
    text = text[:MAX_MALFORMED_TEXT_LENGTH]
    if not _KEY_PATTERN.search(text):
        return None
    fields: dict[str, Any] = {MALFORMED_TEXT_KEY: text.encode(errors="replace").decode()}
    for key, value in _FIELD_PATTERN.findall(fields[MALFORMED_TEXT_KEY]):
        with suppress(ValueError):
            fields.setdefault(key, json.loads(value, strict=False))
    return fields


def is_malformed_item(item: object) -> bool:
    """Return whether the JSON `item` is a result of `salvage_finding`."""
    return isinstance(item, dict) and MALFORMED_TEXT_KEY in item
