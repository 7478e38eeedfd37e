"""The entries of the cache, each of which is valid while its dependencies are unchanged."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json, to_jsonable_python

from relook.adapters.cache.store import CacheStore
from relook.adapters.git.history import list_commit_messages
from relook.engine.values import Value
from relook.workflows.caching.dependencies import CacheItem, Dependencies, DependencyTracker
from relook.workflows.caching.references import ReferenceGraph
from relook.workflows.caching.trace import CallTrace, Cost
from relook.workflows.core.context import AnyContext

MAX_MESSAGE_COUNT = 1000


class CacheEntry(Value):
    value: Any
    cost: Cost  # Its share of the call that produced it.
    snapshot_key: str  # Of the file versions that the call saw.
    dependencies: Dependencies
    message_digests: frozenset[str] = frozenset()  # The change must still have these messages.


class ResultCache:
    """The cache as seen from `commit`, which is under review as a change from `base` if given."""

    def __init__(self, context: AnyContext, commit: str, base: str | None) -> None:
        assert context.config.cache_directory
        self.graph = ReferenceGraph(context.workspace, commit)
        self._tracker = DependencyTracker(context.workspace, commit, self.graph)
        self._store = CacheStore(Path(context.config.cache_directory))
        self._workspace, self._commit, self._base = context.workspace, commit, base
        self._target = context.config.target
        self._has_stored_snapshot = False

    @cached_property
    def versions(self) -> dict[str, str]:
        """The snapshot: for each path, a text that differs if its content or its diff does."""
        blobs = {file.path: file.blob for file in self._workspace.list_files(self._commit)}
        if not self._base:
            return blobs
        old_blobs = {file.path: file.blob for file in self._workspace.list_files(self._base)}
        return blobs | {
            path: f"{old_blobs.get(path, '')}..{blobs.get(path, '')}"
            for path in _find_different_paths(old_blobs, blobs)
        }

    def read_entries(self, keys: Iterable[str]) -> dict[str, CacheEntry]:
        """Return the entry of each of `keys` whose dependencies are unchanged."""
        entries_by_snapshot: dict[str, dict[str, CacheEntry]] = defaultdict(dict)
        for key, content in self._store.read_entries(keys).items():
            with suppress(ValidationError):
                entry = CacheEntry.model_validate_json(content)
                if not entry.message_digests or entry.message_digests <= self._message_digests:
                    entries_by_snapshot[entry.snapshot_key][key] = entry
        valid_entries: dict[str, CacheEntry] = {}
        for snapshot_key, entries in entries_by_snapshot.items():
            if (changed_paths := self._find_changed_paths(snapshot_key)) is not None:
                dependencies = [entry.dependencies for entry in entries.values()]
                validity = self._tracker.validate_dependencies(dependencies, changed_paths)
                pairs = zip(entries.items(), validity, strict=True)
                valid_entries.update(pair for pair, is_valid in pairs if is_valid)
        return valid_entries

    def write_entries(
        self, items: Mapping[str, CacheItem], trace: CallTrace, assigned_paths: Collection[str]
    ) -> None:
        """Store `items` by key. They are the result of the call that `trace` describes."""
        dependencies = self._tracker.compute_dependencies(items, trace, assigned_paths)
        values = {
            key: to_json(
                CacheEntry(
                    value=to_jsonable_python(item.value),
                    cost=trace.cost.compute_share(len(items)),
                    snapshot_key=self._snapshot_key,
                    dependencies=dependencies[key],
                    message_digests=self._message_digests
                    if item.depends_on_commit_messages
                    else frozenset(),
                )
            )
            for key, item in items.items()
        }
        if not self._has_stored_snapshot:
            values[self._snapshot_key] = self._snapshot
        self._store.write_entries(values)
        self._has_stored_snapshot = True

    def _find_changed_paths(self, snapshot_key: str) -> frozenset[str] | None:
        """Return the paths that differ from a stored snapshot, or None if it has been evicted."""
        if snapshot_key == self._snapshot_key:
            return frozenset()
        if not (content := self._store.read_entries([snapshot_key]).get(snapshot_key)):
            return None
        return _find_different_paths(json.loads(content), self.versions)

    @cached_property
    def _message_digests(self) -> frozenset[str]:
        base, head = self._target.base, self._target.head
        messages = list_commit_messages(self._workspace.git, base, head, MAX_MESSAGE_COUNT)
        return frozenset(map(compute_digest, messages))

    @cached_property
    def _snapshot(self) -> bytes:
        return json.dumps(self.versions, sort_keys=True).encode()

    @cached_property
    def _snapshot_key(self) -> str:
        return hashlib.sha256(self._snapshot).hexdigest()


# The jobs of a run share one instance, so that each file is analysed once.
open_result_cache = lru_cache(maxsize=2)(ResultCache)


def compute_digest(value: object) -> str:
    """Return a hash of `value`, which may contain models."""
    text = json.dumps(value, sort_keys=True, default=to_jsonable_python)
    return hashlib.sha256(text.encode()).hexdigest()


def _find_different_paths(old: Mapping[str, str], new: Mapping[str, str]) -> frozenset[str]:
    return frozenset(path for path, _ in old.items() ^ new.items())
