"""The `verify` state, which turns each verdict into the status of its finding."""

from collections import defaultdict
from collections.abc import Sequence

from relook.engine.jobs import AnyJob
from relook.engine.values import replace_fields
from relook.workflows.findings.matching import is_same_repair
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import TrackedFinding, list_findings
from relook.workflows.modes.review.config import ReviewRun
from relook.workflows.modes.review.reviewing import add_source_roles, get_source_roles
from relook.workflows.review.relevance import get_severity
from relook.workflows.review.verdict_reuse import reuse_verdicts
from relook.workflows.review.verifier import create_verify_jobs, iterate_verdicts


def create_verification_jobs(run: ReviewRun) -> Sequence[AnyJob]:
    """Give each unverified finding to the verifier of the first reviewer that raised it."""
    findings_by_verifier = defaultdict(list)
    for tracked in list_findings(run, FindingStatus.UNVERIFIED):
        # Static analysis would refute a model's finding that it cannot detect.
        reviewer_role = max(
            get_source_roles(run, tracked.id),
            key=lambda role_name: run.plan.role_assignments[role_name].is_agent,
        )
        findings_by_verifier[run.plan.verifier_roles[reviewer_role]].append(tracked)
    target = run.plan.target
    jobs = [
        *create_verify_jobs(role_name, target.head, findings, base=target.base)
        for role_name, findings in sorted(findings_by_verifier.items())
    ]
    return reuse_verdicts(run, jobs)


def record_verdicts(run: ReviewRun) -> None:
    """Update each finding that has a verdict. A finding without one stays unverified."""
    for tracked, verdict, commit in iterate_verdicts(run):
        verified = replace_fields(tracked, verdict=verdict, verified_commit=commit)
        reason = verdict.note or (verdict.unresolved_reason or "").replace("_", " ")
        run.note(verified.update_status(verdict.status.finding_status, reason))
    _mark_duplicates(run)


def _mark_duplicates(run: ReviewRun) -> None:
    """Keep the most severe of the real findings that different reviewers worded differently.

    Two findings of one reviewer are two defects, since it would not report one twice.
    """
    established = list_findings(run, FindingStatus.ESTABLISHED)
    distinct_by_file: dict[str, list[TrackedFinding]] = defaultdict(list)
    for tracked in sorted(established, key=lambda item: get_severity(item).rank):
        role_names = get_source_roles(run, tracked.id)
        distinct_findings = distinct_by_file[tracked.finding.file]
        for original in distinct_findings:
            is_other_reviewer = set(role_names).isdisjoint(get_source_roles(run, original.id))
            if is_other_reviewer and is_same_repair(original.finding, tracked.finding):
                run.note(tracked.update_status(FindingStatus.DUPLICATE, f"of {original.id}"))
                add_source_roles(run, original.id, role_names)
                break
        else:
            distinct_findings.append(tracked)
