"""Finds the secrets in text, by combining the rule set with the detectors that supplement it."""

import re
from collections.abc import Iterator

from relook.adapters.secrets.passwords import find_passwords
from relook.adapters.secrets.private_keys import find_private_keys
from relook.adapters.secrets.rule_set import apply_rule_set
from relook.adapters.secrets.spans import MARKER, Span, find_occurrences, merge_spans

_ALLOW_COMMENTS = (b"gitleaks:allow", b"betterleaks:allow")
# The rule set reports this id only next to its secret key.
_AWS_KEY_ID = re.compile(rb"A[KS]IA[A-Z0-9]{16}\b(?<!EXAMPLE)")
# Each secret that is searched for again costs one pass over the content.
_MAX_REPEAT_SEARCH_BYTES = 1 << 30
_MIN_REPEAT_LENGTH = 12


def find_secrets(content: bytes, *, honors_allow_comments: bool = False) -> list[Span]:
    """Return the secrets in the UTF-8 `content`, in order. No span includes a line break.

    With `honors_allow_comments`, a line that contains `gitleaks:allow` is exempt.
    Raises `InfrastructureError` if the scanner fails.
    """
    scanned_content = content
    for comment in _ALLOW_COMMENTS:
        scanned_content = scanned_content.replace(comment, b" " * len(comment))
    spans = [
        *apply_rule_set(scanned_content),
        *find_private_keys(content),
        *find_passwords(content),
        *(Span(*match.span()) for match in _AWS_KEY_ID.finditer(content)),
    ]
    spans = [span for span in spans if MARKER not in content[span.start : span.end]]
    if honors_allow_comments and scanned_content != content:
        spans = [span for span in spans if not _has_allow_comment(content, span)]
    return merge_spans([*spans, *_find_repeats(content, spans)])


def _find_repeats(content: bytes, spans: list[Span]) -> Iterator[Span]:
    """Yield the other occurrences of the secrets, which may lack the context that a rule needs."""
    secrets = sorted(
        {content[start:end] for start, end in spans if end - start >= _MIN_REPEAT_LENGTH}
    )
    for secret in secrets[: _MAX_REPEAT_SEARCH_BYTES // (len(content) + 1)]:
        yield from find_occurrences(content, secret)


def _has_allow_comment(content: bytes, span: Span) -> bool:
    line_start = content.rfind(b"\n", 0, span.start) + 1
    line_end = content.find(b"\n", span.end)
    line = content[line_start : line_end if line_end >= 0 else None]
    return any(comment in line for comment in _ALLOW_COMMENTS)
