import json

import pytest

from relook.workflows.reporting.model import Report, ReportedFinding
from relook.workflows.reporting.sarif import render_sarif
from tests.workflows.findings.common import make_finding


@pytest.mark.parametrize(("status", "level"), [("open", "error"), ("not introduced", "note")])
def test_sarif_level_is_note_when_defect_is_preexisting(status, level):
    finding = ReportedFinding(**dict(make_finding(5, 5, "items[1]")), id="F1", status=status)
    report = Report(summary=[], sections=[], findings=[finding])
    run_status = dict.fromkeys(("id", "mode", "status", "outcome"), "value")
    (result,) = json.loads(render_sarif(report, run_status))["runs"][0]["results"]
    assert result["level"] == level
