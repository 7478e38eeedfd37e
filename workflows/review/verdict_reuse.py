"""Reuses the verdicts on the findings of a change that were themselves reused."""

from collections.abc import Sequence
from typing import Any

from relook.engine.failures import Failure
from relook.engine.jobs import AnyJob
from relook.engine.run import RunView
from relook.engine.values import replace_fields
from relook.workflows.caching.lookup import create_lookup_jobs
from relook.workflows.review.change_review import ReviewPartition
from relook.workflows.review.verifier import VerifyFindings


def reuse_verdicts(run: RunView[Any], jobs: Sequence[VerifyFindings]) -> Sequence[AnyJob]:
    """Return the jobs that run `jobs` through the cache, if the run uses it.

    A finding that a call has raised is always verified: whatever invalidated the earlier review
    may have invalidated the earlier verdict too.
    """
    if not run.plan.cache_directory:
        return jobs
    reused_findings: list[tuple[str, int]] = []
    new_findings: list[tuple[str, int]] = []
    for review in run.jobs(ReviewPartition, all_states=True):
        if not isinstance(result := run.result(review), Failure):
            findings = reused_findings if review.reused else new_findings
            findings += [(finding.file, finding.line_start) for finding, _ in result.findings]
    reused_locations = set(reused_findings).difference(new_findings)
    if not reused_locations:
        return [replace_fields(job, stores_result=True) for job in jobs]
    excluded_ids = [
        tracked.id
        for job in jobs
        for tracked in job.findings
        if (tracked.finding.file, tracked.finding.line_start) not in reused_locations
    ]
    return create_lookup_jobs(jobs, excluded_ids)
