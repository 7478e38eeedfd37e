"""Computes the reasons for a verdict other than SHIP. No model's own verdict decides it."""

from collections.abc import Iterator

from relook.engine.jobs import AnyJob
from relook.workflows.core.approval import ApprovalRecord
from relook.workflows.editing.checks import list_check_commands
from relook.workflows.editing.commits import get_head_checkpoint
from relook.workflows.findings.status import FindingStatus
from relook.workflows.modes.ultimate.audit_history import (
    find_contested_decisions,
    has_unaudited_plan,
    is_last_audit_rejection,
    list_audit_results,
    list_unaudited_deviations,
)
from relook.workflows.modes.ultimate.claims import PROVEN_GRADES
from relook.workflows.modes.ultimate.comments import (
    COINCIDENTAL_FIX,
    DEFECT,
    FATAL_FLAW,
    REARCHITECTURE,
    TrackedComment,
    list_unapplied_comments,
)
from relook.workflows.modes.ultimate.config import UltimateRun
from relook.workflows.modes.ultimate.edit_passes import EditPass, list_unbuilt_steps
from relook.workflows.modes.ultimate.evidence import EvidenceRecord, list_failed_evidence
from relook.workflows.modes.ultimate.implementation_jobs import ApplyTweaks, ImplementPlan
from relook.workflows.modes.ultimate.original_graders import list_original_grader_failures
from relook.workflows.modes.ultimate.planning_jobs import (
    AdjudicateAudit,
    FrameRequest,
    RunSelfAssessment,
    WritePlan,
)
from relook.workflows.modes.ultimate.review_outcomes import (
    ReviewOutcome,
    find_implementation_review,
    list_review_gaps,
)

AUTHOR_JOB_TYPES: tuple[type[AnyJob], ...] = (
    FrameRequest,
    WritePlan,
    AdjudicateAudit,
    RunSelfAssessment,
    ImplementPlan,
    ApplyTweaks,
)
SERIOUS_KINDS = (DEFECT, FATAL_FLAW, REARCHITECTURE, COINCIDENTAL_FIX)


def find_author_failure(run: UltimateRun) -> str | None:
    """Return the reason for BLOCKED if the author's job in the current state failed."""
    assert run.state
    for job_type in AUTHOR_JOB_TYPES:
        for _, failure in run.list_failures(job_type):
            return f"the author could not finish the {run.state.name} phase: {failure}"
    return None


def list_required_fixes(run: UltimateRun) -> list[str]:
    """Return the reasons for FIX-FIRST."""
    failing_checks = get_head_checkpoint(run).failing_checks
    flaky_commands = {result.command for result in failing_checks if result.status == "flaky"}
    failing_commands = [result.command for result in failing_checks]
    failing_commands += [evidence.claim.subject for evidence in list_failed_evidence(run)]
    reasons = [
        f"`{command}` {'is flaky' if command in flaky_commands else 'fails'}"
        for command in dict.fromkeys(failing_commands)
    ]
    reasons += list_original_grader_failures(run)
    for comment in list_unapplied_comments(run):
        if comment.kind in SERIOUS_KINDS:
            reasons.append(f"{comment.id} is confirmed and remains: {comment.text}")
    return reasons + list_review_gaps(run)


def list_caveats(run: UltimateRun) -> list[str]:
    """Return the reasons that limit the verdict to SHIP-WITH-NOTES: the report's `notes`."""
    caveats = [
        *_find_review_caveats(run),
        *_find_plan_caveats(run),
        *_find_comment_caveats(run),
        *_find_implementation_caveats(run),
        *_find_evidence_caveats(run),
    ]
    return list(dict.fromkeys(caveats))


def _find_review_caveats(run: UltimateRun) -> Iterator[str]:
    for outcome in run.list_records(ReviewOutcome):
        if not outcome.result:
            yield f"degraded: {outcome.id} returned no result ({outcome.status})"
            continue
        if outcome.result.repository_access == "blocked":
            yield f"degraded: {outcome.id} was text-only"
        for error in outcome.result.validation_errors:
            yield f"degraded: {outcome.id} is incomplete: {error}"
    if not (review := find_implementation_review(run)):
        yield "not run: the implementation review"
    elif not review.assigned_files:
        yield "degraded: the review skipped every changed file"


def _find_plan_caveats(run: UltimateRun) -> Iterator[str]:
    if not list_audit_results(run):
        yield "unaudited: the plan"
    elif has_unaudited_plan(run):
        yield "unaudited: the plan changed materially after its last audit"
    for deviation in list_unaudited_deviations(run):
        yield f"unaudited: the large deviation {deviation.id}"
    if contested_decisions := find_contested_decisions(run):
        yield f"contested: {', '.join(contested_decisions)}"
    elif is_last_audit_rejection(run):
        yield "contested: the last audit's verdict was REJECT"


def _find_comment_caveats(run: UltimateRun) -> Iterator[str]:
    comments = run.list_records(TrackedComment)
    for status in (FindingStatus.DEFERRED, FindingStatus.UNCONFIRMED):
        if comment_ids := [comment.id for comment in comments if comment.status == status]:
            yield f"{status}: {', '.join(comment_ids)}"
    minor_ids = [
        comment.id for comment in list_unapplied_comments(run) if comment.kind not in SERIOUS_KINDS
    ]
    if minor_ids:
        yield f"accepted but not applied: {', '.join(minor_ids)}"


def _find_implementation_caveats(run: UltimateRun) -> Iterator[str]:
    for progress in list_unbuilt_steps(run):
        yield f"step {progress.step} was {progress.status}"
    for approval in run.list_records(ApprovalRecord):
        if not approval.is_approved and approval.step is None:
            yield f"not approved: {approval.subject}"
    for edit_pass in run.list_records(EditPass):
        yield from edit_pass.warnings
        if edit_pass.is_rebuild and edit_pass.commit:
            yield "rebuilt after the review, and not reviewed again"


def _find_evidence_caveats(run: UltimateRun) -> Iterator[str]:
    executed_commands = {result.command for result in get_head_checkpoint(run).checks}
    if not executed_commands:
        yield "no check was executed"
    for command in list_check_commands(run.plan):
        if command not in executed_commands:
            yield f"not run: `{command}`"
    for evidence in run.list_records(EvidenceRecord):
        if evidence.grade not in PROVEN_GRADES and not evidence.has_failed:
            yield f"{evidence.grade}: {evidence.id}"
