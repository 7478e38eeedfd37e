"""The jobs, records and conditions of the states that build, review and tweak the code."""

from typing import Any

from relook.engine.values import dump_fields, replace_fields
from relook.workflows.core.approval import ApprovalRecord
from relook.workflows.editing.checks import list_check_commands
from relook.workflows.editing.commits import get_head_checkpoint
from relook.workflows.findings.status import FindingStatus
from relook.workflows.modes.ultimate.approvals import list_permitted_steps
from relook.workflows.modes.ultimate.audit_history import has_audit_left
from relook.workflows.modes.ultimate.claims import Claim
from relook.workflows.modes.ultimate.comments import (
    DEFECT,
    REARCHITECTURE,
    TrackedComment,
    list_open_comments,
    list_unapplied_comments,
    set_disposition,
)
from relook.workflows.modes.ultimate.config import AUTHOR, REVIEWER, UltimateRun
from relook.workflows.modes.ultimate.edit_passes import (
    EditPass,
    get_step_progress,
    has_code_changes,
    has_pending_steps,
    record_edit_pass,
)
from relook.workflows.modes.ultimate.evidence import EvidenceRecord, list_failed_evidence
from relook.workflows.modes.ultimate.implementation_jobs import ApplyTweaks, ImplementPlan
from relook.workflows.modes.ultimate.implementation_review_job import ReviewImplementation
from relook.workflows.modes.ultimate.plan_history import build_plan_context
from relook.workflows.modes.ultimate.review_outcomes import ReviewOutcome


def create_implement_jobs(run: UltimateRun) -> list[ImplementPlan]:
    job = ImplementPlan(
        **_build_edit_job_fields(run),
        findings=tuple(list_unapplied_comments(run)),
        is_begun=has_code_changes(run),
        may_pause=has_audit_left(run),
        was_paused=has_pending_steps(run),
    )
    return [job]


def record_implementation(run: UltimateRun) -> None:
    for result in run.list_results(ImplementPlan):
        record_edit_pass(run, result, "implementation")


def find_empty_build(run: UltimateRun) -> str | None:
    """Return the reason to stop if nothing has been built, or else None."""
    if not has_code_changes(run):
        reason = "the author changed nothing"
    elif all(progress.is_unbuilt for progress in get_step_progress(run)):
        reason = "no step of the plan was done"
    else:
        return None
    return f"{reason}: {run.list_records(EditPass)[-1].summary}"


def create_review_jobs(run: UltimateRun) -> list[ReviewImplementation]:
    return [] if run.plan.reviewer_error else [_create_review_job(run, REVIEWER)]


def create_self_review_jobs(run: UltimateRun) -> list[ReviewImplementation]:
    return [_create_review_job(run, AUTHOR)]


def _create_review_job(run: UltimateRun, role_name: str) -> ReviewImplementation:
    checkpoint = get_head_checkpoint(run)
    pass_summaries = (
        dump_fields(edit_pass, "summary", "steps", "warnings")
        for edit_pass in run.list_records(EditPass)
    )
    return ReviewImplementation(
        role_name=role_name,
        commit=checkpoint.commit,
        plan=build_plan_context(run),
        account=tuple(pass_summaries),
        evidence=tuple(evidence.to_task_item() for evidence in run.list_records(EvidenceRecord)),
        results=checkpoint.checks,
    )


def needs_tweaks(run: UltimateRun) -> bool:
    failing_checks = get_head_checkpoint(run).failing_checks
    return bool(list_open_comments(run) or failing_checks or list_failed_evidence(run))


def create_tweak_jobs(run: UltimateRun) -> list[ApplyTweaks]:
    review_ids = {outcome.id for outcome in run.list_records(ReviewOutcome) if not outcome.is_audit}
    decided_comments = (
        comment
        for comment in run.list_records(TrackedComment)
        if comment.has_disposition and comment.origin in review_ids
    )
    job = ApplyTweaks(
        **_build_edit_job_fields(run),
        findings=tuple(list_open_comments(run)),
        settled=tuple(decided_comments),
        refuted=tuple(evidence.claim.subject for evidence in list_failed_evidence(run)),
    )
    return [job]


def record_tweaks(run: UltimateRun) -> None:
    for result in run.list_results(ApplyTweaks):
        record_edit_pass(run, result, "tweak")


def has_regression(run: UltimateRun) -> bool:
    return run.list_records(EditPass)[-1].has_regression


def needs_rebuild(run: UltimateRun) -> bool:
    return any(comment.kind == REARCHITECTURE for comment in list_unapplied_comments(run))


def record_remaining_comments(run: UltimateRun) -> None:
    """Give each comment that no pass has judged a disposition that keeps it in the report."""
    for comment in list_open_comments(run):
        status = FindingStatus.UNCONFIRMED if comment.kind == DEFECT else FindingStatus.DEFERRED
        set_disposition(run, comment.id, status, "no pass was left in which to judge it")


def _build_edit_job_fields(run: UltimateRun) -> dict[str, Any]:
    """Return the fields that `ImplementPlan` and `ApplyTweaks` have in common."""
    checkpoint = get_head_checkpoint(run)
    return {
        "role_name": AUTHOR,
        "commit": checkpoint.commit,
        "parent": checkpoint.commit,
        "checks": list_check_commands(run.plan),
        "plan": build_plan_context(run),
        "verification": _list_claims_to_verify(run),
        "consents": tuple(run.list_records(ApprovalRecord)),
        "failing": checkpoint.failing_checks,
    }


def _list_claims_to_verify(run: UltimateRun) -> tuple[Claim, ...]:
    """Return a claim for each permitted step's check, and the claims of earlier passes."""
    step_claims = [
        Claim(claim=step.result, command=step.check, grade="focused test passed")
        for step in list_permitted_steps(run)
    ]
    earlier_claims = [
        replace_fields(evidence.claim, failed=False)
        for evidence in run.list_records(EvidenceRecord)
    ]
    claims_by_subject = {claim.subject: claim for claim in (*step_claims, *earlier_claims)}
    return tuple(claims_by_subject.values())
