"""Records the files that a result depends on, and tests whether any of them has changed."""

import fnmatch
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

from pydantic_core import to_json

from relook.adapters.git.workspace import Workspace
from relook.engine.values import Value
from relook.workflows.caching.references import ReferenceGraph
from relook.workflows.caching.searches import extract_search_terms
from relook.workflows.caching.trace import CallTrace
from relook.workflows.core.paths import is_test

MAX_OBSERVED_PATH_COUNT = 1000  # A call that saw more files depends on the whole tree.


class Referrers(StrEnum):
    """Which of the files that refer to a result's own files are dependencies of the result."""

    NONE = "none"
    TESTS = "tests"
    ALL = "all"

    def includes_path(self, path: str) -> bool:
        return self is Referrers.ALL or (self is Referrers.TESTS and is_test(path))


@dataclass(frozen=True)
class CacheItem:
    """The part of a result that is about one file or finding. `paths` are its own files."""

    value: Any
    paths: Collection[str] = ()
    referrers: Referrers = Referrers.NONE
    related_paths: Collection[str] = ()  # Dependencies whose own references do not count.
    depends_on_commit_messages: bool = False


class Dependencies(Value):
    """The conditions under which a change to a file invalidates a result."""

    paths: frozenset[str] = frozenset()  # It is one of these.
    own_paths: frozenset[str] = frozenset()  # One of these refers to it.
    referrers: Referrers = Referrers.NONE  # It refers to one of `own_paths`.
    transitive_roots: frozenset[str] = frozenset()  # One of these reaches it by any references.
    search_terms: frozenset[str] = frozenset()  # It contains one, and is not in `assigned_paths`.
    assigned_paths: frozenset[str] = frozenset()
    includes_every_file: bool = False


class DependencyTracker:
    """Computes and validates dependencies in `commit`."""

    def __init__(self, workspace: Workspace, commit: str, graph: ReferenceGraph) -> None:
        self.graph = graph
        self._workspace, self._commit = workspace, commit

    def compute_dependencies(
        self, items: Mapping[str, CacheItem], trace: CallTrace, assigned_paths: Collection[str]
    ) -> dict[str, Dependencies]:
        """Return the dependencies of each of `items`, which are the result of the traced call.

        The call had to open all of `assigned_paths`, so that says nothing about any one item. An
        item depends on those only through references, and on every other file that the call saw.
        """
        assigned = frozenset(assigned_paths)
        terms = _collect_search_terms(trace.search_patterns)
        matches = self._workspace.find_files_with_terms(self._commit, sorted(terms or ()))
        opened = self._expand_globs(trace.opened_paths)
        observed = ({*opened, *matches} - assigned).union(trace.declared_paths)
        if terms is None or len(observed) > MAX_OBSERVED_PATH_COUNT:
            return dict.fromkeys(items, Dependencies(includes_every_file=True))

        seen_paths = assigned | observed
        self.graph.get_references(assigned)  # One git process for all items.
        referrers_by_path = self.graph.find_referrers(
            {
                path
                for item in items.values()
                if item.referrers != Referrers.NONE
                for path in item.paths
            }
        )
        dependencies = {}
        for item_id, item in items.items():
            referrers = (path for own in item.paths for path in referrers_by_path.get(own, ()))
            paths = observed.union(
                item.related_paths,
                self.graph.collect_reachable(item.paths, through=seen_paths),
                self.graph.find_named_files(to_json(item.value).decode()),
                filter(item.referrers.includes_path, referrers),
            )
            roots = () if trace.is_complete else {*item.paths, *(opened - assigned)}
            dependencies[item_id] = Dependencies(
                paths=frozenset(paths),
                own_paths=frozenset(item.paths),
                referrers=item.referrers,
                transitive_roots=frozenset(roots),
                search_terms=terms,
                assigned_paths=assigned if terms else frozenset(),
            )
        return dependencies

    def validate_dependencies(
        self, dependencies: Sequence[Dependencies], changed_paths: frozenset[str]
    ) -> list[bool]:
        """Return, for each of `dependencies`, whether `changed_paths` leave it intact."""
        if not changed_paths:
            return [True] * len(dependencies)
        candidates = [item for item in dependencies if item.paths.isdisjoint(changed_paths)]
        change = _TreeChange(self._workspace, self._commit, self.graph, changed_paths, candidates)
        return [not change.is_invalidated(item) for item in dependencies]

    def _expand_globs(self, patterns: Iterable[str]) -> set[str]:
        paths = set(patterns)
        for pattern in [path for path in paths if "*" in path and " " not in path]:
            all_paths = (file.path for file in self._workspace.list_files(self._commit))
            # In a shell, a wildcard does not match a slash.
            matches = fnmatch.filter(all_paths, pattern)
            paths.update(path for path in matches if path.count("/") == pattern.count("/"))
        return paths


@dataclass
class _TreeChange:
    """The effects of `paths`, which changed. Each is computed once for all of `dependencies`."""

    workspace: Workspace
    commit: str
    graph: ReferenceGraph
    paths: frozenset[str]
    dependencies: Sequence[Dependencies]

    def is_invalidated(self, item: Dependencies) -> bool:
        if item.includes_every_file or not item.paths.isdisjoint(self.paths):
            return True
        if not item.transitive_roots.isdisjoint(self._dependents):
            return True
        if any(not self._own_references[path].isdisjoint(self.paths) for path in item.own_paths):
            return True
        if item.referrers != Referrers.NONE:
            referrers = (path for own in item.own_paths for path in self._referrers.get(own, ()))
            if any(map(item.referrers.includes_path, referrers)):
                return True
        return any(self._matches[term] - item.assigned_paths for term in item.search_terms)

    @cached_property
    def _dependents(self) -> set[str]:
        roots = {path for item in self.dependencies for path in item.transitive_roots}
        self.graph.collect_reachable(roots)
        return self.graph.collect_dependents(self.paths)

    @cached_property
    def _own_references(self) -> dict[str, frozenset[str]]:
        own_paths = {path for item in self.dependencies for path in item.own_paths}
        return self.graph.get_references(own_paths)

    @cached_property
    def _referrers(self) -> dict[str, list[str]]:
        """The changed files that refer to each file."""
        referrers: dict[str, list[str]] = {}
        for path, references in self.graph.get_references(self.paths).items():
            for reference in references:
                referrers.setdefault(reference, []).append(path)
        return referrers

    @cached_property
    def _matches(self) -> dict[str, set[str]]:
        """The changed files that contain each search term."""
        terms = {term for item in self.dependencies for term in item.search_terms}
        matches: dict[str, set[str]] = {term: set() for term in terms}
        paths = list(self.paths)
        for path, content in zip(paths, self.workspace.read_files(self.commit, paths), strict=True):
            lowercase_content = (content or b"").lower()
            for term in terms:
                if term.encode() in lowercase_content:
                    matches[term].add(path)
        return matches


def _collect_search_terms(patterns: Iterable[str]) -> frozenset[str] | None:
    """Return the terms of all `patterns`, or None if one of them may match any file."""
    all_terms: set[str] = set()
    for pattern in patterns:
        if (terms := extract_search_terms(pattern)) is None:
            return None
        all_terms.update(terms)
    return frozenset(all_terms)
