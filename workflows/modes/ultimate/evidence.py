"""Keeps one graded record for each subject of the author's claims, across edit passes."""

from collections.abc import Sequence

from relook.workflows.core.check_result import CheckResult
from relook.workflows.modes.ultimate.claims import (
    HIGHEST_GRADE,
    PROVEN_GRADES,
    ClaimObservation,
    CommandOutcome,
    Grade,
    get_lowest_grade,
)
from relook.workflows.modes.ultimate.config import UltimateRun
from relook.workflows.modes.ultimate.records import IdentifiedRecord

_MAX_GRADE_BY_OUTCOME: frozendict[CommandOutcome, Grade] = frozendict(
    {
        "passed": HIGHEST_GRADE,
        "read-only": "static checks passed",
        "failed": "not run",  # No grade means a failure, so only the basis reports it.
        "unknown": "assumption",
        "unobserved": "not run",
    }
)


class EvidenceRecord(ClaimObservation, IdentifiedRecord, name="ultimate.evidence"):
    max_grade: Grade = HIGHEST_GRADE  # A review can lower it, and nothing raises it again.

    @property
    def grade(self) -> Grade:
        """The claimed grade, limited by the observed outcome and by `max_grade`."""
        if self.claim.grade not in PROVEN_GRADES:
            return self.claim.grade
        observed_grade = _MAX_GRADE_BY_OUTCOME[self.outcome]
        return get_lowest_grade(self.claim.grade, self.max_grade, observed_grade)

    @property
    def has_passed(self) -> bool:
        return self.outcome in ("passed", "read-only")

    @property
    def has_failed(self) -> bool:
        return self.outcome == "failed"

    def to_task_item(self) -> dict[str, str | None]:
        """Return the record as an item of `evidence`, in a task and in the JSON report."""
        was_regraded = self.grade == self.max_grade != self.claim.grade
        return {
            "id": self.id,
            "claim": self.claim.claim,
            "command": self.claim.command,
            "claimed": self.claim.grade,
            "grade": self.grade,
            "basis": self.basis + ("; lowered by the review" if was_regraded else ""),
        }


def record_evidence(
    run: UltimateRun,
    observations: Sequence[ClaimObservation],
    check_results: Sequence[CheckResult],
    *,
    has_code_changed: bool,
) -> None:
    """Save the `observations` of one edit pass.

    `check_results` are relook's own runs on the current code, and take precedence. If
    `has_code_changed`, a success that an earlier pass observed does not count.
    """
    records_by_subject = {
        evidence.claim.subject: evidence for evidence in run.list_records(EvidenceRecord)
    }
    results_by_command = {result.command: result for result in check_results}
    for observation in observations:
        claim, outcome, basis = observation.claim, observation.outcome, observation.basis
        previous = records_by_subject.get(claim.subject)
        if result := results_by_command.get(claim.subject):
            outcome = "passed" if result.passed else "failed"
            basis = f"relook ran it: {result.status}"
        elif previous and observation.is_blocked_by_environment:
            if previous.has_failed:
                outcome, basis = "failed", "it failed, and no later run was observed to pass"
            elif previous.has_passed and has_code_changed:
                outcome, basis = "failed", "it passed before the last edit, and fails after it"
        elif previous and outcome == "unobserved":
            if not has_code_changed:
                continue
            if previous.has_failed:
                outcome, basis = "failed", "it failed, and no later run was observed to pass"
        evidence = EvidenceRecord(
            id=previous.id if previous else f"C{len(records_by_subject) + 1}",
            claim=claim,
            outcome=outcome,
            basis=basis,
            is_blocked_by_environment=observation.is_blocked_by_environment
            and outcome == "unknown",
            max_grade=previous.max_grade if previous else HIGHEST_GRADE,
        )
        records_by_subject[claim.subject] = evidence
        run.note(evidence)


def list_failed_evidence(run: UltimateRun) -> list[EvidenceRecord]:
    return [evidence for evidence in run.list_records(EvidenceRecord) if evidence.has_failed]
