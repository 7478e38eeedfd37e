"""The part of a JSON report that is posted.

The report may come from a job that ran untrusted code, so nothing in it is trusted.
"""

from collections.abc import Callable
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from relook.engine.errors import InvalidRequestError
from relook.engine.values import replace_fields
from relook.workflows.findings.model import Finding, Severity
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.verdicts import VerdictStatus
from relook.workflows.reporting.comments.posting_data import PostingData, Suggestion

MAX_FINDING_COUNT = 10_000
MAX_TEXT_LENGTH = 1000
MAX_QUOTE_LENGTH = 4000

Count = Annotated[int, Field(ge=0, lt=1 << 63)]

# The defect may be in the reviewed commit. A run's own fix is not part of that commit.
_PRESENT_STATUSES = frozenset(
    {
        FindingStatus.UNVERIFIED,
        FindingStatus.OPEN,
        FindingStatus.ESTABLISHED,
        FindingStatus.UNRESOLVED,
        FindingStatus.PARKED,
        FindingStatus.REFERRED,
        FindingStatus.RESIDUAL,
        FindingStatus.ACCEPTED,
        FindingStatus.ACCEPTED_WITH_VARIATION,
        FindingStatus.DEFERRED,
        FindingStatus.UNCONFIRMED,
        FindingStatus.FIXED,
        FindingStatus.REPAIRED,
        FindingStatus.RESOLVED,
        FindingStatus.DUPLICATE,
    }
)
_PROSE_FIELDS = (
    "file",
    "consequence",
    "failure",
    "direction",
    "defect_class",
    "reason",
    "rationale",
    "evidence_command",
)


class _RemovedLines(BaseModel):
    file: str
    line_start: Count
    line_end: Count


class PostedFinding(Finding):
    model_config = ConfigDict(extra="ignore")

    line_start: Count
    line_end: Count
    fingerprint: Annotated[str, Field(pattern=r"^[\w.:-]{1,128}$")]
    id: str = ""
    status: str = ""
    reason: str = ""
    verdict: str | None = None
    evidence: str | None = None
    evidence_command: str | None = None
    rationale: str = ""
    removed_from: _RemovedLines | None = None
    # These are taken from the report's `posting` key.
    source_providers: list[str] = []
    dismissal_severity: Severity | None = None
    suggestion: Suggestion | None = None

    @property
    def is_present(self) -> bool:
        return self.status in _PRESENT_STATUSES

    @property
    def is_confirmed(self) -> bool:
        is_established = self.verdict in (VerdictStatus.REPRODUCED, VerdictStatus.CONFIRMED)
        is_disputed = self.status in (FindingStatus.UNRESOLVED, FindingStatus.UNCONFIRMED)
        return self.status == FindingStatus.ESTABLISHED or (is_established and not is_disputed)


class PostedSpend(BaseModel):
    calls: Count
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cost_usd: float | None = Field(default=None, ge=0, lt=1e9)
    calls_without_cost: Count = 0


class PostedReport(BaseModel):
    mode: str = Field(pattern=r"^[\w-]{1,40}$")
    outcome: str | None = Field(max_length=100)  # None if the run has not finished.
    target: str
    head: str | None = None  # The run's own last commit, if it made any.
    fail_on: str | None = None
    spend: PostedSpend
    findings: list[PostedFinding] = Field(max_length=MAX_FINDING_COUNT)
    reviewed: set[str]
    unread: dict[str, str]
    skipped: dict[str, str] = {}
    posting: PostingData

    @classmethod
    def from_json(cls, content: str | bytes, name: str, redact_text: Callable[[str], str]) -> Self:
        """Parse `content`, and pass each text through `redact_text` before it is truncated.

        Raises `InvalidRequestError`, which calls the content `name` and never quotes it.
        """
        try:
            report = cls.model_validate_json(content)
        except ValidationError as error:
            key = next(iter(error.errors()[0]["loc"]), None)
            problem = f"its key {key!r} is missing or invalid" if key else "it is no JSON object"
            raise InvalidRequestError(
                f"{name} cannot be posted: {problem}; create it with `relook report --format json`",
                code="invalid-report",
            ) from None
        findings = [_prepare_finding(item, report.posting, redact_text) for item in report.findings]
        return replace_fields(
            report,
            findings=sorted(findings, key=lambda finding: finding.severity.rank),
            outcome=report.outcome and redact_text(report.outcome),
            unread={redact_text(path): redact_text(text) for path, text in report.unread.items()},
        )

    def is_shown(self, finding: PostedFinding) -> bool:
        """Return whether `finding` needs a comment or a line in the summary."""
        is_trivial = finding.severity == Severity.NIT and self.fail_on != Severity.NIT
        return finding.is_present and finding.status != FindingStatus.DUPLICATE and not is_trivial


def _prepare_finding(
    finding: PostedFinding, data: PostingData, redact_text: Callable[[str], str]
) -> PostedFinding:
    texts = {
        name: redact_text(getattr(finding, name) or "")[:MAX_TEXT_LENGTH] for name in _PROSE_FIELDS
    }
    suggestion = data.suggestions.get(finding.id)
    if suggestion:
        code = "\n".join([*suggestion.original, *suggestion.replacement])
        if len(code) > MAX_QUOTE_LENGTH or redact_text(code) != code:
            suggestion = None
    return replace_fields(
        finding,
        **texts,
        quote=redact_text(finding.quote)[:MAX_QUOTE_LENGTH],
        source_providers=data.source_providers.get(finding.id, []),
        dismissal_severity=data.dismissal_severities.get(finding.id),
        suggestion=suggestion,
    )
