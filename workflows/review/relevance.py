"""Decides which verified findings of a change are reported, and how severe they are."""

from relook.workflows.findings.model import Severity
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import TrackedFinding

# A finding with one of these statuses may be a real defect of the change.
ACTIONABLE_STATUSES = (
    FindingStatus.ESTABLISHED,
    FindingStatus.UNRESOLVED,
    FindingStatus.UNVERIFIED,
)


def get_severity(tracked: TrackedFinding) -> Severity:
    """Return the verifier's severity if it revised the reviewer's."""
    revision = tracked.verdict and tracked.verdict.revision
    return revision.severity if revision else tracked.finding.severity
