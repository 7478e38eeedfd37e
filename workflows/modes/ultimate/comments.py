"""Review comments, and the disposition that the author gives each.

Tasks and reports call every comment a finding. Only a defect has a `Finding` with a location.
"""

from collections.abc import Iterable
from typing import Any, Literal

from pydantic import Field

from relook.engine.values import Text, Value
from relook.workflows.core.replies import ReplyModel
from relook.workflows.findings.location import NO_LOCATION, QuoteLocation
from relook.workflows.findings.model import Finding
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import TrackedItem
from relook.workflows.modes.ultimate.config import UltimateRun
from relook.workflows.modes.ultimate.plan_history import is_plan_locked

ACCEPTED_STATUSES = (FindingStatus.ACCEPTED, FindingStatus.ACCEPTED_WITH_VARIATION)

# The kinds of comment that a rule depends on.
COINCIDENTAL_FIX = "coincidental-fix"
DEFECT = "defect"
FATAL_FLAW = "fatal-flaw"
HEDGE = "hedge"  # A reservation that the author has about its own work.
REARCHITECTURE = "re-architecture"


class ReviewComment(Value):
    """An objection to the plan or the code, from a review or from the author."""

    kind: str
    text: str
    file: str | None = None
    line: int | None = None
    finding: Finding | None = None  # Set for a defect, as is `location`.
    location: QuoteLocation = NO_LOCATION
    is_outside_request: bool = False


class TrackedComment(ReviewComment, TrackedItem, name="ultimate.comment"):
    """A comment with an id. Its `status` is `OPEN` at first, and then its disposition."""

    is_from_reviewer: bool = False
    is_applied: bool = False

    @property
    def has_disposition(self) -> bool:
        return self.status != FindingStatus.OPEN

    @property
    def is_accepted(self) -> bool:
        return self.status in ACCEPTED_STATUSES

    @property
    def needs_applying(self) -> bool:
        return self.is_accepted and not self.is_applied

    def to_task_item(self, *, include_finding: bool = True) -> dict[str, Any]:
        """Return the comment with the keys that tasks and the report's `dispositions` have."""
        item = {
            "id": self.id,
            "kind": self.kind,
            "text": self.text,
            "file": self.file,
            "line": self.line,
            "finding": self.finding.model_dump() if self.finding else None,
            **self.location.to_task_fields(),
            "is_beyond_request": self.is_outside_request,
            "source": self.origin,
            "is_reviewers": self.is_from_reviewer,
            "disposition": self.status.value if self.has_disposition else None,
            "reason": self.reason,
            "is_applied": self.is_applied,
        }
        if not include_finding:
            del item["finding"]
        return item


class Disposition(ReplyModel):
    """The author's decision about a comment."""

    disposition: Literal[
        "accepted", "accepted-with-variation", "rejected", "deferred", "unconfirmed"
    ]
    reason: Text = Field(description="The flaw in your own words, or the finding's exact mistake")

    @property
    def status(self) -> FindingStatus:
        return FindingStatus(self.disposition)

    @property
    def is_accepted(self) -> bool:
        return self.status in ACCEPTED_STATUSES


class CommentDisposition(Disposition):
    finding: str = Field(description="Its id")


def list_open_comments(run: UltimateRun) -> list[TrackedComment]:
    """Return the comments that have no disposition yet."""
    return [comment for comment in run.list_records(TrackedComment) if not comment.has_disposition]


def list_unapplied_comments(run: UltimateRun) -> list[TrackedComment]:
    """Return the comments that the author has accepted but not applied."""
    return [comment for comment in run.list_records(TrackedComment) if comment.needs_applying]


def record_comments(
    run: UltimateRun,
    comments: Iterable[ReviewComment],
    origin: str,
    *,
    is_from_reviewer: bool = False,
) -> list[TrackedComment]:
    """Save `comments` as open, with the ids F1, F2 and so on, and return the records."""
    first_number = len(run.list_records(TrackedComment)) + 1
    tracked_comments = [
        TrackedComment(
            **dict(comment),
            id=f"F{number}",
            status=FindingStatus.OPEN,
            origin=origin,
            is_from_reviewer=is_from_reviewer,
        )
        for number, comment in enumerate(comments, first_number)
    ]
    run.note(*tracked_comments)
    return tracked_comments


def set_disposition(run: UltimateRun, comment_id: str, status: FindingStatus, reason: str) -> None:
    """Give the open comment with `comment_id` its only disposition."""
    comment = run.noted(TrackedComment, comment_id)
    assert not comment.has_disposition, f"{comment_id} already has a disposition"
    if comment.kind == DEFECT and status == FindingStatus.REJECTED:
        status = FindingStatus.UNCONFIRMED  # The author alone cannot close a defect in its code.
    # Until the plan is locked, the reply that accepts a comment also has the revision for it.
    is_applied = status in ACCEPTED_STATUSES and not is_plan_locked(run)
    run.note(comment.update_status(status, reason, is_applied=is_applied))


def record_dispositions(run: UltimateRun, dispositions: Iterable[CommentDisposition]) -> None:
    for disposition in dispositions:
        set_disposition(run, disposition.finding, disposition.status, disposition.reason)
