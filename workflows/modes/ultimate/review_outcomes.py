"""Records the outcome of each audit and review, whether or not it returned a result."""

from typing import Literal

from relook.engine.failures import Failure, Kind
from relook.engine.values import replace_fields
from relook.workflows.editing.commits import get_head_checkpoint
from relook.workflows.findings.status import FindingStatus
from relook.workflows.modes.ultimate.claims import get_lowest_grade
from relook.workflows.modes.ultimate.comments import record_comments, set_disposition
from relook.workflows.modes.ultimate.config import REVIEWER, UltimateRun
from relook.workflows.modes.ultimate.evidence import EvidenceRecord
from relook.workflows.modes.ultimate.implementation_review_job import (
    PREEXISTING_DEFECT,
    ReviewImplementation,
)
from relook.workflows.modes.ultimate.plan_audit_job import AuditPlan
from relook.workflows.modes.ultimate.plan_history import PlanVersion
from relook.workflows.modes.ultimate.records import IdentifiedRecord
from relook.workflows.modes.ultimate.reviewer_job import ABSENCE_FAILURES, ReviewerResult
from relook.workflows.review.coverage import Coverage
from relook.workflows.review.skipping import UNREADABLE_PREFIX, is_source_file

CallStatus = Literal["returned", "absent", "timeout", "error"]


class ReviewOutcome(IdentifiedRecord, name="ultimate.review-outcome"):
    """Its `id`, such as `plan-review.r1`, also names its file in the run directory."""

    role_name: str
    is_audit: bool
    status: CallStatus
    failure_detail: str = ""
    result: ReviewerResult | None = None  # None if the job failed.
    plan_version_number: int  # The version that the worker was given.

    @property
    def is_from_reviewer(self) -> bool:
        return self.role_name == REVIEWER


def classify_call(failure_kind: str | None) -> CallStatus:
    """Return the status of a provider call, whose `failure_kind` is None if it succeeded."""
    if not failure_kind:
        return "returned"
    if failure_kind in ABSENCE_FAILURES:
        return "absent"
    return "timeout" if failure_kind in (Kind.TIMEOUT, Kind.STALL) else "error"


def record_audit(run: UltimateRun) -> None:
    _record_outcome(run, AuditPlan, f"plan-review.r{run.get_spent('audits')}")


def record_review(run: UltimateRun) -> None:
    _record_outcome(run, ReviewImplementation, "impl-review")
    for result in run.list_results(ReviewImplementation):
        coverage = Coverage(
            commit=get_head_checkpoint(run).commit,
            files=result.assigned_files,
            skipped=result.skipped_files,
            unreviewed_files=result.unreviewed_files,
        )
        run.note(coverage)


def has_no_review_result(run: UltimateRun) -> bool:
    """Return whether the latest audit or review failed."""
    return run.list_records(ReviewOutcome)[-1].result is None


def find_implementation_review(run: UltimateRun) -> ReviewerResult | None:
    """Return the result of the implementation review by either role, or None if there is none."""
    for outcome in run.list_records(ReviewOutcome):
        if outcome.result and not outcome.is_audit:
            return outcome.result
    return None


def list_review_gaps(run: UltimateRun) -> list[str]:
    """Return a reason for each source file that went unreviewed, or one if every review failed."""
    if not (review := find_implementation_review(run)):
        was_attempted = any(not outcome.is_audit for outcome in run.list_records(ReviewOutcome))
        return ["the implementation is unreviewed: both reviews failed"] if was_attempted else []
    return [
        f"{path} went unreviewed: {reason}"
        for path, reason in review.unreviewed_files.items()
        if reason.startswith(UNREADABLE_PREFIX) or is_source_file(path)
    ]


def _record_outcome(
    run: UltimateRun, job_type: type[AuditPlan | ReviewImplementation], review_name: str
) -> None:
    if jobs := run.jobs(job_type):
        role_name, result = jobs[0].role_name, run.result(jobs[0])
    else:  # The reviewer has been absent since the run started.
        role_name, result = REVIEWER, Failure(Kind.MISSING_PROGRAM, run.plan.reviewer_error or "")
    failure = result if isinstance(result, Failure) else None
    outcome = ReviewOutcome(
        id=review_name if role_name == REVIEWER else f"self-audit.{review_name}",
        role_name=role_name,
        is_audit=job_type is AuditPlan,
        status=classify_call(failure.kind if failure else None),
        failure_detail=failure.detail if failure else "",
        result=result if isinstance(result, ReviewerResult) else None,
        plan_version_number=len(run.list_records(PlanVersion)),
    )
    run.note(outcome)
    if outcome.result:
        _record_result(run, outcome, outcome.result)


def _record_result(run: UltimateRun, outcome: ReviewOutcome, result: ReviewerResult) -> None:
    """Track the comments of `result`, and lower the grades that it disputes."""
    comments = record_comments(
        run, result.comments, outcome.id, is_from_reviewer=outcome.is_from_reviewer
    )
    for comment in comments:
        if comment.is_outside_request:
            set_disposition(run, comment.id, FindingStatus.DEFERRED, "it is outside the request")
        elif comment.kind == PREEXISTING_DEFECT:
            set_disposition(run, comment.id, FindingStatus.NOT_INTRODUCED, "the base has it too")
    for regrade in result.regrades:
        if evidence := run.record(EvidenceRecord, regrade.claim):
            max_grade = get_lowest_grade(evidence.max_grade, regrade.grade)
            run.note(replace_fields(evidence, max_grade=max_grade))
