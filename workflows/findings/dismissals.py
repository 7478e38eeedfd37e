"""Decides whether the user's dismissal of an earlier finding covers a later one.

A fingerprint identifies only the code and the defect class, which different claims can share.
"""

from collections.abc import Iterable
from typing import Any

from relook.engine.run import RunView
from relook.workflows.core.run_config import DismissedClaim, RunConfig
from relook.workflows.findings.fingerprints import compute_fingerprints
from relook.workflows.findings.matching import has_related_wording
from relook.workflows.findings.model import Finding, Severity
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import TrackedFinding


def apply_earlier_dismissals(run: RunView[Any]) -> None:
    """Dismiss each new finding that the user dismissed in an earlier run, so it costs no call."""
    findings = run.list_records(TrackedFinding)
    fingerprints = compute_fingerprints([tracked.located_finding for tracked in findings])
    for tracked, fingerprint in zip(findings, fingerprints, strict=True):
        if tracked.status in (FindingStatus.UNVERIFIED, FindingStatus.REFERRED):
            claims = list_dismissed_claims(run.plan, fingerprint)
            if reason := find_dismissal_reason(claims, tracked.finding.severity, tracked.finding):
                run.note(tracked.update_status(FindingStatus.DISMISSED, reason))


def list_dismissed_claims(config: RunConfig, fingerprint: str) -> tuple[DismissedClaim, ...]:
    """Return what the user had dismissed under `fingerprint` when the run got its `config`."""
    if claims := config.dismissed_claims.get(fingerprint):
        return claims
    reason = config.dismissed.get(fingerprint)
    return (DismissedClaim(reason=reason),) if reason else ()


def find_dismissal_reason(
    claims: Iterable[DismissedClaim], severity: Severity, *wordings: Finding
) -> str | None:
    """Return the reason of the latest of `claims` that covers a finding, or None.

    `claims` have the finding's fingerprint. `wordings` are the reviewers' reports of that finding.
    """
    for claim in reversed(list(claims)):
        is_more_severe = claim.severity and severity.rank < Severity(claim.severity).rank
        is_same_claim = claim.description is None or any(
            has_related_wording(finding, claim.description) for finding in wordings
        )
        if is_same_claim and not is_more_severe:
            return claim.reason
    return None
