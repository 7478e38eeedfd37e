"""The fixes that are in progress: a batch of findings, and their drafts in finding order."""

from typing import override

from relook.engine.values import Record, Value, replace_fields
from relook.workflows.core.check_result import CheckResult
from relook.workflows.editing.editor import EditResult
from relook.workflows.editing.stacking import DraftCommit
from relook.workflows.modes.fix.config import FixRun


class Draft(Value):
    """A fixer's commit for one finding, which the checks have not accepted yet."""

    finding_id: str
    edit: EditResult
    commit: DraftCommit
    is_retry: bool  # It corrects a draft that regressed a check.
    needs_proof: bool = False  # Its finding has a valid reproducer, which has yet to run on it.


class FixQueue(Record, name="fix.queue"):
    batch: tuple[str, ...] = ()  # The ids of the findings that are drafted at once.
    drafts: tuple[Draft, ...] = ()
    # If not 0, a stack of this many of the first drafts is known to regress a check.
    suspect_count: int = 0
    regression_count: int = 0  # The number of the batch's fixes that a bisection has blamed.
    stop_reason: str = ""  # If set, no further batch starts.


class RegressedFix(Record, name="fix.regressed-fix"):
    """The top commit of the latest stack that regressed a check."""

    commit: str
    regressed_checks: tuple[CheckResult, ...]


class FixConflict(Record, name="fix.conflict"):
    """The files in which the latest draft for a finding conflicted with an earlier fix."""

    finding_id: str
    paths: tuple[str, ...]

    @property
    @override
    def key(self) -> str:
        return self.finding_id


def get_queue(run: FixRun) -> FixQueue:
    return run.record(FixQueue) or FixQueue()


def update_queue(run: FixRun, **changes: object) -> None:
    run.note(replace_fields(get_queue(run), **changes))


def has_drafts(run: FixRun) -> bool:
    return bool(get_queue(run).drafts)
