"""Lists the findings that reviewers need not raise again, in a run that edits the code."""

from typing import Any

from relook.engine.run import RunView
from relook.workflows.editing.commits import Checkpoint
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import TrackedFinding, list_findings
from relook.workflows.review.change_review import KnownFinding, list_known_findings


def list_current_known_findings(run: RunView[Any]) -> tuple[KnownFinding, ...]:
    """Return the known findings, except refuted ones whose file was edited after the verdict."""
    checkpoints = run.list_records(Checkpoint)
    stale_claims = {
        (tracked.finding.file, tracked.finding.consequence, FindingStatus.REFUTED.value)
        for tracked in list_findings(run, FindingStatus.REFUTED)
        if _was_edited_after_verdict(tracked, checkpoints)
    }
    return tuple(
        known
        for known in list_known_findings(run)
        if (known.file, known.consequence, known.status) not in stale_claims
    )


def _was_edited_after_verdict(tracked: TrackedFinding, checkpoints: list[Checkpoint]) -> bool:
    for checkpoint in reversed(checkpoints):
        if checkpoint.commit == tracked.verified_commit:
            return False
        if tracked.finding.file in checkpoint.files:
            return True
    return False
