"""Determines which definitions a change edits or removes, and which names its code uses."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from heapq import nsmallest

from relook.adapters.git.workspace import Change
from relook.adapters.symbols.index import MAX_SOURCE_BYTES, SymbolIndex
from relook.adapters.symbols.languages import is_code_path
from relook.adapters.symbols.outline import Definition, Outline
from relook.workflows.core.context import AnyContext
from relook.workflows.core.paths import get_module_name
from relook.workflows.core.text import split_source_lines
from relook.workflows.findings.removals import ChangedLines

MAX_NAME_COUNT = 30  # Of each kind, for one file.

# How likely it is that code which is related by a name matters to the change.
REMOVED_WEIGHT = 2.0
CHANGED_WEIGHT = 1.0
NEARBY_WEIGHT = 0.3  # An enclosing class, or a call on an unchanged line of a changed definition.

_CALL = re.compile(r"\b(\w+)[(!<]")
_IMPORTABLE_NAME = re.compile(r"[\w-]+")
_IMPLICITLY_CALLED_NAME = re.compile(r"__\w+__|constructor|initialize|main")


@dataclass
class ChangedSymbols:
    """The names that one file's change involves, each with its weight."""

    defined_names: dict[str, float] = field(default_factory=dict)
    used_names: dict[str, float] = field(default_factory=dict)
    # Every name on a changed line. One that only the old or the new lines have weighs more.
    edited_names: dict[str, float] = field(default_factory=dict)
    called_names: set[str] = field(default_factory=set)
    words: set[str] = field(default_factory=set)  # These include the modules that it imports.

    def add_version(self, outline: Outline, lines: list[str], changed_lines: set[int]) -> None:
        """Add the names at `changed_lines` of the file's old or new version."""
        code_lines = {
            number for number in changed_lines if number <= len(lines) and lines[number - 1].strip()
        }
        nearby_lines = self._add_definitions(outline.definitions, code_lines)
        called_names = {
            name
            for number in nearby_lines | code_lines
            for name in _CALL.findall(lines[number - 1])
        }
        for name, reference_lines in outline.references.items():
            if not code_lines.isdisjoint(reference_lines):
                _raise_weight(self.used_names, name, CHANGED_WEIGHT)
                is_on_both_sides = name in self.edited_names
                self.edited_names[name] = NEARBY_WEIGHT if is_on_both_sides else CHANGED_WEIGHT
            elif name in called_names:
                _raise_weight(self.used_names, name, NEARBY_WEIGHT)
        self.called_names |= called_names
        self.words.update(_IMPORTABLE_NAME.findall("\n".join(lines)))

    def _add_definitions(self, definitions: list[Definition], changed_lines: set[int]) -> set[int]:
        """Add the definitions around `changed_lines`, and return the lines of the innermost."""
        unassigned_lines, innermost_lines = set(changed_lines), set[int]()
        for definition in reversed(definitions):  # A nested definition precedes its parent.
            span = range(definition.first_line, definition.last_line + 1)
            if changed_lines.isdisjoint(span):
                continue
            if is_innermost := not unassigned_lines.isdisjoint(span):
                innermost_lines.update(span)
            # The callers of a constructor name its class, so its lines are left for the class.
            if not _IMPLICITLY_CALLED_NAME.fullmatch(definition.name):
                weight = CHANGED_WEIGHT if is_innermost else NEARBY_WEIGHT
                _raise_weight(self.defined_names, definition.name, weight)
                unassigned_lines.difference_update(span)
        return innermost_lines


def find_changed_symbols(
    context: AnyContext, index: SymbolIndex, base: str, head: str, paths: Collection[str]
) -> dict[str, ChangedSymbols]:
    """Return the symbols of those `paths` that are code, and differ between `base` and `head`."""
    patches, selected_paths = context.get_patches(base, head), set(filter(is_code_path, paths))
    changes = [
        change
        for change in context.workspace.list_changes(base, head)
        if change.path in selected_paths and change.path in patches
    ]
    old_paths = [change.old_path or change.path for change in changes]
    old_versions = _read_versions(context, index, base, old_paths)
    new_versions = _read_versions(context, index, head, [change.path for change in changes])
    return {
        change.path: _compare_versions(change, patches[change.path], old_version, new_version)
        for change, old_version, new_version in zip(
            changes, old_versions, new_versions, strict=True
        )
    }


type _Version = tuple[Outline, list[str]]


def _read_versions(
    context: AnyContext, index: SymbolIndex, commit: str, paths: list[str]
) -> Iterable[_Version]:
    """Yield the outline and lines of each of `paths`. An absent or huge file has empty ones."""
    selected_paths = set(paths)
    blobs = {
        entry.path: entry.blob
        for entry in context.workspace.list_files(commit)
        if entry.path in selected_paths and entry.kind == "file" and entry.size <= MAX_SOURCE_BYTES
    }
    outlines = index.get_outlines(blobs)
    contents = context.workspace.read_blobs(blobs[path] for path in paths if path in blobs)
    for path in paths:
        if path in blobs:
            yield outlines[path], split_source_lines(next(contents))
        else:
            yield Outline([], {}), []
    next(contents, None)  # Exhausting it lets git exit.


def _compare_versions(change: Change, patch: str, old: _Version, new: _Version) -> ChangedSymbols:
    changed_lines, symbols = ChangedLines.from_patch(patch), ChangedSymbols()
    symbols.add_version(*old, set(changed_lines.removed))
    symbols.add_version(*new, changed_lines.added)
    local_names = {definition.name for definition in new[0].definitions}
    for name in symbols.defined_names.keys() - local_names:
        symbols.defined_names[name] = REMOVED_WEIGHT
    if change.status in ("deleted", "renamed"):  # Its importers are then broken.
        symbols.defined_names[get_module_name(change.old_path or change.path)] = REMOVED_WEIGHT
    for name in local_names:
        symbols.used_names.pop(name, None)
    symbols.defined_names = _select_top_names(symbols.defined_names)
    symbols.used_names = _select_top_names(symbols.used_names)
    symbols.edited_names = _select_top_names(symbols.edited_names)
    return symbols


def _raise_weight(weights: dict[str, float], name: str, weight: float) -> None:
    weights[name] = max(weight, weights.get(name, 0))


def _select_top_names(weights: dict[str, float]) -> dict[str, float]:
    """Keep the highest weights. Among equal ones, a longer name is the more specific."""
    items = weights.items()
    return dict(nsmallest(MAX_NAME_COUNT, items, lambda item: (-item[1], -len(item[0]), item[0])))
