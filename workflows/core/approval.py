"""The question that `relook approve` and `relook reject` answer, and the record of the answer."""

from enum import StrEnum
from typing import Any, Self, override

from relook.engine.jobs import Question
from relook.engine.run import RunView
from relook.engine.values import Record, Value


class ApprovalDecision(Value):
    approved: bool
    reason: str = ""


class Approval(Question[ApprovalDecision], name="approval"):
    subject: str  # Everything that the user is asked to approve, as it must be shown.

    @classmethod
    def from_subject(cls, run_id: str, subject: str) -> Self:
        commands = f"`relook approve {run_id}` or `relook reject {run_id} --reason R`"
        return cls(subject=subject, text=f"{subject}\nAnswer with {commands}")


class ApprovalStatus(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    ASSUMED = "assumed"  # The run went ahead without asking.
    REJECTED = "rejected"


class ApprovalRecord(Record, name="approval-record"):
    """Something that needs or needed the user's approval. A record with its `id` supersedes it."""

    id: str
    subject: str
    status: ApprovalStatus = ApprovalStatus.PENDING
    reason: str = ""
    step: int | None = None  # The step of a plan that it is about, if any.

    @property
    @override
    def key(self) -> str:
        return self.id

    @property
    def is_approved(self) -> bool:
        return self.status == ApprovalStatus.APPROVED


def was_approved(run: RunView[Any]) -> bool:
    """Return whether the user approved a question of the current state. False if it asked none."""
    return any(decision.approved for decision in run.list_results(Approval))


def was_rejected(run: RunView[Any]) -> bool:
    """Return whether the user rejected a question of the current state."""
    return any(not decision.approved for decision in run.list_results(Approval))
