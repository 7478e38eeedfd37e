"""Looks up the items of jobs in the cache. A run does so in an effect, which stores the outcome."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, override

from relook.engine.jobs import AnyJob, Effect
from relook.engine.values import replace_fields
from relook.workflows.caching.cacheable_job import AnyCacheableJob, SerializedJob
from relook.workflows.caching.result_cache import CacheEntry
from relook.workflows.core.context import AnyContext


class Lookup(NamedTuple):
    """The outcome for the items of one job."""

    entries: dict[str, CacheEntry]  # By item id.
    missing_ids: list[str]


def look_up_items(context: AnyContext, jobs: Sequence[AnyCacheableJob]) -> list[Lookup]:
    """Return the outcome for each of `jobs`, which have the same commit and base."""
    if not jobs:
        return []
    keys_by_job = [job.compute_cache_keys(context) for job in jobs]
    cache = jobs[0].open_cache(context)
    entries = cache.read_entries({key for keys in keys_by_job for key in keys.values()})
    return [
        Lookup(
            entries={item_id: entries[key] for item_id, key in keys.items() if key in entries},
            missing_ids=[item_id for item_id, key in keys.items() if key not in entries],
        )
        for keys in keys_by_job
    ]


class LookUpResults(Effect[AnyContext, tuple[SerializedJob, ...]], name="cache.look-up"):
    """Splits each of `jobs` into one that has its result already and one for the other items."""

    jobs: tuple[SerializedJob, ...]
    excluded_ids: tuple[str, ...] = ()  # The items that need a call even if they have an entry.

    @property
    @override
    def label(self) -> str:
        return "search the cache"

    @override
    def perform(self, context: AnyContext) -> tuple[SerializedJob, ...]:
        jobs = [serialized.to_job() for serialized in self.jobs]
        pairs = zip(jobs, look_up_items(context, jobs), strict=True)
        parts = (part for job, lookup in pairs for part in self._split_job(job, lookup))
        return tuple(map(SerializedJob.from_job, parts))

    @override
    def then(self, result: tuple[SerializedJob, ...]) -> Sequence[AnyJob]:
        return [serialized.to_job() for serialized in result]

    def _split_job(self, job: AnyCacheableJob, lookup: Lookup) -> Iterator[AnyCacheableJob]:
        excluded_ids = lookup.entries.keys() & set(self.excluded_ids)
        entries = {key: entry for key, entry in lookup.entries.items() if key not in excluded_ids}
        missing_ids = excluded_ids.union(lookup.missing_ids)
        if missing_ids and not job.allows_partial_reuse:
            yield replace_fields(job, stores_result=True)
            return
        if entries:
            part = job.select_items(entries)
            yield part.attach_result(part.build_reused_result(entries))
        if missing_ids:
            yield replace_fields(job.select_items(missing_ids), stores_result=True)


def create_lookup_jobs(
    jobs: Sequence[AnyCacheableJob], excluded_ids: Collection[str] = ()
) -> list[AnyJob]:
    """Return the effect that queues `jobs` for only those items that the cache lacks."""
    if not jobs:
        return []
    serialized_jobs = tuple(map(SerializedJob.from_job, jobs))
    return [LookUpResults(jobs=serialized_jobs, excluded_ids=tuple(sorted(excluded_ids)))]


def create_follow_up_jobs(parent: AnyCacheableJob, jobs: Sequence[AnyCacheableJob]) -> list[AnyJob]:
    """Return `jobs`, which judge the result of `parent`, and reuse a result only if it did."""
    if parent.reused:
        return create_lookup_jobs(jobs)
    return [replace_fields(job, stores_result=parent.stores_result) for job in jobs]
