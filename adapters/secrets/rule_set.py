"""Applies the Betterleaks rule set, which succeeds that of gitleaks.

Validation is off, so no credential is ever sent to a service. The rules take seconds for each
megabyte of mixed text, so they get only the excerpts around random-looking words.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

lazy import pybetterleaks

from relook.adapters.secrets.spans import Span, find_occurrences
from relook.engine.errors import InfrastructureError

# A letter after a digit, or a capital that does not start a word as it does in camelCase.
_TRANSITION = rb"(?:\d(?=[A-Za-z])|[a-z](?=[A-Z](?![a-z]{2})))"
_RANDOM_WORD = re.compile(
    rb"(?<![\w+/=.~-])(?=[\w+/=.~-]{12})"
    rb"(?=[\w+/=.~-]*?(?:%s[\w+/=.~-]{0,16}?%s|[a-z0-9]{20}|[A-Z0-9]{20}))[\w+/=.~-]++"
    % (_TRANSITION, _TRANSITION)
)
_INTEGRITY_HASH = re.compile(rb"sha(?:1|256|384|512)[-=][\w+/=-]+")  # Lock files have thousands.
_MAX_SECRET_BYTES = 16 << 10  # A longer word is embedded data, such as an image.
_PREFIX_BYTES = 100  # A rule may need a name before the value.
_SUFFIX_BYTES = 40
_FRAGMENT_BYTES = 64 << 10  # A rule runs only on the fragments that contain one of its keywords.
_PRIVATE_KEY_RULE = "private-key"  # Its match can include the code between two headers.
_ENCODED_TOKEN = re.compile(rb"[\w+/=%-]{16,}")


def apply_rule_set(content: bytes) -> Iterator[Span]:
    """Yield the secrets in `content`. Raises `InfrastructureError` if the scanner fails."""
    spans_by_excerpt = defaultdict(list)
    for span in _find_excerpts(content):
        spans_by_excerpt[content[span.start : span.end]].append(span)
    for excerpts in _batch_excerpts(list(spans_by_excerpt)):
        for excerpt, secret in _scan_excerpts(excerpts):
            for span in spans_by_excerpt[excerpt]:
                yield from find_occurrences(content, secret, *span)


def _find_excerpts(content: bytes) -> Iterator[Span]:
    """Yield each random-looking word with its context."""
    previous = None
    for word in _RANDOM_WORD.finditer(content):
        if len(word[0]) > _MAX_SECRET_BYTES or _INTEGRITY_HASH.fullmatch(word[0]):
            continue
        start = max(0, word.start() - _PREFIX_BYTES)
        end = min(word.end() + _SUFFIX_BYTES, len(content))
        # The name is on the previous line if the value is the first word of its own.
        line_start = content.rfind(b"\n", start, word.start()) + 1
        if line_start and content[line_start : word.start()].strip(b" \t\"'"):
            start = line_start
        if (line_end := content.find(b"\n", word.end(), end)) >= 0:
            end = line_end
        if previous and start <= previous.end and end - previous.start < _FRAGMENT_BYTES:
            start = previous.start
        elif previous:
            yield previous
        previous = Span(start, end)
    if previous:
        yield previous


def _batch_excerpts(excerpts: list[bytes]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size_bytes = 0
    for excerpt in excerpts:
        batch.append(excerpt)
        size_bytes += len(excerpt)
        if size_bytes >= _FRAGMENT_BYTES:
            yield batch
            batch, size_bytes = [], 0
    if batch:
        yield batch


def _scan_excerpts(excerpts: list[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Yield each secret in `excerpts`, after the excerpt that has it."""
    text = b"\n".join(excerpts).decode(errors="replace")
    try:
        result = pybetterleaks.scan_text(text, validation=False, redact=False, raise_on_error=True)
    except pybetterleaks.PyBetterleaksError as error:
        raise InfrastructureError(
            f"the secret scanner failed ({error}); reinstall the pybetterleaks package",
            code="secret-scan-failed",
        ) from None
    excerpts_by_line = [excerpt for excerpt in excerpts for _ in range(excerpt.count(b"\n") + 1)]
    for finding in result.findings:
        if not finding.secret or finding.rule_id == _PRIVATE_KEY_RULE:
            continue
        is_encoded = any(tag.startswith("decoded:") for tag in finding.tags)
        first_line = finding.line or 0  # Counted from 0.
        last_line = finding.end_line or first_line
        for excerpt in set(excerpts_by_line[first_line : last_line + 1]):
            secret = finding.secret.encode()
            if is_encoded and secret not in excerpt:
                yield from ((excerpt, token) for token in _ENCODED_TOKEN.findall(excerpt))
            else:
                yield from ((excerpt, word) for word in secret.split() if word in excerpt)
