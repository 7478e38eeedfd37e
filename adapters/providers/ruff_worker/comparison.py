"""Matches the violations of a file with those of its version before a change."""

import re
from difflib import SequenceMatcher

from relook.adapters.providers.ruff_worker.source import SourceFile
from relook.adapters.providers.ruff_worker.violations import Violation, find_violations

_LINE_REFERENCE = re.compile(r"\bline \d+")


def list_preexisting_violations(
    source: SourceFile, violations: list[Violation], base_source: SourceFile
) -> list[Violation]:
    """Return those `violations` of `source` that `base_source` has on the same, unchanged line."""
    if not (base_violations := find_violations(base_source)):
        return []
    matcher = SequenceMatcher(None, base_source.stripped_lines, source.stripped_lines)
    base_line_numbers = {
        block.b + offset: block.a + offset
        for block in matcher.get_matching_blocks()
        for offset in range(1, block.size + 1)
    }
    base_keys = {(violation.line_start, _get_identity(violation)) for violation in base_violations}
    return [
        violation
        for violation in violations
        if (base_line_numbers.get(violation.line_start), _get_identity(violation)) in base_keys
    ]


def _get_identity(violation: Violation) -> tuple[str, ...]:
    """Return the rule and messages, without the line numbers that an edit above would shift."""
    return violation.code, *(_LINE_REFERENCE.sub("", message) for message in violation.messages)
