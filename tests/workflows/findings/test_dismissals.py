import pytest

from relook.workflows.core.run_config import DismissedClaim
from relook.workflows.findings.dismissals import find_dismissal_reason
from relook.workflows.reporting.baseline import Baseline, read_baseline
from relook.workflows.reporting.model import Report, ReportedFinding
from relook.workflows.reporting.sarif import render_sarif
from tests.workflows.findings.common import make_finding

DESCRIPTION = "The first item is skipped. A list of one element raises IndexError"
REWORDED = "Raises an IndexError for a one-element list, because the first item is skipped"
PARTLY_SHARED = "Crashes with an IndexError for single-element lists"
DIFFERENT = "The caller receives a mutable alias of the items"


@pytest.mark.parametrize(
    ("dismissed_severity", "severity", "text", "is_covered"),
    [
        ("major", "major", REWORDED, True),
        ("major", "nit", DESCRIPTION, True),
        ("major", "blocker", DESCRIPTION, False),
        ("major", "major", DIFFERENT, False),
        ("major", "major", PARTLY_SHARED, False),
        (None, "major", REWORDED, True),
        (None, "blocker", DIFFERENT, False),
    ],
)
def test_dismissal_covers_only_same_claim(dismissed_severity, severity, text, is_covered):
    claim = DismissedClaim(reason="Intended", severity=dismissed_severity, description=DESCRIPTION)
    finding = make_finding(5, 5, "items[1]", severity=severity, consequence=text, failure=text)
    reason = find_dismissal_reason([claim], finding.severity, finding)
    assert reason == ("Intended" if is_covered else None)


def test_dismissal_does_not_cover_other_claim_with_same_subject():
    description = "A user request for a missing file crashes the server"
    claim = DismissedClaim(reason="Intended", severity="major", description=description)
    text = "A user request with ../ discloses any file on the server"
    finding = make_finding(2, 2, "return open(path).read()", consequence=text, failure=text)
    assert find_dismissal_reason([claim], finding.severity, finding) is None


def test_baseline_carries_dismissals(tmp_path):
    fields = {"id": "D1", "status": "dismissed", "reason": "Intended", "fingerprint": "ab"}
    finding = ReportedFinding(**dict(make_finding(5, 5, "items[1]")), **fields)
    report = Report(summary=[], sections=[], findings=[finding])
    status = dict.fromkeys(("id", "mode", "status", "outcome"), "value")
    claim = DismissedClaim(reason="Intended", severity="major", description="Wrong It is off")
    for content in (report.model_dump_json(), render_sarif(report, status)):
        (path := tmp_path / "baseline").write_text(content)
        assert read_baseline(path) == Baseline({}, {"ab": (claim,)}, {})
