"""Collects what each reviewer reported on each case, from the jobs that have completed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from relook.engine.failures import Failure
from relook.engine.values import replace_fields
from relook.workflows.findings.matching import deduplicate_findings
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import TrackedFinding
from relook.workflows.modes.eval.config import Case, EvalRun
from relook.workflows.modes.eval.jobs import ReviewCase, ScheduleCase, VerifyCase
from relook.workflows.modes.eval.judge import MatchFindings
from relook.workflows.review.coverage import describe_unreviewed_files, find_unreviewed_files
from relook.workflows.review.scope import Scope

type ResultKey = tuple[int, str]  # The index of a case, and the role of a reviewer.


@dataclass
class CaseResult:
    """One reviewer's work on one case."""

    case: Case
    review_failure: str | None = "its review has not finished"
    findings: dict[str, TrackedFinding] = field(default_factory=dict)  # By id.
    judged_labels: dict[str, tuple[int, ...]] = field(default_factory=dict)  # By finding id.

    def find_failure(self, *, is_verified: bool) -> str | None:
        """Return why the result is unusable before verification, or with `is_verified` after it."""
        if self.review_failure:
            return self.review_failure
        if self.case.needs_judge and self.findings.keys() - self.judged_labels.keys():
            return "the judge has not matched a finding"
        statuses = (tracked.status for tracked in self.findings.values())
        if is_verified and FindingStatus.UNVERIFIED in statuses:
            return "a finding has no verdict"
        return None


def collect_results(run: EvalRun) -> dict[ResultKey, CaseResult]:
    """Return a result for every case and reviewer, whatever the state of `run`."""
    results = {
        (case_index, role_name): CaseResult(case)
        for case_index, case in enumerate(run.plan.cases)
        for role_name in run.plan.reviewer_roles
    }
    reviews = defaultdict(list)
    for review in run.jobs(ReviewCase, all_states=True):
        reviews[review.case_index, review.role_name].append(review)
    for scheduler in run.jobs(ScheduleCase, all_states=True):
        key, scope = (scheduler.case_index, scheduler.role_name), run.result(scheduler)
        assert not isinstance(scope, Failure)  # An effect that fails stops the run instead.
        results[key].review_failure = _find_review_failure(run, scope, reviews[key])
        results[key].findings = _track_findings(run, reviews[key])
    _add_verdicts(run, results)
    for job in run.jobs(MatchFindings, all_states=True):
        if not isinstance(matches := run.result(job), Failure):
            results[job.case_index, job.reviewer_role].judged_labels |= matches.label_indexes
    return results


def _find_review_failure(run: EvalRun, scope: Scope, reviews: Sequence[ReviewCase]) -> str | None:
    if not scope.partitions:
        return describe_unreviewed_files(scope.unreadable) or "no changed file is in its scope"
    results = {review.partition: [run.result(review)] for review in reviews}
    unreviewed_files = {
        **find_unreviewed_files(partition.files, results.get(partition, []))
        for partition in scope.partitions
    }
    return describe_unreviewed_files(unreviewed_files)


def _track_findings(run: EvalRun, reviews: Sequence[ReviewCase]) -> dict[str, TrackedFinding]:
    """Return the distinct findings that `reviews` attribute to the change."""
    results = map(run.result, reviews)
    located = [*result.findings for result in results if not isinstance(result, Failure)]
    return {
        f"F{number}": TrackedFinding(id=f"F{number}", finding=finding, location=location)
        for number, (finding, location) in enumerate(deduplicate_findings(located), 1)
    }


def _add_verdicts(run: EvalRun, results: dict[ResultKey, CaseResult]) -> None:
    for job in run.jobs(VerifyCase, all_states=True):
        if isinstance(verification := run.result(job), Failure):
            continue
        findings = results[job.case_index, job.reviewer_role].findings
        for finding_id, verdict in verification.verdicts.items():
            findings[finding_id] = replace_fields(
                findings[finding_id], verdict=verdict, status=verdict.status.finding_status
            )
