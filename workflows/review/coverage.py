"""Tracks which files have been reviewed, and at which commit."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from relook.engine.failures import Failure
from relook.engine.run import RunView
from relook.engine.values import Record
from relook.workflows.core.text import format_count
from relook.workflows.review.change_review import PartitionReviewJob, ReviewPartition
from relook.workflows.review.reviewer import ReviewResult
from relook.workflows.review.scheduling import ScheduleReviews
from relook.workflows.review.skipping import UNREADABLE_PREFIX


class Coverage(Record, name="coverage"):
    """Each of `files` that is not in `unreviewed_files` was reviewed as it is in `commit`."""

    commit: str
    files: tuple[str, ...]
    skipped: dict[str, str]
    unreviewed_files: dict[str, str]
    modified_paths: tuple[str, ...] = ()  # By reviewers, in their own trees.

    @property
    def reviewed_files(self) -> list[str]:
        return [path for path in self.files if path not in self.unreviewed_files]


def find_unreviewed_files(
    files: Iterable[str], results: Sequence[ReviewResult | Failure]
) -> dict[str, str]:
    """Return the reason for each of `files` that none of `results` reviewed.

    `results` are those of successive jobs that were assigned the same files.
    """
    unreviewed_files = dict.fromkeys(files, "its review has not finished")
    for result in results:
        if isinstance(result, Failure):
            unreviewed_files = dict.fromkeys(unreviewed_files, f"its review failed: {result}")
        else:
            reasons = result.unreviewed_files.items()
            unreviewed_files = {
                path: reason for path, reason in reasons if path in unreviewed_files
            }
    return unreviewed_files


def compute_coverage(
    run: RunView[Any],
    scheduler_type: type[ScheduleReviews] = ScheduleReviews,
    review_type: type[PartitionReviewJob[Any, Any]] = ReviewPartition,
) -> Coverage | None:
    """Return the coverage of the current state's review of a change, even if it is unfinished.

    In a state without such a review, return the last recorded coverage. With several reviewers, a
    file is unreviewed if one of them missed it, and skipped only if all of them skip it.
    """
    recorded = run.record(Coverage)
    if not (coverages := compute_role_coverage(run, scheduler_type, review_type).values()):
        return recorded
    files = dict.fromkeys([*coverage.files for coverage in coverages])
    skipped = {**coverage.skipped for coverage in coverages}
    modified_paths = {*coverage.modified_paths for coverage in filter(None, [recorded, *coverages])}
    return Coverage(
        commit=next(iter(coverages)).commit,
        files=tuple(files),
        skipped={path: reason for path, reason in skipped.items() if path not in files},
        unreviewed_files=_merge_unreviewed_files(coverages),
        modified_paths=tuple(sorted(modified_paths)),
    )


def _merge_unreviewed_files(coverages: Collection[Coverage]) -> dict[str, str]:
    """Return the files that a reviewer missed. It need not read one that only others support."""
    supported_paths = {
        path
        for coverage in coverages
        for path in coverage.files
        if not coverage.unreviewed_files.get(path, "").startswith(UNREADABLE_PREFIX)
    }
    return {
        path: reason
        for coverage in coverages
        for path, reason in coverage.unreviewed_files.items()
        if not (reason.startswith(UNREADABLE_PREFIX) and path in supported_paths)
    }


def compute_role_coverage(
    run: RunView[Any],
    scheduler_type: type[ScheduleReviews] = ScheduleReviews,
    review_type: type[PartitionReviewJob[Any, Any]] = ReviewPartition,
) -> dict[str, Coverage]:
    """Return the coverage of each review that the current state has scheduled, by role name."""
    schedulers, all_jobs = run.jobs(scheduler_type), run.jobs(review_type)
    coverage_by_role = {}
    for scheduler in schedulers:
        scope = run.result(scheduler)
        assert not isinstance(scope, Failure)  # An effect that fails stops the run instead.
        results_by_partition = defaultdict(list)
        modified_paths: set[str] = set()
        for job in all_jobs:
            # A lone scheduler's jobs may have another role, which took over after a failure.
            if len(schedulers) == 1 or job.role_name == scheduler.role_name:
                results_by_partition[job.partition].append(result := run.result(job))
                if not isinstance(result, Failure):
                    modified_paths.update(result.modified_paths)
        unreviewed_files = dict(scope.unreadable)
        for partition in scope.partitions:
            results = results_by_partition[partition]
            unreviewed_files |= find_unreviewed_files(partition.files, results)
        coverage_by_role[scheduler.role_name] = Coverage(
            commit=scheduler.commit,
            files=scope.files,
            skipped=scope.skipped,
            unreviewed_files=unreviewed_files,
            modified_paths=tuple(sorted(modified_paths)),
        )
    return coverage_by_role


def describe_unreviewed_files(unreviewed_files: Mapping[str, str]) -> str | None:
    """Return the reason that a run gives for not passing, or None if every file was reviewed."""
    if not unreviewed_files:
        return None
    path, reason = min(unreviewed_files.items())
    return f"{format_count(len(unreviewed_files), 'file')} went unreviewed; {path}: {reason}"
