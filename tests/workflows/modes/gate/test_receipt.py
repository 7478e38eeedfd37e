"""The receipt's format, tested with a receipt that the first release wrote."""

import json

import pytest

from relook.engine.values import replace_fields
from relook.workflows.findings.model import Finding
from relook.workflows.modes.gate.receipt import Receipt, ReceiptFinding
from tests.stored.archive import STORED_DIRECTORY, read_expected


class ExtendedFinding(Finding):
    added_field: str = "default"


class ReceiptFindingWithExtendedBase(ReceiptFinding, ExtendedFinding):
    pass


class ExtendedReceiptFinding(ReceiptFinding):
    added_field: str = "default"


class ExtendedReceipt(Receipt):
    added_field: str = "default"


class ReceiptWithExtendedReceiptFinding(Receipt):
    findings: tuple[ExtendedReceiptFinding, ...]
    not_introduced: tuple[ExtendedReceiptFinding, ...]


class ReceiptWithExtendedFinding(Receipt):
    findings: tuple[ReceiptFindingWithExtendedBase, ...]
    not_introduced: tuple[ReceiptFindingWithExtendedBase, ...]


@pytest.fixture(scope="module")
def released_document():
    archive = STORED_DIRECTORY / "0001" / "gate-waiting-amended.tar.xz"
    return read_expected(archive)["report"]["receipt"]


@pytest.mark.parametrize(
    "receipt_type",
    [ExtendedReceipt, ReceiptWithExtendedReceiptFinding, ReceiptWithExtendedFinding],
)
def test_digest_is_unchanged_when_defaulted_field_is_added(released_document, receipt_type):
    receipt = receipt_type.model_validate(released_document)
    assert "added_field" in receipt.model_dump_json()
    assert receipt.compute_digest() == released_document["digest"]
    assert json.dumps(receipt.to_document()) == json.dumps(released_document)


def test_digest_changes_when_finding_is_edited(released_document):
    receipt = Receipt.model_validate(released_document)
    first_finding, *other_findings = receipt.findings
    findings = (replace_fields(first_finding, fixable=False), *other_findings)
    assert replace_fields(receipt, findings=findings).compute_digest() != receipt.digest


def test_receipt_finding_survives_conversion_to_tracked_finding(released_document):
    receipt = Receipt.model_validate(released_document)
    tracked = [*receipt.list_introduced_findings(), *receipt.list_preexisting_findings()]
    assert [item.status for item in tracked] == ["open", "open", "not introduced"]
    expected = [*receipt.findings, *receipt.not_introduced]
    assert list(map(ReceiptFinding.from_tracked, tracked)) == expected
