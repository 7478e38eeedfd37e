"""The JSON report's `ledger`: how often the two models agreed, and how each provider performed."""

from typing import Any

from relook.workflows.modes.ultimate.comments import TrackedComment
from relook.workflows.modes.ultimate.config import AUTHOR, REVIEWER, UltimateRun
from relook.workflows.modes.ultimate.review_outcomes import ReviewOutcome, classify_call


def compute_run_statistics(run: UltimateRun) -> dict[str, Any]:
    self_audit_count = sum(
        not outcome.is_from_reviewer for outcome in run.list_records(ReviewOutcome)
    )
    return {
        "run_id": run.id,
        "mode": "ultimate",
        "judge": run.plan.role_assignments[AUTHOR].provider,
        "consensus": _compute_acceptance_rate(run),
        "fallbacks": self_audit_count,
        "panelists": [_summarize_role(run, role_name) for role_name in (AUTHOR, REVIEWER)],
    }


def _compute_acceptance_rate(run: UltimateRun) -> float | None:
    """Return the fraction of the reviewer's comments that were accepted, or None if it has none."""
    comments = [comment for comment in run.list_records(TrackedComment) if comment.is_from_reviewer]
    if not comments:
        return None
    return round(sum(comment.is_accepted for comment in comments) / len(comments), 3)


def _summarize_role(run: UltimateRun, role_name: str) -> dict[str, Any]:
    """The status is that of the role's last failed review, or else that of its last call."""
    assignment = run.plan.role_assignments[role_name]
    attempts = [
        attempt
        for attempt in run.list_attempts()
        if (attempt.provider, attempt.model) == (assignment.provider, assignment.model)
    ]
    failed_review_statuses = [
        outcome.status
        for outcome in run.list_records(ReviewOutcome)
        if outcome.role_name == role_name and not outcome.result
    ]
    call_statuses = [
        classify_call(attempt.failure) for attempt in attempts if attempt.ended_at is not None
    ]
    statuses = failed_review_statuses or call_statuses
    return {
        "role": role_name,
        "provider": assignment.provider,
        "status": statuses[-1] if statuses else "not called",
        "ms": round(1000 * sum(attempt.seconds or 0 for attempt in attempts)),
    }
