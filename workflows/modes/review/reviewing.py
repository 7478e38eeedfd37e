"""The `review` state: each reviewer reads the change blind, and their findings are merged."""

from collections import defaultdict
from collections.abc import Iterable
from typing import override

from relook.engine.failures import Failure
from relook.engine.values import Record
from relook.workflows.findings.dismissals import apply_earlier_dismissals
from relook.workflows.findings.location import LocatedFinding
from relook.workflows.findings.matching import is_duplicate
from relook.workflows.findings.model import Finding
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import TrackedFinding, record_findings
from relook.workflows.modes.review.config import ReviewRun
from relook.workflows.review.attribution import record_preexisting_findings
from relook.workflows.review.change_review import ChangeReviewResult, ReviewPartition
from relook.workflows.review.coverage import compute_coverage, compute_role_coverage
from relook.workflows.review.reviewer_config import REVIEWER
from relook.workflows.review.scheduling import ScheduleReviews


class PendingFiles(Record, name="review.pending-files"):
    """The files that one reviewer has not read. A retry assigns it only these."""

    role_name: str
    paths: tuple[str, ...]

    @property
    @override
    def key(self) -> str:
        return self.role_name


class FindingSources(Record, name="review.finding-sources"):
    """The reviewers that raised one finding."""

    finding_id: str
    role_names: tuple[str, ...]

    @property
    @override
    def key(self) -> str:
        return self.finding_id


def create_review_jobs(run: ReviewRun) -> list[ScheduleReviews]:
    target = run.plan.target
    jobs = []
    for role_name in run.plan.reviewer_roles:
        pending = run.record(PendingFiles, role_name)
        job = ScheduleReviews(
            role_name=role_name,
            base=target.base,
            commit=target.head,
            last_reviewed_commit=target.head if pending else None,
            forced_paths=pending.paths if pending else (),
        )
        jobs.append(job)
    return jobs


def record_reviews(run: ReviewRun) -> None:
    """Save the coverage, and the union of all reviewers' findings."""
    coverage = compute_coverage(run)
    assert coverage
    run.note(coverage)
    for role_name, role_coverage in compute_role_coverage(run).items():
        run.note(PendingFiles(role_name=role_name, paths=tuple(role_coverage.unreviewed_files)))

    results = list_review_results(run)
    introduced = list_introduced_findings(run)
    record_findings(run, introduced, "review", 1, FindingStatus.UNVERIFIED)
    # If the reviewers disagree on whether the change caused a defect, the verifier decides.
    disputed = _group_by_file(introduced)
    preexisting = [
        (finding, location)
        for _, result in results
        for finding, location in result.preexisting_findings
        if not any(is_duplicate(finding, other) for other in disputed[finding.file])
    ]
    record_preexisting_findings(run, preexisting, 1)
    _record_sources(run, results)
    apply_earlier_dismissals(run)


def list_review_results(run: ReviewRun) -> list[tuple[str, ChangeReviewResult]]:
    """Return the current state's successful reviews, each with the role that made it."""
    results = ((job.role_name, run.result(job)) for job in run.jobs(ReviewPartition))
    return [(name, result) for name, result in results if not isinstance(result, Failure)]


def list_introduced_findings(run: ReviewRun) -> list[LocatedFinding]:
    """Return what the current state's reviews say that the change introduced, with duplicates."""
    return [*result.findings for _, result in list_review_results(run)]


def get_source_roles(run: ReviewRun, finding_id: str) -> tuple[str, ...]:
    """Return the roles of the reviewers that raised a finding. There is at least one."""
    sources = run.record(FindingSources, finding_id)
    return sources.role_names if sources else (REVIEWER,)


def add_source_roles(run: ReviewRun, finding_id: str, role_names: Iterable[str]) -> None:
    earlier = run.record(FindingSources, finding_id)
    unique_names = dict.fromkeys([*(earlier.role_names if earlier else ()), *role_names])
    run.note(FindingSources(finding_id=finding_id, role_names=tuple(unique_names)))


def _record_sources(run: ReviewRun, results: list[tuple[str, ChangeReviewResult]]) -> None:
    claims_by_file: dict[str, list[tuple[str, Finding]]] = defaultdict(list)
    for role_name, result in results:
        for finding, _ in (*result.findings, *result.preexisting_findings):
            claims_by_file[finding.file].append((role_name, finding))
    for tracked in run.list_records(TrackedFinding):
        claims = claims_by_file[tracked.finding.file]
        if role_names := [name for name, claim in claims if is_duplicate(claim, tracked.finding)]:
            add_source_roles(run, tracked.id, role_names)


def _group_by_file(located_findings: list[LocatedFinding]) -> dict[str, list[Finding]]:
    findings_by_file = defaultdict(list)
    for finding, _ in located_findings:
        findings_by_file[finding.file].append(finding)
    return findings_by_file
