"""Asks the user to approve a contract, a worker's choices or new rules, and records the answer."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, override

from pydantic import Field

from relook.workflows.core.approval import (
    Approval,
    ApprovalRecord,
    ApprovalStatus,
    was_approved,
    was_rejected,
)
from relook.workflows.core.replies import CaseInsensitive, ReplyModel
from relook.workflows.modes.loop.config import LoopRun


class Choice(ReplyModel):
    """A worker's answer to a question that the task leaves open."""

    kind: Annotated[Literal["product", "architecture", "high-risk", "routine"], CaseInsensitive]
    question: str = Field(description="What the task leaves open")
    choice: str = Field(description="What you chose, and why")

    @property
    def needs_approval(self) -> bool:
        return self.kind != "routine"

    @override
    def __str__(self) -> str:
        return f"{self.question} {self.choice}"

    def format_with_kind(self) -> str:
        return f"{self.kind} decision: {self}"


def create_approval_jobs(run: LoopRun, heading: str, lines: Sequence[str]) -> list[Approval]:
    """Return the question about `lines`, or no job if there are none or the run is autonomous."""
    if not lines or run.plan.autonomous:
        return []
    return [Approval.from_subject(run.id, "\n  ".join([heading, *lines]))]


def record_answer(run: LoopRun, subject: str, choices: Iterable[Choice] = ()) -> None:
    """Save the outcome of the current state's `create_approval_jobs`, for later workers to see.

    A rejection is saved under `subject`, with the user's reason. Otherwise each of `choices` is
    saved as approved, or as assumed if the user was not asked about it.
    """
    if was_rejected(run):
        (decision,) = run.list_results(Approval)
        _save_approval(run, subject, ApprovalStatus.REJECTED, decision.reason)
        return
    for choice in choices:
        if choice.needs_approval and was_approved(run):
            _save_approval(run, str(choice), ApprovalStatus.APPROVED)
        elif not _is_approved(run, choice):
            _save_approval(run, str(choice), ApprovalStatus.ASSUMED)


def list_unapproved_choices(run: LoopRun, choices: Iterable[Choice]) -> list[Choice]:
    """Return those of `choices` that need the user's approval and do not have it yet."""
    return [choice for choice in choices if choice.needs_approval and not _is_approved(run, choice)]


def list_approvals(run: LoopRun) -> tuple[ApprovalRecord, ...]:
    return tuple(run.list_records(ApprovalRecord))


def dump_approvals(approvals: Iterable[ApprovalRecord]) -> list[dict[str, str]]:
    """Return `approvals` as the `decisions` of a task or of the JSON report."""
    return [
        {"subject": approval.subject, "standing": approval.status, "reason": approval.reason}
        for approval in approvals
    ]


def describe_approval(approval: ApprovalRecord) -> str:
    reason = f" ({approval.reason})" if approval.reason else ""
    return f"{approval.status}: {approval.subject}{reason}"


def _save_approval(run: LoopRun, subject: str, status: ApprovalStatus, reason: str = "") -> None:
    # The reason is part of the id, so that a second rejection does not supersede the first.
    approval_id = f"{subject}\n{reason}"
    run.note(ApprovalRecord(id=approval_id, subject=subject, status=status, reason=reason))


def _is_approved(run: LoopRun, choice: Choice) -> bool:
    approvals = list_approvals(run)
    return any(approval.is_approved and approval.subject == str(choice) for approval in approvals)
