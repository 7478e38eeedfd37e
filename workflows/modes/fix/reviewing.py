"""The `review` state, and the conditions on how much of the change has been reviewed."""

from relook.engine.failures import Failure
from relook.engine.jobs import AnyJob
from relook.workflows.core.text import format_count
from relook.workflows.editing.commits import Checkpoint, get_head_checkpoint
from relook.workflows.editing.known_findings import list_current_known_findings
from relook.workflows.findings.dismissals import apply_earlier_dismissals
from relook.workflows.findings.location import LocatedFinding
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import TrackedFinding, list_findings, record_findings
from relook.workflows.modes.fix.audits import AuditJob, create_outstanding_audit_jobs
from relook.workflows.modes.fix.config import REVIEWER, FixRun
from relook.workflows.modes.fix.fixing import list_last_round_fixes
from relook.workflows.modes.fix.rounds import FinalReview, get_round_number
from relook.workflows.modes.fix.triage import escalate_to_user
from relook.workflows.review.attribution import record_preexisting_findings
from relook.workflows.review.change_review import ReviewContext, ReviewPartition
from relook.workflows.review.coverage import Coverage, compute_coverage, describe_unreviewed_files
from relook.workflows.review.scheduling import ScheduleReviews
from relook.workflows.review.skipping import UNREADABLE_PREFIX


def create_review_jobs(run: FixRun) -> list[AnyJob]:
    """Review the whole change in the first round, and later only what the fixes affect."""
    checkpoint = get_head_checkpoint(run)
    coverage = run.noted(Coverage)
    is_first_round = get_round_number(run) == 1
    # A fix may edit another file than the defect's, which a reviewer must still read again.
    defect_paths = [tracked.finding.file for tracked in list_last_round_fixes(run)]
    schedule_job = ScheduleReviews(
        role_name=REVIEWER,
        base=run.plan.target.base,
        commit=checkpoint.commit,
        review_context=ReviewContext(
            known_findings=list_current_known_findings(run),
            failing_checks=checkpoint.failing_checks,
        ),
        last_reviewed_commit=None if is_first_round else coverage.commit,
        forced_paths=(*coverage.unreviewed_files, *defect_paths),
    )
    return [schedule_job, *create_outstanding_audit_jobs(run).values()]


def record_reviews(run: FixRun) -> None:
    """Save the round's coverage and findings, and flag the fixes that it could not review."""
    coverage = compute_coverage(run)
    assert coverage
    run.note(coverage)
    _record_new_findings(run)
    apply_earlier_dismissals(run)
    _escalate_edits_of_skipped_files(run, coverage)
    _request_verification_of_fixes_outside_scope(run, coverage)


def record_final_review(run: FixRun) -> None:
    record_reviews(run)
    run.note(FinalReview(round_count=run.get_spent("rounds")))


def list_partition_findings(run: FixRun) -> list[LocatedFinding]:
    """Return the findings of the current state's completed partition reviews."""
    return [located for result in run.list_results(ReviewPartition) for located in result.findings]


def has_unreviewed_fixes(run: FixRun) -> bool:
    return run.noted(Coverage).commit != get_head_checkpoint(run).commit


def has_retryable_gap(run: FixRun) -> bool:
    """Return whether a retry can complete the review, which it cannot for an unreadable file."""
    reasons = run.noted(Coverage).unreviewed_files.values()
    return not any(reason.startswith(UNREADABLE_PREFIX) for reason in reasons)


def find_coverage_gap(run: FixRun) -> str | None:
    """Return a reason if a file is unreviewed, a finding is unverified, or an audit has failed."""
    if reason := describe_unreviewed_files(run.noted(Coverage).unreviewed_files):
        return reason
    if unverified_findings := list_findings(run, FindingStatus.UNVERIFIED):
        return f"{format_count(len(unverified_findings), 'finding')} went unverified"
    for audit, failure in run.list_failures(AuditJob, all_states=True):
        if audit.origin in create_outstanding_audit_jobs(run):
            return f"the {audit.label} failed: {failure}"
    return None


def _record_new_findings(run: FixRun) -> None:
    round_number = get_round_number(run)
    preexisting = [*result.preexisting_findings for result in run.list_results(ReviewPartition)]
    unfixed_findings = record_preexisting_findings(run, preexisting, round_number)
    partition_findings = [*list_partition_findings(run), *unfixed_findings]
    record_findings(run, partition_findings, "review", round_number, FindingStatus.UNVERIFIED)
    for audit in run.jobs(AuditJob):
        if not isinstance(result := run.result(audit), Failure):
            record_findings(run, result, audit.origin, round_number, FindingStatus.REFERRED)


def _escalate_edits_of_skipped_files(run: FixRun, coverage: Coverage) -> None:
    for tracked in run.list_records(TrackedFinding):
        if tracked.commits:
            latest_fix = run.noted(Checkpoint, tracked.commits[-1])
            suspect_changes = {
                path: f"changes a file that no review reads ({coverage.skipped[path]})"
                for path in latest_fix.files
                if path in coverage.skipped
            }
            escalate_to_user(run, tracked, suspect_changes)


def _request_verification_of_fixes_outside_scope(run: FixRun, coverage: Coverage) -> None:
    """Mark a fixed finding as unverified if no reviewer has read its file to see the fix work."""
    for tracked in list_last_round_fixes(run):
        if tracked.finding.file not in coverage.files:
            run.note(tracked.update_status(FindingStatus.UNVERIFIED, tracked.reason))
