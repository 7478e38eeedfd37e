"""The effect that plans a panel: its partitions, and the readers whose results are cached."""

from typing import override

from relook.engine.jobs import Effect
from relook.engine.values import replace_fields
from relook.workflows.core.context import JobContext
from relook.workflows.modes.panel.config import PanelConfig
from relook.workflows.modes.panel.file_selection import select_files
from relook.workflows.modes.panel.reviewer import plan_reader_jobs
from relook.workflows.modes.panel.scope import PanelScope, partition_selection
from relook.workflows.review.reuse import find_reusable_reviews


class ComputeScope(Effect[JobContext[PanelConfig], PanelScope], name="panel.compute-scope"):
    @override
    def perform(self, context: JobContext[PanelConfig]) -> PanelScope:
        return compute_panel_scope(context)


def compute_panel_scope(context: JobContext[PanelConfig]) -> PanelScope:
    """Return the scope, or raise `InvalidRequestError` if the job does not fit the tree.

    A cached file stays in its partition, and the other files are partitioned by themselves.
    """
    selection = select_files(context)
    partitions = partition_selection(context, selection)
    scope = PanelScope(
        partitions=partitions, skipped=selection.skipped, unreadable=selection.unreadable
    )
    if not context.config.cache_directory:
        return scope
    jobs = plan_reader_jobs(context.config, scope)
    reusable = find_reusable_reviews(context, jobs)
    if not reusable.paths:
        return scope
    reused_partitions = (partition.select_files(reusable.paths) for partition in partitions)
    due_partitions = partition_selection(context, selection, reusable.paths, len(partitions) + 1)
    results = zip(jobs, reusable.results, strict=True)
    return replace_fields(
        scope,
        partitions=(*(item for item in reused_partitions if item.files), *due_partitions),
        reused_results={job.unit: result for job, result in results if result},
    )
