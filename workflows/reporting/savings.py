"""Reports what a run took from the review cache, and what that saved."""

from collections.abc import Iterable, Sequence
from typing import Any

from relook.engine.run import RunView
from relook.workflows.caching.cacheable_job import AnyCacheableJob
from relook.workflows.caching.trace import sum_costs
from relook.workflows.core.text import format_count
from relook.workflows.reporting.model import CacheSummary, Section, make_bullets
from relook.workflows.review.reviewer import ReviewJob
from relook.workflows.review.verifier import VerifyJob


def summarize_cache_use(
    run: RunView[Any], job_types: Iterable[type[AnyCacheableJob]]
) -> CacheSummary | None:
    """Return what the jobs of `job_types` reused, or None if the run does not use the cache."""
    if not run.plan.cache_directory:
        return None
    jobs = [
        job for job_type in job_types for job in run.jobs(job_type, all_states=True) if job.reused
    ]
    results = [job.reused for job in jobs if job.reused]
    file_jobs = [job for job in jobs if job.has_file_items or isinstance(job, ReviewJob)]
    verify_jobs = [job for job in jobs if isinstance(job, VerifyJob)]
    savings = sum_costs(result.savings for result in results)
    return CacheSummary(
        reused_files=sorted(_collect_item_ids(file_jobs)),
        reused_verdict_count=len(_collect_item_ids(verify_jobs)),
        saved_prompt_bytes=savings.prompt_bytes,
        saved_tokens=savings.token_count,
        saved_usd=savings.usd,
    )


def describe_cache_use(summary: CacheSummary | None) -> list[str]:
    """Return the line for the report's summary, or none if nothing was reused."""
    if not (summary and summary.reused_files):
        return []
    reused = format_count(len(summary.reused_files), "file")
    if summary.reused_verdict_count:
        reused += f" and {format_count(summary.reused_verdict_count, 'verdict')}"
    savings = [
        f"{summary.saved_prompt_bytes:,} prompt bytes",
        summary.saved_tokens and f"{summary.saved_tokens:,} tokens",
        summary.saved_usd and f"${summary.saved_usd:.2f}",
    ]
    savings_text = ", ".join(item for item in savings if item)
    return [f"Cache: reused {reused}, which saved about {savings_text}."]


def build_cache_sections(summary: CacheSummary | None) -> list[Section]:
    if not (summary and summary.reused_files):
        return []
    explanation = (
        "An earlier run reviewed these files, and neither they nor what that review depended on"
        " has changed. Their findings are included above. `--no-cache` reviews them again."
    )
    blocks = [explanation, *make_bullets(summary.reused_files)]
    return [Section(title="Reused from the cache", blocks=blocks)]


def _collect_item_ids(jobs: Sequence[AnyCacheableJob]) -> set[str]:
    return {*job.reused.item_ids for job in jobs if job.reused}
