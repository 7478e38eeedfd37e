"""Builds cases from a repository's bug-fix commits.

The reverse of a fix's diff would show the fix as its deleted lines. So a case's head is the tree
from before the fix, and its base is that tree without the faulty definitions: the change adds them.
A control adds a definition that has stayed unchanged since then, so both kinds look the same.
"""

import io
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from relook.adapters.git import case_repository
from relook.adapters.git.case_repository import LogEntry
from relook.adapters.git.objects import is_binary
from relook.adapters.git.workspace import Change, Workspace
from relook.adapters.symbols.index import MAX_SOURCE_BYTES
from relook.adapters.symbols.languages import is_code_path
from relook.adapters.symbols.outline import Definition
from relook.workflows.core.paths import is_test
from relook.workflows.modes.eval.config import Case, Label
from relook.workflows.modes.eval.fix_locations import list_definitions, locate_fix
from relook.workflows.review.skipping import find_generated_files

MAX_SEARCHED_COMMIT_COUNT = 5000
MAX_FIX_FILE_COUNT = 3
MAX_FIX_LINE_COUNT = 30  # Added and removed. A larger commit rarely has just one defect.
MAX_CONTROL_FILE_COUNT = 20  # The files that are searched for one control.

_FIX_SUBJECT = re.compile(r"\b(?:(?:bug|hot)?fix(?:e[sd])?|bug|regression|crash)\b", re.IGNORECASE)
_OTHER_SUBJECT = re.compile(
    r"""\b(?:revert|typos?|spelling|wording|docs?|docstrings?|documentation|comments?|readme|tests?
    |ci|build|tidy|rebase|coverage|lint\w*|style|formatting|whitespace
    |flake8|pep\ ?8|mypy|pyright|clippy|typing|(?:type\ )?annotations?|type\ hints?)\b""",
    re.IGNORECASE | re.VERBOSE,
)
_AUXILIARY_DIRECTORY = re.compile(r"(?:^|/)(?:docs?|examples?|benchmarks?|\.[^/]+)/")


class _Fix(NamedTuple):
    entry: LogEntry
    snapshot: str  # A commit with the source code from just before the fix.
    label: Label
    definitions: Mapping[str, Sequence[Definition]]  # The faulty ones, by path.
    changed_lines: frozenset[str]  # As in its diff.


