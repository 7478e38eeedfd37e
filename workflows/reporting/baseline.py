"""Reads the open and dismissed findings of an earlier report, as a baseline for a new run."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import AliasPath, BaseModel, Field, ValidationError

from relook.engine.errors import InvalidRequestError
from relook.workflows.core.input_files import validate_file_size
from relook.workflows.core.run_config import DismissedClaim, DismissedClaims
from relook.workflows.findings.model import Severity
from relook.workflows.findings.status import CLOSED_STATUSES, FindingStatus
from relook.workflows.reporting.model import ReportedFinding
from relook.workflows.reporting.sarif import DISMISSED_RESULTS_KEY, FINGERPRINT_KEY

# The report of a large repository exceeds the limit for the files that users write.
MAX_BASELINE_BYTES = 256 << 20


class _JsonFinding(BaseModel):
    fingerprint: str
    severity: Severity
    status: str
    reason: str = ""
    consequence: str = ""
    failure: str = ""

    @property
    def description(self) -> str:
        return f"{self.consequence} {self.failure}"


class _SarifResult(BaseModel):
    fingerprint: str = Field(validation_alias=AliasPath("partialFingerprints", FINGERPRINT_KEY))
    severity: Severity = Field(validation_alias=AliasPath("properties", "severity"))
    status: str = Field(validation_alias=AliasPath("properties", "status"))
    reason: str = Field("", validation_alias=AliasPath("suppressions", 0, "justification"))
    message: str = Field("", validation_alias=AliasPath("message", "text"))

    @property
    def failure(self) -> str:
        """The paragraph of the message that describes the failure."""
        facts = self.message.split("\n\n")[1:]
        matches = (re.fullmatch(r"Failure\W+(.*)", fact, re.DOTALL) for fact in facts)
        return " ".join(match[1] for match in matches if match)

    @property
    def description(self) -> str:
        consequence = self.message.partition("\n\n")[0]
        return f"{consequence} {self.failure}"


class _BaselineFile(BaseModel):
    """A JSON report has `findings`, and a SARIF report has `results`."""

    findings: list[_JsonFinding] | None = None
    results: list[_SarifResult] | None = Field(
        default=None, validation_alias=AliasPath("runs", 0, "results")
    )
    dismissed_results: list[_SarifResult] = Field(
        default=[], validation_alias=AliasPath("runs", 0, "properties", DISMISSED_RESULTS_KEY)
    )


class Baseline(NamedTuple):
    """The findings of an earlier report, by fingerprint."""

    open_severities: dict[str, Severity]
    dismissed: DismissedClaims
    open_failures: dict[str, str]  # Distinguishes two defects that have one fingerprint.

    @classmethod
    def from_findings(
        cls, findings: Iterable[_JsonFinding | _SarifResult | ReportedFinding]
    ) -> Self:
        baseline = cls({}, {}, {})
        for finding in findings:
            if finding.status == FindingStatus.DISMISSED:
                claim = DismissedClaim(
                    reason=finding.reason or "dismissed in the baseline",
                    severity=finding.severity.value,
                    description=finding.description.strip() or None,
                )
                baseline.dismissed[finding.fingerprint] = (claim,)
            elif finding.status not in CLOSED_STATUSES:
                baseline.open_severities[finding.fingerprint] = finding.severity
                baseline.open_failures[finding.fingerprint] = finding.failure
        return baseline


def read_baseline(path: Path) -> Baseline:
    """Return the findings of the JSON or SARIF report at `path`.

    Raises `InvalidRequestError` if the file is unreadable, too large, or not a report.
    """
    try:
        validate_file_size(path.stat().st_size, str(path), MAX_BASELINE_BYTES)
        baseline = _BaselineFile.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        message = f"cannot read {path}: {error.strerror}"
        raise InvalidRequestError(message, code="file-unreadable") from error
    except ValidationError, UnicodeDecodeError:
        baseline = _BaselineFile()
    findings = baseline.results if baseline.findings is None else baseline.findings
    if findings is None:
        raise InvalidRequestError(
            f"{path} is not a JSON or SARIF report; create one with `relook report --format json`",
            code="invalid-baseline",
        )
    return Baseline.from_findings([*findings, *baseline.dismissed_results])
