"""Renders a report as SARIF 2.1.0, for code scanning."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from relook.workflows.core.text import escape_control_characters, split_code_lines
from relook.workflows.findings.fingerprints import FINGERPRINT_VERSION
from relook.workflows.findings.model import Severity
from relook.workflows.findings.status import FindingStatus
from relook.workflows.reporting.markdown import escape_text, format_title
from relook.workflows.reporting.model import Report, ReportedFinding

SCHEMA_URI = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
FINGERPRINT_KEY = f"relook/v{FINGERPRINT_VERSION}"
DISMISSED_RESULTS_KEY = "dismissedResults"
LEVELS_BY_SEVERITY = frozendict(
    {
        Severity.BLOCKER: "error",
        Severity.MAJOR: "error",
        Severity.MINOR: "warning",
        Severity.NIT: "note",
    }
)
# Code scanning identifies an alert by its rule, so no rule can depend on a model's wording.
RULE_ID = "defect"
_RULE_DESCRIPTION = "A reviewer reported that this code fails, and no verifier has refuted it."
_RULE_HELP = (
    "The message names the failure and its evidence. Fix it, or run"
    " `relook dismiss FINDING --reason REASON --share` if it is intended."
)

type JsonObject = dict[str, Any]


def render_sarif(report: Report, status: Mapping[str, Any]) -> str:
    """Return a SARIF log with a result for each open finding."""
    open_findings = [finding for finding in report.findings if finding.is_open]
    results = list(map(_build_result, open_findings))
    for result, line_hash in zip(results, _compute_line_hashes(open_findings), strict=True):
        result["partialFingerprints"]["primaryLocationLineHash"] = line_hash
    # Code scanning ignores suppressions, and would show these as open alerts. Baselines need them.
    dismissed_results = [
        _build_result(finding)
        for finding in report.findings
        if finding.status == FindingStatus.DISMISSED
    ]
    rule = {
        "id": RULE_ID,
        "shortDescription": {"text": "Defect"},
        "fullDescription": {"text": _RULE_DESCRIPTION},
        "help": {"text": _RULE_HELP},
    }
    properties = {key: status[key] for key in ("id", "mode", "status", "outcome")}
    # A fixed finding is no result, since code scanning would show it as an open alert.
    fix_keys = {"id", "file", "fingerprint", "commits", "proof", "proof_gap", "reproducer"}
    fixed_findings = [finding for finding in report.findings if finding.proof]
    if fixed_findings:
        properties["fixes"] = [
            finding.model_dump(mode="json", include=fix_keys) for finding in fixed_findings
        ]
    invocation = {
        # Code scanning takes no result from an unsuccessful analysis, so an unread file is not one.
        "executionSuccessful": status["outcome"] is not None,
        "toolExecutionNotifications": list(_build_notifications(report, status)),
    }
    run = {
        "tool": {"driver": {"name": "relook", "version": version("relook"), "rules": [rule]}},
        "invocations": [invocation],
        "results": results,
        "properties": properties | {DISMISSED_RESULTS_KEY: dismissed_results},
    }
    return json.dumps({"$schema": SCHEMA_URI, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _compute_line_hashes(findings: Iterable[ReportedFinding]) -> Iterator[str]:
    """Yield the only fingerprint that code scanning uses. It covers the code, and no wording."""
    counts = Counter[str]()
    for finding in findings:
        code = json.dumps([finding.file, split_code_lines(finding.quote)])
        digest = hashlib.sha256(code.encode()).hexdigest()[:16]
        counts[digest] += 1
        yield f"{digest}:{counts[digest]}"


def _build_result(finding: ReportedFinding) -> JsonObject:
    removed_code = [f"Deleted code: {finding.quote}"] if finding.removed_from else []
    result: JsonObject = {
        "ruleId": RULE_ID,
        "level": _get_level(finding),
        "message": _build_message(finding.consequence, *finding.list_facts(), *removed_code),
        "locations": [_build_location(finding.file, region=_build_region(finding))],
        "partialFingerprints": {FINGERPRINT_KEY: finding.fingerprint},
        "properties": finding.model_dump(
            mode="json", include={"id", "severity", "status", "defect_class"}
        ),
    }
    if removed := finding.removed_from:
        # A region describes the file under %SRCROOT%, which does not contain the deleted code.
        quote_text = escape_control_characters(finding.quote)
        result["properties"] |= {"removed_from": removed.model_dump(), "removed_quote": quote_text}
    if finding.baseline:
        result["baselineState"] = "new" if finding.baseline == "new" else "unchanged"
    if finding.status == FindingStatus.DISMISSED:
        justification = escape_control_characters(finding.reason)
        result["suppressions"] = [{"kind": "external", "justification": justification}]
    return result


def _get_level(finding: ReportedFinding) -> str:
    """A pre-existing defect blocks nothing, so it must not fail code scanning."""
    is_preexisting = finding.status == FindingStatus.NOT_INTRODUCED
    return "note" if is_preexisting else LEVELS_BY_SEVERITY[finding.severity]


def _build_region(finding: ReportedFinding) -> JsonObject:
    """Return the finding's lines, with its quote as the snippet unless that code was deleted."""
    start_line = max(finding.line_start, 1)
    region: JsonObject = {"startLine": start_line, "endLine": max(finding.line_end, start_line)}
    if not finding.removed_from:
        region["snippet"] = {"text": escape_control_characters(finding.quote)}
    return region


def _build_notifications(report: Report, status: Mapping[str, Any]) -> Iterator[JsonObject]:
    """Yield one notification if the run is unfinished, and one for each file without a review."""
    if status["outcome"] is None:
        yield {"level": "error", "message": _build_message(format_title(status))}
    file_groups = [("error", "Not read", report.unread), ("note", "Skipped", report.skipped)]
    for level, prefix, reasons_by_path in file_groups:
        for path, reason in sorted(reasons_by_path.items()):
            message = _build_message(f"{prefix}: {path}: {reason}")
            yield {"level": level, "message": message, "locations": [_build_location(path)]}


def _build_location(path: str, **extra_fields: JsonObject) -> JsonObject:
    artifact = {"uri": quote(path, errors="replace"), "uriBaseId": "%SRCROOT%"}
    return {"physicalLocation": {"artifactLocation": artifact, **extra_fields}}


def _build_message(*paragraphs: str) -> JsonObject:
    """Return a message in which Markdown and braces are escaped.

    Even SARIF's plain text has links and `{0}` placeholders, and some viewers parse it as Markdown.
    """
    text = "\n\n".join(map(escape_text, paragraphs))
    return {"text": text.replace("{", "{{").replace("}", "}}")}
