from types import SimpleNamespace

import pytest

from relook.workflows.findings.location import locate_quote
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import TrackedFinding, record_findings
from tests.workflows.findings.common import SOURCE_LINES, make_finding

CLAIM = frozendict(severity="minor", defect_class="bounds")
OTHER_WORDING = frozendict(consequence="Leaks a secret", failure="Any request")


def list_statuses_after_review(status, lines=SOURCE_LINES, **changes):
    """Raise a finding that has `status` again, in `lines` and with `changes` to its fields."""
    finding, location = locate_quote(make_finding(5, 5, "items[1]", **CLAIM), SOURCE_LINES)
    records = {"F1": TrackedFinding(id="F1", status=status, finding=finding, location=location)}
    run = SimpleNamespace(
        list_records=lambda _: list(records.values()),
        note=lambda record: records.update({record.id: record}),
    )
    located = locate_quote(make_finding(5, 5, "items[1]", **CLAIM | changes), lines)
    record_findings(run, [located], "review", 2, FindingStatus.UNVERIFIED)
    return [record.status for record in records.values()]


@pytest.mark.parametrize(
    ("status", "changes", "expected"),
    [
        ("dismissed", {}, ["dismissed"]),
        ("dismissed", {"severity": "blocker"}, ["unverified"]),
        ("dismissed", OTHER_WORDING, ["dismissed", "unverified"]),
        ("refuted", {"severity": "blocker"}, ["unverified"]),
        ("parked", OTHER_WORDING, ["parked"]),
        ("parked", OTHER_WORDING | {"severity": "blocker"}, ["parked", "unverified"]),
    ],
)
def test_record_findings_keeps_more_severe_or_different_claim(status, changes, expected):
    assert list_statuses_after_review(status, **changes) == expected


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([SOURCE_LINES[0], "    if items is None:", *SOURCE_LINES[2:]], "unverified"),
        ([*SOURCE_LINES, "def caller():", "    first([])"], "unverified"),
        (["def items():", "    pass", *SOURCE_LINES], "unverified"),
        (["import os", *SOURCE_LINES[:8], "    return 0"], "refuted"),
    ],
)
def test_refutation_lapses_only_when_related_code_changes(lines, expected):
    assert list_statuses_after_review("refuted", lines) == [expected]
