"""Completes a finding that does not match its schema, so that its claim is not lost."""

from typing import Any

from pydantic import ValidationError

from relook.workflows.findings.model import Finding, Severity

# An unknown severity must not let a serious defect pass as a minor one.
FALLBACK_SEVERITY = Severity.MAJOR


def repair_finding[FindingT: Finding](finding_type: type[FindingT], item: Any) -> FindingT | None:
    """Return the JSON `item` as a finding, with a default for each invalid or missing field.

    Returns None if `item` names no file or describes no defect.
    """
    try:
        return finding_type.model_validate(item)
    except ValidationError as error:
        if not isinstance(item, dict):
            return None
        invalid_keys = {key for details in error.errors() for key in details["loc"][:1]}
    fields = {key: value for key, value in item.items() if key not in invalid_keys}
    if not (description := fields.get("consequence") or fields.get("failure")):
        return None
    line_number = fields.get("line_start", fields.get("line_end", 0))  # 0 leaves it to the quote.
    defaults = {
        "line_start": line_number,
        "line_end": line_number,
        "quote": "",
        "severity": FALLBACK_SEVERITY,
        "consequence": description,
        "failure": description,
    }
    try:
        return finding_type.model_validate(defaults | fields)
    except ValidationError:
        return None
