"""Reads the code that is related to each changed file, within a byte budget."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache, lru_cache
from pathlib import Path

from relook.adapters.symbols.index import SymbolIndex, query_index
from relook.adapters.symbols.languages import is_code_path
from relook.engine.values import Value
from relook.workflows.core.context import AnyContext
from relook.workflows.core.text import split_source_lines
from relook.workflows.findings.removals import ChangedLines
from relook.workflows.review.changed_symbols import find_changed_symbols
from relook.workflows.review.related_code import CodeMatch, RelatedCodeFinder, Relation

MAX_SNIPPET_BYTES_PER_FILE = 6 << 10
MAX_LINE_LENGTH = 200
_LABEL_BYTES = 32  # The fixed words and the line number in a snippet's heading.


class Snippet(Value):
    """Lines of another file that are related to the name `symbol`."""

    path: str
    line: int  # The first one.
    relation: Relation
    symbol: str
    text: str
    enclosing_name: str | None = None  # The definition that contains the lines.

    @property
    def heading(self) -> str:
        suffix = f", in {self.enclosing_name}" if self.enclosing_name else ""
        return f"{self.path}:{self.line} ({self.relation}: {self.symbol}{suffix})"

    @property
    def size_bytes(self) -> int:
        """Its size in a prompt, as an upper bound that does not depend on `line`."""
        parts = (self.path, self.symbol, self.enclosing_name or "", self.text)
        return _LABEL_BYTES + len("".join(parts).encode())


def find_snippets(
    context: AnyContext, base: str, head: str, paths: Collection[str]
) -> dict[str, tuple[Snippet, ...]]:
    """Return the related code in `head` of each changed code file in `paths`, best first."""
    if base == head:
        return {}
    found = get_found_snippets(base, head, context.config.exclude)
    if new_paths := [path for path in paths if is_code_path(path) and path not in found]:
        found |= dict.fromkeys(new_paths, ()) | _search_snippets(context, base, head, new_paths)
    return {path: found[path] for path in paths if path in found}


@lru_cache(maxsize=2)
def get_found_snippets(
    base: str, head: str, exclude: tuple[str, ...]
) -> dict[str, tuple[Snippet, ...]]:
    """Return the earlier results by path, which the banner, cache lookups and prompts all need."""
    return {}


def _search_snippets(
    context: AnyContext, base: str, head: str, paths: Collection[str]
) -> dict[str, tuple[Snippet, ...]]:
    @cache
    def get_added_lines(path: str) -> set[int]:
        return ChangedLines.from_patch(context.get_patches(base, head).get(path, "")).added

    def find_matches(index: SymbolIndex) -> dict[str, list[CodeMatch]]:
        finder = RelatedCodeFinder(index, cache(context.is_excluded), get_added_lines)
        symbols_by_path = find_changed_symbols(context, index, base, head, paths)
        return {path: finder.find_matches(path, item) for path, item in symbols_by_path.items()}

    matches_by_path = _query_index(context, head, find_matches)
    snippets = _read_snippets(context, head, matches_by_path)
    return {
        path: tuple(fit_snippets(map(snippets.__getitem__, matches), MAX_SNIPPET_BYTES_PER_FILE))
        for path, matches in matches_by_path.items()
    }


def list_changed_names(context: AnyContext, base: str, head: str) -> set[str]:
    """Return the names of the definitions that were edited or removed from `base` to `head`."""

    def find_names(index: SymbolIndex) -> set[str]:
        symbols = find_changed_symbols(context, index, base, head, context.get_patches(base, head))
        return {name for item in symbols.values() for name in item.defined_names}

    return _query_index(context, head, find_names)


def fit_snippets(snippets: Iterable[Snippet], max_bytes: int) -> Iterator[Snippet]:
    """Yield each of `snippets` that fits in what the earlier ones leave of `max_bytes`."""
    for snippet in snippets:
        if snippet.size_bytes <= max_bytes:
            max_bytes -= snippet.size_bytes
            yield snippet


def _query_index[ResultT](
    context: AnyContext, commit: str, query: Callable[[SymbolIndex], ResultT]
) -> ResultT:
    directory = context.config.symbol_index_path
    return query_index(Path(directory) if directory else None, context.workspace, commit, query)


def _read_snippets(
    context: AnyContext, commit: str, matches_by_path: Mapping[str, list[CodeMatch]]
) -> dict[CodeMatch, Snippet]:
    matches_by_source = defaultdict(list)
    for match in [*matches for matches in matches_by_path.values()]:
        matches_by_source[match.path].append(match)
    snippets = {}
    contents = context.workspace.read_files(commit, matches_by_source)
    for matches, content in zip(matches_by_source.values(), contents, strict=True):
        lines = split_source_lines(content or b"")
        for match in matches:
            excerpt = lines[match.first_line - 1 : match.last_line]
            snippets[match] = Snippet(
                path=match.path,
                line=match.first_line,
                relation=match.relation,
                symbol=match.symbol,
                text="\n".join(line[:MAX_LINE_LENGTH] for line in excerpt),
                enclosing_name=match.enclosing_name,
            )
    return snippets
