"""A bug that the usability test reports, and its id and status across tests."""

from collections.abc import Iterable, Sequence

from pydantic import Field

from relook.engine.values import dump_fields
from relook.workflows.core.replies import ReplyModel
from relook.workflows.core.text import normalize_whitespace
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import TrackedItem

USABILITY_ORIGIN = "usability test"


class Bug(ReplyModel):
    name: str = Field(description="A few words; the same as before if it is an earlier bug")
    steps: str = Field(description="How to reproduce it")
    expected: str
    actual: str

    @property
    def normalized_name(self) -> str:
        """Identifies the same bug in different tests."""
        return normalize_whitespace(self.name).casefold()


class TrackedBug(TrackedItem, name="loop.bug"):
    """Its `status` is `OPEN` if the latest test reported it, and otherwise `FIXED`."""

    bug: Bug  # As it was last reported.

    def to_report_item(self) -> dict[str, str]:
        return dump_fields(self, "id", "status", "reason") | self.bug.model_dump()


def track_bugs(
    earlier_bugs: Sequence[TrackedBug], reported_bugs: Iterable[Bug]
) -> list[TrackedBug]:
    """Return every bug, with the ids B1, B2 and so on, after a test that gave `reported_bugs`."""
    unmatched_bugs = list(reported_bugs)
    tracked_bugs = []
    for tracked in earlier_bugs:
        name = tracked.bug.normalized_name
        if match := next((bug for bug in unmatched_bugs if bug.normalized_name == name), None):
            unmatched_bugs.remove(match)
            tracked_bugs.append(tracked.update_status(FindingStatus.OPEN, bug=match))
        else:
            reason = "a later usability test did not report it"
            tracked_bugs.append(tracked.update_status(FindingStatus.FIXED, reason))
    new_bugs = [
        TrackedBug(id=f"B{number}", status=FindingStatus.OPEN, origin=USABILITY_ORIGIN, bug=bug)
        for number, bug in enumerate(unmatched_bugs, len(earlier_bugs) + 1)
    ]
    return tracked_bugs + new_bugs
