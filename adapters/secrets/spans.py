"""Byte ranges of secrets, and their replacement."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

# A plain identifier keeps string literals, JSON, YAML and URLs well-formed.
MARKER = b"RELOOK_REDACTED"


class Span(NamedTuple):
    """The offsets of a secret in bytes. `end` is exclusive."""

    start: int
    end: int


def find_occurrences(
    content: bytes, value: bytes, start: int = 0, end: int | None = None
) -> Iterator[Span]:
    """Yield each occurrence of the nonempty `value` in `content[start:end]`."""
    while (offset := content.find(value, start, end)) >= 0:
        start = offset + len(value)
        yield Span(offset, start)


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """Return `spans` in order, with overlapping ones combined."""
    merged_spans: list[Span] = []
    for span in sorted(spans):
        if merged_spans and span.start <= merged_spans[-1].end:
            previous = merged_spans.pop()
            merged_spans.append(Span(previous.start, max(previous.end, span.end)))
        else:
            merged_spans.append(span)
    return merged_spans


def replace_spans(
    content: bytes, spans: Iterable[Span], get_replacement: Callable[[bytes], bytes]
) -> bytes:
    """Return `content` with `get_replacement(secret)` for the secret at each of `spans`."""
    parts, offset = [], 0
    for start, end in merge_spans(spans):
        parts += [content[offset:start], get_replacement(content[start:end])]
        offset = end
    return b"".join([*parts, content[offset:]])
