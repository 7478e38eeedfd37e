"""The `verify` state, which turns each verdict into the status of its finding."""

from collections import defaultdict
from collections.abc import Sequence

from relook.engine.jobs import AnyJob
from relook.engine.values import replace_fields
from relook.workflows.editing.commits import get_head_checkpoint
from relook.workflows.findings.matching import is_same_repair
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import TrackedFinding, list_findings
from relook.workflows.findings.verdicts import Verdict, VerdictStatus
from relook.workflows.modes.fix.config import REVIEWER, FixRun
from relook.workflows.modes.fix.proving import find_head_failure
from relook.workflows.review.verdict_reuse import reuse_verdicts
from relook.workflows.review.verifier import create_verify_jobs, iterate_verdicts


def create_verification_jobs(run: FixRun) -> Sequence[AnyJob]:
    """Verify the unverified findings, and the parked ones that a later fix may have resolved."""
    head_commit = get_head_checkpoint(run).commit
    stale_findings = [
        tracked
        for tracked in list_findings(run, FindingStatus.PARKED)
        if tracked.verdict and tracked.verified_commit != head_commit
    ]
    unverified_findings = list_findings(run, FindingStatus.UNVERIFIED)
    findings = [*unverified_findings, *stale_findings]
    jobs = create_verify_jobs(REVIEWER, head_commit, findings, base=run.plan.target.base)
    return reuse_verdicts(run, jobs)


def record_verdicts(run: FixRun) -> None:
    """Update each finding that has a verdict. A finding without one keeps its status."""
    inherited_ids = {tracked.id for tracked in run.plan.inherited}
    for tracked, verdict, commit in iterate_verdicts(run):
        if verdict.status == VerdictStatus.REFUTED and find_head_failure(run, tracked.id):
            # The reproducer outweighs the verifier's reading.
            if tracked.status != FindingStatus.PARKED:
                reason = "a verifier refuted it, but its reproducer fails"
                run.note(tracked.update_status(FindingStatus.PARKED, reason))
            continue
        # A run must remove a defect that it was given or has tried to fix, however old it is.
        needs_fix = tracked.commits or tracked.id in inherited_ids
        is_confirmed = verdict.status == VerdictStatus.PREEXISTING and needs_fix
        status = VerdictStatus.CONFIRMED if is_confirmed else verdict.status
        run.note(_apply_verdict(tracked, replace_fields(verdict, status=status), commit))
    _mark_duplicates(run)


def _apply_verdict(tracked: TrackedFinding, verdict: Verdict, commit: str) -> TrackedFinding:
    """Return `tracked` with the status that follows from `verdict`, which is about `commit`."""
    is_refuted = verdict.status == VerdictStatus.REFUTED
    if is_refuted and tracked.commits:
        # The fix has worked. The finding keeps the verdict that established it.
        return tracked.update_status(FindingStatus.FIXED, "a verifier found it gone")

    verified = replace_fields(tracked, verdict=verdict, verified_commit=commit)
    if is_refuted:
        was_established = tracked.verdict and tracked.verdict.status.is_established
        status = FindingStatus.RESOLVED if was_established else FindingStatus.REFUTED
        return verified.update_status(status)
    if verdict.status.is_exempt:
        return verified.update_status(verdict.status.finding_status)
    if tracked.status == FindingStatus.PARKED:
        return verified.update_status(FindingStatus.PARKED, _append_note(tracked.reason, verdict))
    if verdict.status.is_established:
        return verified.update_status(FindingStatus.OPEN, tracked.reason)
    reason = _append_note("the verifier could neither confirm nor refute it", verdict)
    return verified.update_status(FindingStatus.PARKED, reason)


def _append_note(reason: str, verdict: Verdict) -> str:
    """Return `reason` followed by the note of `verdict`, unless `reason` already contains it."""
    return reason if verdict.note in reason else f"{reason}; {verdict.note}"


def _mark_duplicates(run: FixRun) -> None:
    """Of the open findings that need the same repair, leave only the most severe one open."""
    distinct_by_file: dict[str, list[TrackedFinding]] = defaultdict(list)
    for tracked in list_findings(run, FindingStatus.OPEN):
        distinct_findings = distinct_by_file[tracked.finding.file]
        for original in distinct_findings:
            if is_same_repair(original.finding, tracked.finding):
                run.note(tracked.update_status(FindingStatus.DUPLICATE, f"of {original.id}"))
                break
        else:
            distinct_findings.append(tracked)
