"""Turns what remains of a finding with irreparable JSON into a finding that counts."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from relook.adapters.providers.malformed_findings import MALFORMED_TEXT_KEY
from relook.workflows.findings.model import Finding

DEFAULT_CONSEQUENCE = "The reviewer reported a defect in malformed JSON, and did not repeat it"


def is_item_repeated(item: dict[str, Any], later_findings: Iterable[Finding]) -> bool:
    """Return whether one of `later_findings` matches every intact part of the item's location."""
    path, line = item.get("file"), item.get("line_start")
    return any(
        path in (None, finding.file)
        and (not isinstance(line, int) or finding.line_start <= line <= finding.line_end)
        for finding in later_findings
    )


def iter_completed_items(
    item: dict[str, Any], assigned_files: Sequence[str]
) -> Iterator[dict[str, Any]]:
    """Yield `item` as a finding at its own location, and then at the start of each file."""
    fields = {"consequence": DEFAULT_CONSEQUENCE} | item
    fields["failure"] = f"The reviewer's malformed finding: {fields.pop(MALFORMED_TEXT_KEY)}"
    yield fields
    for path in (item.get("file"), *assigned_files):
        yield fields | {"file": path, "line_start": 1, "line_end": 1, "quote": ""}
