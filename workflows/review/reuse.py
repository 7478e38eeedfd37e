"""Divides a review's result among its files for the cache, and finds the files that it has."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from relook.workflows.caching.cacheable_job import AnyCacheableJob, ReusedResult
from relook.workflows.caching.dependencies import CacheItem, Referrers
from relook.workflows.caching.lookup import look_up_items
from relook.workflows.caching.references import ReferenceGraph
from relook.workflows.core.context import AnyContext
from relook.workflows.core.run_config import RunConfig
from relook.workflows.core.text import format_count
from relook.workflows.findings.location import LocatedFinding
from relook.workflows.review.reviewer import ReviewResult

type AttributedFinding = tuple[LocatedFinding, bool]  # With whether it is pre-existing.


class ReusableReviews(NamedTuple):
    paths: set[str]  # The files that no job has to read again.
    results: list[ReusedResult | None]  # Of each job, for those of its files that are in `paths`.


def find_reusable_reviews(context: AnyContext, jobs: Sequence[AnyCacheableJob]) -> ReusableReviews:
    """Look up the files of review `jobs`. A file is reused only if each job with it can do so."""
    lookups = look_up_items(context, jobs)
    missing_paths = {*lookup.missing_ids for lookup in lookups}
    results = []
    for job, lookup in zip(jobs, lookups, strict=True):
        entries = {path: item for path, item in lookup.entries.items() if path not in missing_paths}
        results.append(job.build_reused_result(entries) if entries else None)
    return ReusableReviews({*lookup.entries for lookup in lookups} - missing_paths, results)


def is_complete_review(result: ReviewResult) -> bool:
    """Return whether the reviewer read every assigned file, in a tree that it left unmodified."""
    return not (result.unreviewed_files or result.modified_paths)


def split_findings(
    graph: ReferenceGraph, assigned_paths: Sequence[str], findings: Iterable[AttributedFinding]
) -> dict[str, CacheItem]:
    """Return an item for each of `assigned_paths`, whose value is a list of its `findings`.

    A finding in any other file may be caused by each assigned file that is linked with that file,
    or else by any. All of those hold it and depend on each other, so it is removed with its cause.
    """
    findings_by_path = defaultdict(list)
    for (finding, location), is_preexisting in findings:
        findings_by_path[finding.file].append(((finding, location), is_preexisting))
    references = graph.get_references({*assigned_paths, *findings_by_path})
    values = {path: list(findings_by_path.get(path, ())) for path in assigned_paths}
    own_paths = {path: {path} for path in assigned_paths}
    for other_path in sorted(findings_by_path.keys() - values.keys()):
        linked_paths = [
            path
            for path in assigned_paths
            if path in references[other_path] or other_path in references[path]
        ]
        owners = linked_paths or assigned_paths
        for path in owners:
            values[path] += findings_by_path[other_path]
            own_paths[path].update(owners, [other_path])
    return {
        path: CacheItem(
            values[path],
            paths=own_paths[path],
            # An edit of a caller can remove a finding, which would otherwise fail every later run.
            referrers=Referrers.ALL if values[path] else Referrers.NONE,
            # A finding in a caller may be this file's fault.
            related_paths=[other for other in findings_by_path if path in references[other]],
        )
        for path in assigned_paths
    }


def join_findings(values: Iterable[Sequence[Any]]) -> list[Any]:
    """Concatenate the JSON `values` of `split_findings`, without the findings that they share."""
    return list({repr(finding): finding for value in values for finding in value}.values())


def describe_cache_hits(
    config: RunConfig, results: Iterable[ReusedResult], file_count: int
) -> list[str]:
    """Return the banner's line about the cached `results` for `file_count` files, if any."""
    if not config.cache_directory:
        return []
    hit_count = len({*result.item_ids for result in results})
    return [f"cache: {hit_count:,} of {format_count(file_count, 'file')} reused"]
