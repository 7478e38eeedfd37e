"""Asks the user to approve each destructive or outward-facing step before it is built."""

from collections.abc import Iterable
from typing import Any

from relook.engine.values import replace_fields
from relook.workflows.core.approval import Approval, ApprovalRecord, ApprovalStatus
from relook.workflows.core.text import format_one_line
from relook.workflows.modes.ultimate.config import UltimateRun
from relook.workflows.modes.ultimate.plan import PlanStep
from relook.workflows.modes.ultimate.plan_history import get_current_plan


def request_approval(run: UltimateRun, subject: str, step_number: int | None = None) -> None:
    """Save a pending approval of `subject`, unless the run already has one with that text.

    `step_number` is None for a step that is not in the plan.
    """
    subject = format_one_line(subject)
    if not run.record(ApprovalRecord, subject):
        run.note(ApprovalRecord(id=subject, subject=subject, step=step_number))


def has_pending_approvals(run: UltimateRun) -> bool:
    return bool(_list_pending_approvals(run))


def create_approval_jobs(run: UltimateRun) -> list[Approval]:
    pending_approvals = _list_pending_approvals(run)
    return [Approval.from_subject(run.id, approval.subject) for approval in pending_approvals]


def record_approvals(run: UltimateRun) -> None:
    decisions = run.list_results(Approval)
    for approval, decision in zip(_list_pending_approvals(run), decisions, strict=True):
        status = ApprovalStatus.APPROVED if decision.approved else ApprovalStatus.REJECTED
        run.note(replace_fields(approval, status=status, reason=decision.reason))


def _list_pending_approvals(run: UltimateRun) -> list[ApprovalRecord]:
    approvals = run.list_records(ApprovalRecord)
    return [approval for approval in approvals if approval.status == ApprovalStatus.PENDING]


def get_unapproved_step_numbers(approvals: Iterable[ApprovalRecord]) -> set[int]:
    return {approval.step for approval in approvals if approval.step and not approval.is_approved}


def list_permitted_steps(run: UltimateRun) -> list[PlanStep]:
    """Return the plan's steps that are approved or need no approval."""
    unapproved_numbers = get_unapproved_step_numbers(run.list_records(ApprovalRecord))
    numbered_steps = get_current_plan(run).numbered_steps
    return [step for number, step in numbered_steps if number not in unapproved_numbers]


def find_rejected_plan(run: UltimateRun) -> str | None:
    """Return the reason to stop if no step may be built, or else None."""
    return None if list_permitted_steps(run) else "no step was approved"


def format_approval(approval: ApprovalRecord) -> dict[str, Any]:
    """Return `approval` as an item of a task's `consents`."""
    is_pending = approval.status == ApprovalStatus.PENDING
    return {
        "subject": approval.subject,
        "step": approval.step,
        "approved": None if is_pending else approval.is_approved,
        "reason": approval.reason,
    }
