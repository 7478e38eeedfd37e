import pytest

from relook.workflows.findings.model import Finding
from relook.workflows.findings.repair import repair_finding
from tests.workflows.findings.common import make_finding

ITEM = frozendict(make_finding(5, 5, "items[1]").model_dump(mode="json"))


@pytest.mark.parametrize(
    ("value", "expected"),
    [("Critical", "blocker"), ("info", "nit"), ("bad", "major"), (3, "major")],
)
def test_repair_finding_maps_off_schema_severity(value, expected):
    assert repair_finding(Finding, dict(ITEM, severity=value)).severity == expected


def test_repair_finding_replaces_invalid_fields():
    item = dict(ITEM, line_end=None, reproduction="run it", direction=None)
    assert repair_finding(Finding, item) == Finding(**ITEM)


@pytest.mark.parametrize("item", ["text", {}, {"file": "a.py"}, dict(ITEM, file=None)])
def test_repair_finding_returns_none_without_file_or_claim(item):
    assert repair_finding(Finding, item) is None
