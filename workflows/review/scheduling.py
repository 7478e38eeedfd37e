"""The effect that computes the scope of a change, and queues the review of each partition."""

from collections.abc import Sequence
from typing import Any, override

from relook.engine.jobs import Effect
from relook.engine.values import replace_fields
from relook.workflows.core.context import AnyContext, JobContext
from relook.workflows.core.run_config import RunConfig
from relook.workflows.review.change_review import PartitionReviewJob, ReviewContext, ReviewPartition
from relook.workflows.review.partitions import Partition
from relook.workflows.review.reuse import find_reusable_reviews
from relook.workflows.review.scope import Scope, compute_scope, partition_change


class ScheduleReviews(Effect[JobContext[RunConfig], Scope], name="schedule-reviews"):
    """Computes the scope of the change from `base` to `commit`, and queues its reviews."""

    role_name: str
    base: str
    commit: str
    review_context: ReviewContext = ReviewContext()
    last_reviewed_commit: str | None = None
    forced_paths: tuple[str, ...] = ()

    @property
    @override
    def label(self) -> str:
        return "partition the change"

    @override
    def perform(self, context: JobContext[RunConfig]) -> Scope:
        known_findings = self.review_context.known_findings
        lapsed_paths = [
            known.file for known in known_findings if known.has_lapsed(context, self.commit)
        ]
        scope = compute_scope(
            context,
            self.role_name,
            self.base,
            self.commit,
            last_reviewed_commit=self.last_reviewed_commit,
            forced_paths=(*self.forced_paths, *lapsed_paths),
        )
        if not context.config.cache_directory:
            return scope
        scope = replace_fields(scope, stores_results=True)
        # A later round reads the files that a fix has affected, to see whether it worked.
        return scope if self.last_reviewed_commit else self._reuse_reviews(context, scope)

    @override
    def then(self, result: Scope) -> Sequence[PartitionReviewJob[Any, Any]]:
        jobs = list(map(self._create_review_job, result.partitions))
        reused_count = len(result.reused_results)
        return [
            *map(ReviewPartition.attach_result, jobs, result.reused_results, strict=False),
            *(
                replace_fields(job, stores_result=result.stores_results)
                for job in jobs[reused_count:]
            ),
        ]

    def _reuse_reviews(self, context: JobContext[RunConfig], scope: Scope) -> Scope:
        """Return `scope` with the results of its cached files, and the rest partitioned again."""
        jobs = list(map(self._create_review_job, scope.partitions))
        reusable = find_reusable_reviews(context, jobs)
        if not reusable.paths:
            return scope
        reused_partitions = [
            partition.select_files(reusable.paths)
            for partition, result in zip(scope.partitions, reusable.results, strict=True)
            if result
        ]
        due_paths = [path for path in scope.readable_files if path not in reusable.paths]
        due_partitions = partition_change(context, self.base, self.commit, due_paths)
        return replace_fields(
            scope,
            partitions=(*reused_partitions, *due_partitions),
            reused_results=tuple(filter(None, reusable.results)),
        )

    def _create_review_job(self, partition: Partition) -> ReviewPartition:
        known_findings = tuple(
            known for known in self.review_context.known_findings if known.file in partition.files
        )
        return ReviewPartition(
            role_name=self.role_name,
            commit=self.commit,
            base=self.base,
            partition=partition,
            review_context=replace_fields(self.review_context, known_findings=known_findings),
        )


def preview_scope(context: AnyContext, role_name: str) -> Scope:
    """Return the scope of the first review by `role_name`, with its cache hits. Writes no entry."""
    target = context.config.target
    return ScheduleReviews(role_name=role_name, base=target.base, commit=target.head).perform(
        context
    )
