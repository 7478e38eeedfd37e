"""Describes a panel's planned work, before any worker is launched."""

from relook.workflows.core.context import JobContext
from relook.workflows.core.text import format_count, format_one_line
from relook.workflows.modes.panel.config import PanelConfig
from relook.workflows.modes.panel.planning import compute_panel_scope
from relook.workflows.modes.panel.probe import plan_probe
from relook.workflows.modes.panel.report import describe_rung
from relook.workflows.modes.panel.reviewer import FindGaps, plan_reader_jobs
from relook.workflows.modes.panel.scope import PanelPartition
from relook.workflows.review.reuse import describe_cache_hits

BYTES_PER_TOKEN = 4
PROMPT_TOKEN_COUNT = 1000
MAX_PARTITIONS_SHOWN = 50


def describe_planned_work(context: JobContext[PanelConfig]) -> list[str]:
    """Return the lines that list the partitions, and estimate the calls and tokens."""
    config, scope = context.config, compute_panel_scope(context)
    jobs = [job for job in plan_reader_jobs(config, scope) if not job.reused]
    partitions = list(dict.fromkeys(job.partition for job in jobs))
    lines = [
        describe_rung(config),
        f"scope: {format_count(len(scope.partition_ids), 'file')} in"
        f" {format_count(len(scope.partitions), 'area')}, {len(scope.skipped)} skipped",
        *describe_cache_hits(config, scope.reused_results.values(), len(scope.partition_ids)),
        *(f"  {_describe_partition(partition)}" for partition in partitions[:MAX_PARTITIONS_SHOWN]),
    ]
    if len(partitions) > MAX_PARTITIONS_SHOWN:
        lines.append(f"  and {len(partitions) - MAX_PARTITIONS_SHOWN:,} more")

    audit_count = sum(isinstance(job, FindGaps) for job in jobs)
    probe_count = 1 if plan_probe(config) and (jobs or config.setup) else 0
    call_counts = (
        format_count(len(jobs) - audit_count, "reader"),
        format_count(audit_count, "coverage audit"),
        format_count(probe_count, "probe"),
    )
    token_count = sum(
        PROMPT_TOKEN_COUNT + job.partition.size.bytes // BYTES_PER_TOKEN for job in jobs
    )
    return [
        *lines,
        f"planned so far: {format_count(len(jobs) + probe_count, 'call')}"
        f" ({', '.join(call_counts)}); findings add verifications, clustering and write-ups",
        f"estimate: {token_count:,} input tokens if each call reads its area once; agents reread",
    ]


def _describe_partition(partition: PanelPartition) -> str:
    subject = f" ({partition.subject_name})" if partition.subject_name else ""
    extent = partition.span_label or format_count(partition.size.lines, "line")
    return format_one_line(f"{partition.id}{subject}: {partition.title}, {extent}")
