"""The conditions that decide whether a review passes."""

from relook.workflows.core.text import format_count
from relook.workflows.findings.model import Severity
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import TrackedFinding, list_findings
from relook.workflows.modes.review.config import ReviewRun
from relook.workflows.review.coverage import Coverage, describe_unreviewed_files
from relook.workflows.review.relevance import ACTIONABLE_STATUSES, get_severity
from relook.workflows.review.skipping import UNREADABLE_PREFIX


def is_blocking(run: ReviewRun, tracked: TrackedFinding) -> bool:
    """Return whether `tracked` prevents a pass."""
    is_severe = get_severity(tracked).rank <= run.plan.fail_on.rank
    return is_severe and tracked.status in ACTIONABLE_STATUSES


def needs_attention(run: ReviewRun, tracked: TrackedFinding) -> bool:
    """Return whether `tracked` is shown to the user. A nit is not, unless it blocks."""
    is_trivial = get_severity(tracked) == Severity.NIT and run.plan.fail_on != Severity.NIT
    return tracked.status in ACTIONABLE_STATUSES and not is_trivial


def has_empty_scope(run: ReviewRun) -> bool:
    return not run.noted(Coverage).files


def find_coverage_gap(run: ReviewRun) -> str | None:
    """Return a reason if a file is unreviewed, or a finding that would block has no verdict."""
    if reason := describe_unreviewed_files(run.noted(Coverage).unreviewed_files):
        return reason
    if count := _count_blocking(run, FindingStatus.UNVERIFIED):
        return f"{format_count(count, 'finding')} went unverified"
    return None


def find_blocking_findings(run: ReviewRun) -> str | None:
    """Return a reason if a finding at or above `fail_on` is confirmed or unresolved."""
    if count := _count_blocking(run, *ACTIONABLE_STATUSES):
        return f"{format_count(count, 'finding')} at or above --fail-on {run.plan.fail_on}"
    return None


def has_retryable_gap(run: ReviewRun) -> bool:
    """Return whether a retry can do more, which it cannot for a file that is unreadable."""
    reasons = run.noted(Coverage).unreviewed_files.values()
    has_readable_file = not all(reason.startswith(UNREADABLE_PREFIX) for reason in reasons)
    return has_readable_file or bool(list_findings(run, FindingStatus.UNVERIFIED))


def _count_blocking(run: ReviewRun, *statuses: FindingStatus) -> int:
    return sum(is_blocking(run, tracked) for tracked in list_findings(run, *statuses))
