"""Finds and ranks the callers, callees and tests of a file's changed definitions.

Names are matched without type information. A match ranks higher if its name is rare, and if one of
the two files names the other's module.
"""

import math
import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from functools import cached_property, lru_cache
from heapq import nlargest, nsmallest
from typing import Literal, NamedTuple

from relook.adapters.symbols.index import SymbolIndex
from relook.adapters.symbols.languages import can_share_symbols
from relook.adapters.symbols.outline import Outline
from relook.workflows.core.paths import get_module_name, is_test
from relook.workflows.review.changed_symbols import ChangedSymbols

type Relation = Literal["caller", "callee", "test", "declaration", "similar"]

MAX_FILES_PER_NAME = 12  # The closest files that have a name are parsed.
MAX_MATCHES_PER_FILE = 16  # For one changed file.
MAX_REFERENCES_PER_FILE = 2  # To one name.
MAX_SIMILAR_FILE_COUNT = 24
MIN_SIMILARITY = 0.1  # One introduced or dropped name that ten other files have.
MAX_DEFINITION_LINES = 20
MARGIN_LINES = 3  # On each side of a reference.

# How closely a file is tied to the changed file.
_UNRELATED, _SAME_DIRECTORY, _IMPORTED = 1, 2, 4
_REPEAT_PENALTY = 0.5  # For each better match in the same file, so that more files are shown.


class CodeMatch(NamedTuple):
    """A range of lines in `path` that has `relation` to the name `symbol`."""

    score: float
    path: str
    first_line: int
    last_line: int
    relation: Relation
    symbol: str
    enclosing_name: str | None = None


class RelatedCodeFinder:
    """Searches `index`, except the paths for which `is_excluded` is true.

    `get_added_lines` returns the numbers of the lines that the change adds to a path.
    """

    def __init__(
        self,
        index: SymbolIndex,
        is_excluded: Callable[[str], bool],
        get_added_lines: Callable[[str], Container[int]],
    ) -> None:
        self._index = index
        self._is_excluded = is_excluded
        self._get_added_lines = get_added_lines

    def find_matches(self, path: str, symbols: ChangedSymbols) -> list[CodeMatch]:
        """Return the best matches for the `symbols` of the changed file `path`, best first."""
        return _select_matches(
            [
                *self._find_callers(path, symbols),
                *self._find_callees(path, symbols),
                *self._find_similar_code(path, symbols),
            ]
        )

    def _find_callers(self, path: str, symbols: ChangedSymbols) -> Iterator[CodeMatch]:
        for name, weight in symbols.defined_names.items():
            importers = self._index.find_paths(f"{name} {_get_import_name(path)}") or frozenset()
            candidates = self._index.find_paths(name) or importers
            matches = []
            for other_path, affinity, outline in self._parse_closest(path, candidates, importers):
                declarations = list(_match_definitions(other_path, outline, name, "declaration"))
                if declarations and affinity == _UNRELATED:
                    continue  # Its references are to its own definition.
                matches += [
                    match._replace(score=match.score * weight * affinity)
                    for match in (*_match_references(other_path, outline, name), *declarations[:1])
                ]
            yield from _discount_matches(matches, len(candidates))

    def _find_callees(self, path: str, symbols: ChangedSymbols) -> Iterator[CodeMatch]:
        imported_paths = {
            other_path
            for word in symbols.words
            if len(module_paths := self._paths_by_import_name.get(word, ())) <= MAX_FILES_PER_NAME
            for other_path in module_paths
        }
        for name, weight in symbols.used_names.items():
            candidates = self._index.find_paths(name)
            if candidates is None:
                candidates = frozenset(imported_paths)
            # A name that is not called may be a local variable, so the files must be related.
            min_affinity = _UNRELATED if name in symbols.called_names else _SAME_DIRECTORY
            matches = [
                match._replace(score=match.score * weight * affinity)
                for other_path, affinity, outline in self._parse_closest(
                    path, candidates, imported_paths
                )
                if affinity >= min_affinity and (is_test(path) or not is_test(other_path))
                for match in _match_definitions(other_path, outline, name, "callee")
            ]
            yield from _discount_matches(matches, len(matches) ** 2)

    def _find_similar_code(self, path: str, symbols: ChangedSymbols) -> Iterator[CodeMatch]:
        """Yield the unedited lines that share rare names with the edit, and may need it too."""
        name_scores, candidates = {}, set[str]()
        for name, weight in symbols.edited_names.items():
            if paths := (self._index.find_paths(name) or frozenset()) - {path}:
                name_scores[name] = weight / len(paths)
                if len(paths) <= MAX_FILES_PER_NAME:
                    candidates |= paths
        sources = (
            other_path for other_path in candidates if is_test(path) or not is_test(other_path)
        )
        for other_path, _, outline in self._parse_closest(
            path, sources, frozenset(), MAX_SIMILAR_FILE_COUNT
        ):
            added_lines = self._get_added_lines(other_path)
            names_by_line = defaultdict(list)
            for name in name_scores:
                for line in outline.references.get(name, ()):
                    if line not in added_lines:
                        names_by_line[line].append(name)
            scores = {
                line: sum(map(name_scores.__getitem__, names))
                for line, names in names_by_line.items()
            }
            for line in nlargest(MAX_REFERENCES_PER_FILE, sorted(scores), scores.__getitem__):
                name = max(names_by_line[line], key=name_scores.__getitem__)
                if scores[line] >= MIN_SIMILARITY:
                    yield _match_line(other_path, outline, line, "similar", name)._replace(
                        score=scores[line]
                    )

    def _parse_closest(
        self,
        path: str,
        candidates: Iterable[str],
        linked_paths: Container[str],
        max_count: int = MAX_FILES_PER_NAME,
    ) -> Iterator[tuple[str, int, Outline]]:
        """Yield the `candidates` that are closest to `path`, with their affinities and outlines."""
        directory = posixpath.dirname(path)

        def get_affinity(other_path: str) -> int:
            if other_path in linked_paths:
                return _IMPORTED
            return _SAME_DIRECTORY if other_path.rpartition("/")[0] == directory else _UNRELATED

        def get_rank(other_path: str) -> tuple[int, int, str]:
            shared_length = _measure_shared_path(path, other_path)
            return -get_affinity(other_path), -shared_length, other_path

        eligible_paths = (
            other_path
            for other_path in candidates
            if other_path != path
            and can_share_symbols(path, other_path)
            and not self._is_excluded(other_path)
        )
        blobs = {
            other_path: self._index.blobs_by_path[other_path]
            for other_path in nsmallest(max_count, eligible_paths, get_rank)
        }
        for other_path, outline in self._index.get_outlines(blobs).items():
            yield other_path, get_affinity(other_path), outline

    @cached_property
    def _paths_by_import_name(self) -> dict[str, list[str]]:
        paths_by_name = defaultdict(list)
        for path in self._index.blobs_by_path:
            paths_by_name[_get_import_name(path)].append(path)
        return paths_by_name