class HistoryMiner:
    """Reads the history of `head`, and stores the commits of the cases in `workspace`."""

    def __init__(self, workspace: Workspace, head: str, is_excluded: Callable[[str], bool]) -> None:
        self._workspace, self._head, self._is_excluded = workspace, head, is_excluded
        entries = case_repository.list_log_entries(workspace, head, MAX_SEARCHED_COMMIT_COUNT)
        self._entries = {entry.commit: entry for entry in entries}
        self._control_texts: set[bytes] = set()

    def iter_cases(self, fix_count: int, control_count: int) -> Iterator[Case]:
        """Yield cases for up to `fix_count` of the newest fixes, and `control_count` controls."""
        fixes: dict[frozenset[str], _Fix] = {}  # A cherry-picked fix occurs twice.
        for fix in filter(None, map(self._find_fix, self._entries.values())):
            fixes.setdefault(fix.changed_lines, fix)
            if len(fixes) == fix_count:
                break
        for fix in fixes.values():
            case_id = f"fix-{fix.entry.commit[:12]}"
            yield self._create_case(case_id, fix.snapshot, fix.definitions, fix.label)
            if len(self._control_texts) < control_count and (control := self._create_control(fix)):
                yield control

    def _is_product_code(self, path: str) -> bool:
        return is_code_path(path) and not is_test(path) and not _AUXILIARY_DIRECTORY.search(path)

    def _list_code_changes(self, entry: LogEntry) -> list[Change]:
        case_repository.validate_objects(self._workspace, entry.parent, entry.commit)
        changes = self._workspace.list_changes(entry.parent, entry.commit)
        return [change for change in changes if self._is_product_code(change.path)]

    def _read_sources(self, commit: str, paths: Sequence[str]) -> dict[str, bytes]:
        """Return the content of each of `paths` that a review would read."""
        entries = self._workspace.list_files(commit)
        generated_paths = find_generated_files(self._workspace, entries, paths)
        return {
            path: content
            for path, content in zip(paths, self._workspace.read_files(commit, paths), strict=True)
            if content and len(content) <= MAX_SOURCE_BYTES and not is_binary(content)
            if not generated_paths.get(path) and not self._is_excluded(path)
        }

    def _find_fix(self, entry: LogEntry) -> _Fix | None:
        """Return None unless `entry` is a small bug fix inside existing definitions."""
        if not _FIX_SUBJECT.search(entry.subject) or _OTHER_SUBJECT.search(entry.subject):
            return None
        changes = self._list_code_changes(entry)
        if (
            not 0 < len(changes) <= MAX_FIX_FILE_COUNT
            or sum(change.added + change.removed for change in changes) > MAX_FIX_LINE_COUNT
            or any(change.status != "modified" or change.skip_reason for change in changes)
        ):
            return None
        patches = self._workspace.get_patches(entry.parent, entry.commit)
        sources = self._read_sources(entry.parent, [change.path for change in changes])
        locations, definitions = [], defaultdict(list)
        for path, content in sources.items():
            fixed_content = self._workspace.read_file(entry.commit, path) or b""
            for location, definition in locate_fix(path, content, fixed_content, patches[path]):
                locations.append(location)
                definitions[path].append(definition)
        if not locations:
            return None
        label = Label(description=entry.subject, locations=tuple(locations))
        lines = [*patches[path].split("\n") for path in sources]
        changed_lines = frozenset(line for line in lines if line.startswith(("+", "-")))
        snapshot = self._find_snapshot(entry.parent, sources)
        return _Fix(entry, snapshot, label, definitions, changed_lines)

    def _find_snapshot(self, commit: str, sources: Mapping[str, bytes]) -> str:
        """Skip the commits that change no code: they may add the fix's test or changelog entry."""
        while (entry := self._entries.get(commit)) and not self._list_code_changes(entry):
            if list(self._workspace.read_files(entry.parent, sources)) != list(sources.values()):
                break
            commit = entry.parent
        return commit

    def _create_control(self, fix: _Fix) -> Case | None:
        """Select an unchanged definition near `fix`, of about the size of the faulty ones."""
        directories = set(map(posixpath.dirname, fix.definitions))
        paths = [
            entry.path
            for entry in self._workspace.list_files(fix.snapshot)
            if posixpath.dirname(entry.path) in directories and self._is_product_code(entry.path)
        ]
        paths.sort(key=lambda path: path not in fix.definitions)
        sources = self._read_sources(fix.snapshot, paths[:MAX_CONTROL_FILE_COUNT])
        current_sources = self._workspace.read_files(self._head, sources)
        faulty_line_count = sum(map(_count_lines, {*items for items in fix.definitions.values()}))
        candidates = []
        for (path, content), current in zip(sources.items(), current_sources, strict=True):
            unchanged_texts = _index_definitions(path, current or b"").keys() - self._control_texts
            for text, definition in _index_definitions(path, content).items():
                if text in unchanged_texts and definition not in fix.definitions.get(path, ()):
                    size_difference = abs(_count_lines(definition) - faulty_line_count)
                    candidates.append((size_difference, path, definition, text))
        if not candidates:
            return None
        _, path, definition, text = min(candidates)
        self._control_texts.add(text)
        case_id = f"control-{fix.entry.commit[:12]}"
        return self._create_case(case_id, fix.snapshot, {path: [definition]})

    def _create_case(
        self,
        case_id: str,
        snapshot: str,
        definitions: Mapping[str, Sequence[Definition]],
        *labels: Label,
    ) -> Case:
        """Return the case whose change adds `definitions` to the rest of `snapshot`."""
        workspace = self._workspace
        base_contents = {
            entry.raw_path: _remove_definitions(content, definitions[entry.path])
            for entry in workspace.list_files(snapshot)
            if entry.path in definitions and (content := workspace.read_file(snapshot, entry.path))
        }
        base_tree = case_repository.replace_files(workspace, snapshot, base_contents)
        change = case_repository.isolate_change(
            workspace, base_tree, workspace.get_tree_id(snapshot)
        )
        return Case(id=case_id, base=change.base, head=change.head, labels=labels)


def _count_lines(definition: Definition) -> int:
    return definition.last_line - definition.first_line + 1


def _index_definitions(path: str, content: bytes) -> dict[bytes, Definition]:
    """Return the definitions of a file by their text."""
    lines = content.split(b"\n")
    return {
        b"\n".join(lines[item.first_line - 1 : item.last_line]): item
        for item in list_definitions(path, content)
    }


def _remove_definitions(content: bytes, definitions: Sequence[Definition]) -> bytes:
    """Remove `definitions` with the blank lines after each, as if they had never existed."""
    numbers = {*range(item.first_line, item.last_line + 1) for item in definitions}
    kept_lines, is_removed = [], False
    for number, line in enumerate(io.BytesIO(content), 1):
        is_removed = number in numbers or (is_removed and line.isspace())
        if not is_removed:
            kept_lines.append(line)
    return b"".join(kept_lines)
