"""A candidate: one reader's finding, with its origin and its verdict."""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field

from relook.workflows.findings.model import Finding, Severity
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import TrackedFinding
from relook.workflows.findings.verdicts import Verdict, VerdictStatus, make_unanswered_verdict

FIX_SIZES = ("1 line", "small", "medium", "large")
FixSize = Annotated[
    Literal["1 line", "small", "medium", "large"] | None,
    # It only sorts the report's index, so an invalid value is not worth a retry.
    BeforeValidator(lambda size: size if size in FIX_SIZES else None),
]
CandidateKind = Literal["defect", "coverage"]  # A defect in the code, or a gap in its tests.

# The names that replies and reports use for a verdict on a gap.
GAP_STATUS_NAMES = frozendict(
    {
        VerdictStatus.CONFIRMED: "gap_confirmed",
        VerdictStatus.REFUTED: "gap_refuted",
        VerdictStatus.UNRESOLVED: "unresolved",
    }
)
_STATUS_BY_VERDICT = frozendict(
    {
        VerdictStatus.REPRODUCED: FindingStatus.ESTABLISHED,
        VerdictStatus.CONFIRMED: FindingStatus.ESTABLISHED,
        VerdictStatus.UNRESOLVED: FindingStatus.UNRESOLVED,
        VerdictStatus.REFUTED: FindingStatus.REFUTED,
    }
)
_PENDING_VERDICT = make_unanswered_verdict("its verification has not finished")


class PanelFinding(Finding):
    fix_size: FixSize = Field(None, description="How large the repair is")


class Candidate(TrackedFinding):
    """A finding with the id `<origin>#<number>`, where `origin` is the unit of its reader.

    No worker is told its id or its origin.
    """

    finding: PanelFinding
    kind: CandidateKind
    partition_id: str
    slot: str
    lens: str | None
    number: int  # Its position in the reader's reply, from 1.

    # `PanelResults` derives these from the results of the jobs, so they are not stored.
    verdict: Verdict = Field(default=_PENDING_VERDICT, exclude=True)
    verifier_slot: str | None = Field(default=None, exclude=True)
    report_id: str = Field(default="", exclude=True)
    is_preexisting: bool = Field(default=False, exclude=True)

    @property
    def sort_key(self) -> tuple[str, int, int, str, int]:
        finding = self.finding
        return finding.file, finding.line_start, finding.line_end, self.origin, self.number

    @property
    def severity(self) -> Severity:
        """The verifier's revision of the severity, or else the reader's."""
        return (self.verdict.revision or self.finding).severity

    @property
    def verdict_name(self) -> str:
        """The status of the verdict, as reports spell it."""
        status = self.verdict.status
        return GAP_STATUS_NAMES[status] if self.kind == "coverage" else status.value

    def apply_verdict(self, verdict: Verdict, **changes: object) -> Self:
        """Return a copy with `verdict`, the status that it implies, and other field `changes`."""
        unresolved_reason = (verdict.unresolved_reason or "").replace("_", " ")
        reasons = (unresolved_reason, ", ".join(verdict.needs_files), verdict.note)
        status, reason = _STATUS_BY_VERDICT[verdict.status], "; ".join(filter(None, reasons))
        return self.update_status(status, reason, verdict=verdict, **changes)


def assign_task_ids(candidates: Iterable[Candidate]) -> dict[str, TrackedFinding]:
    """Return `candidates` by sequential ids, which reveal nothing about their readers."""
    return {f"c{number}": candidate for number, candidate in enumerate(candidates, 1)}