@lru_cache(maxsize=4096)
def _measure_shared_path(path: str, other_path: str) -> int:
    return len(posixpath.commonpath([path, other_path]))


def _get_import_name(path: str) -> str:
    """Return the word by which another file imports `path`. Go imports whole directories."""
    if path.endswith(".go") and "/" in path:
        return path.split("/")[-2]
    return get_module_name(path)


def _match_references(path: str, outline: Outline, name: str) -> list[CodeMatch]:
    relation: Relation = "test" if is_test(path) else "caller"
    matches: list[CodeMatch] = []
    top_level_matches = []
    for line in outline.references.get(name, ()):
        match = _match_line(path, outline, line, relation, name)
        if not match.enclosing_name:
            top_level_matches.append(match)
        elif not matches or match.first_line > matches[-1].last_line:
            matches.append(match)
            if len(matches) == MAX_REFERENCES_PER_FILE:
                break
    # The first top-level reference is usually the import, which says the least.
    return matches or top_level_matches[1 : MAX_REFERENCES_PER_FILE + 1] or top_level_matches


def _match_line(path: str, outline: Outline, line: int, relation: Relation, name: str) -> CodeMatch:
    """Return `line` with a margin that stays inside its definition. A top-level line has none."""
    if not (enclosing := outline.list_enclosing_definitions(line)):
        return CodeMatch(1.0, path, line, line, relation, name)
    first_line = max(enclosing[-1].first_line, line - MARGIN_LINES)
    last_line = min(enclosing[-1].last_line, line + MARGIN_LINES)
    return CodeMatch(1.0, path, first_line, last_line, relation, name, enclosing[-1].name)


def _match_definitions(
    path: str, outline: Outline, name: str, relation: Relation
) -> Iterator[CodeMatch]:
    for definition in outline.definitions:
        if definition.name == name:
            last_line = min(definition.last_line, definition.first_line + MAX_DEFINITION_LINES - 1)
            yield CodeMatch(1.0, path, definition.first_line, last_line, relation, name)


def _discount_matches(matches: list[CodeMatch], ambiguity: int) -> Iterator[CodeMatch]:
    return (match._replace(score=match.score / math.sqrt(ambiguity)) for match in matches)


def _select_matches(matches: Iterable[CodeMatch]) -> list[CodeMatch]:
    """Return the best `matches` that do not overlap, preferring those in different files."""

    def get_rank(match: CodeMatch) -> tuple[float, str, int, str]:
        return -match.score, match.path, match.first_line, match.symbol

    selected: list[CodeMatch] = []
    covered_lines: dict[str, set[int]] = defaultdict(set)
    match_counts = Counter[str]()
    for match in sorted(matches, key=get_rank):
        lines = range(match.first_line, match.last_line + 1)
        if covered_lines[match.path].isdisjoint(lines):
            penalty = _REPEAT_PENALTY ** match_counts[match.path]
            selected.append(match._replace(score=match.score * penalty))
            covered_lines[match.path].update(lines)
            match_counts[match.path] += 1
    return nsmallest(MAX_MATCHES_PER_FILE, selected, get_rank)
