"""The `triage` state, which selects the open findings that are fixed at once."""

from collections.abc import Iterator
from itertools import islice

from relook.workflows.findings.model import Finding
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import TrackedFinding, list_findings
from relook.workflows.modes.fix.config import FixRun
from relook.workflows.modes.fix.fix_queue import FixConflict, FixQueue, get_queue
from relook.workflows.modes.fix.reviewing import has_unreviewed_fixes
from relook.workflows.modes.fix.rounds import has_had_final_review, has_remaining_rounds


def record_batch(run: FixRun) -> None:
    """Set aside the findings below `min_severity`, and save the next batch of the others."""
    _record_residual_findings(run)
    if find_stop_reason(run):
        return
    max_size = int(min(run.plan.max_batch_size, run.get_remaining("fixes")))
    findings = islice(_iter_independent_findings(run), max(0, max_size))
    run.note(FixQueue(batch=tuple(tracked.id for tracked in findings)))


def get_batch_size(run: FixRun) -> int:
    return len(get_queue(run).batch)


def has_open_findings(run: FixRun) -> bool:
    return bool(list_findings(run, FindingStatus.OPEN))


def find_stop_reason(run: FixRun) -> str:
    """Return a reason if a fix has repeated a tree, or if no review could follow the next fix."""
    if reason := get_queue(run).stop_reason:
        return reason
    is_blocked = has_had_final_review(run) and has_open_findings(run)
    return "the rounds budget is spent" if is_blocked else ""


def can_start_batch(run: FixRun) -> bool:
    return has_open_findings(run) and not find_stop_reason(run) and run.get_remaining("fixes") >= 1


def needs_review(run: FixRun) -> bool:
    """Return whether the round's last batch is done, and a fix has had no review."""
    return not can_start_batch(run) and has_unreviewed_fixes(run)


def needs_final_review(run: FixRun) -> bool:
    return needs_review(run) and not has_remaining_rounds(run)


def _record_residual_findings(run: FixRun) -> None:
    if not (min_severity := run.plan.min_severity):
        return
    for tracked in list_findings(run, FindingStatus.OPEN, FindingStatus.PARKED):
        if tracked.finding.severity.rank > min_severity.rank:
            reason = f"it is below --min-severity {min_severity}"
            run.note(tracked.update_status(FindingStatus.RESIDUAL, reason))


def _iter_independent_findings(run: FixRun) -> Iterator[TrackedFinding]:
    """Yield the open findings, except each whose fix would probably conflict with an earlier one's.

    Otherwise fixes that all append to one test file would take a quadratic number of calls.
    """
    selected_findings: list[Finding] = []
    contended_paths: set[str] = set()
    for tracked in list_findings(run, FindingStatus.OPEN):
        conflict = run.record(FixConflict, tracked.id)
        conflicting_paths = conflict.paths if conflict else ()
        is_adjacent = any(_are_adjacent(tracked.finding, other) for other in selected_findings)
        if not is_adjacent and contended_paths.isdisjoint(conflicting_paths):
            selected_findings.append(tracked.finding)
            contended_paths.update(conflicting_paths)
            yield tracked


def _are_adjacent(first: Finding, second: Finding) -> bool:
    """Return whether no line separates the findings, in which case git cannot merge two edits."""
    gap = max(first.line_start, second.line_start) - min(first.line_end, second.line_end)
    return first.file == second.file and gap <= 1
