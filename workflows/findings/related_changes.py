"""Finds the changed code, in any file and language, on which some lines depend.

Code is compared in blocks: top-level statements and function definitions. Blocks are related by
name, so two unrelated definitions of one name cause a false match.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from relook.workflows.core.context import AnyContext
from relook.workflows.core.paths import get_module_name, is_test
from relook.workflows.core.text import split_code_lines, split_source_lines
from relook.workflows.findings.surroundings import BLOCK_START, get_defined_name

MAX_INDIRECTION_COUNT = 3  # The unchanged functions between a finding and the changed code.
MAX_CALLER_FILE_COUNT = 200

_NESTED_DEFINITION = re.compile(
    r"\s+(?:\w+ +){0,3}(?:def|fn|func|fun|function|public|private|protected) +[^=;]{1,200}?\("
)
_IMPORT = re.compile(r"(?:import|from|use|using)\b|.{0,200}\brequire\(")
_IMPORT_KEYWORDS = frozenset({"import", "from", "use", "using", "as", "const", "require"})
_COMMENT_PREFIXES = ("# ", "//", "/*")
_PROSE_SUFFIXES = (".md", ".rst")
_DATA_SUFFIXES = tuple(".json .yaml .yml .toml .ini .cfg .conf .xml .csv .sql .txt .html".split())
_WORD = re.compile(r"\w+")


class Block(NamedTuple):
    path: str
    code: str  # Without blank lines and indentation.

    @property
    def names(self) -> set[str]:
        """The names by which other code refers to it."""
        if self.path.endswith(_DATA_SUFFIXES):
            return {get_module_name(self.path)}
        if self.path.endswith(_PROSE_SUFFIXES) or self.code.startswith(_COMMENT_PREFIXES):
            return set()
        if self.is_import:
            return self.words - _IMPORT_KEYWORDS
        return set(filter(None, [get_defined_name(self.code)]))

    @property
    def words(self) -> set[str]:
        return set(_WORD.findall(self.code))

    @property
    def is_import(self) -> bool:
        return bool(_IMPORT.match(self.code))

    def calls_any(self, names: Iterable[str]) -> bool:
        return any(re.search(rf"\b{re.escape(name)}\(", self.code) for name in names)


class ChangedBlocks:
    """The blocks that only one of `old_commit` and `new_commit` has. Moved ones are unchanged."""

    def __init__(self, context: AnyContext, old_commit: str, new_commit: str) -> None:
        self._workspace = context.workspace
        self._old_commit, self._new_commit = old_commit, new_commit
        changes = self._workspace.list_changes(old_commit, new_commit)
        new_paths = {
            change.old_path or change.path: change.path
            for change in changes
            if not change.skip_reason
        }
        old_blocks = Counter(
            block._replace(path=new_paths[block.path])
            for block in self._read_blocks(old_commit, list(new_paths))
        )
        new_blocks = Counter(self._read_blocks(new_commit, list(new_paths.values())))
        self._removed, self._added = set(old_blocks - new_blocks), set(new_blocks - old_blocks)
        moved_code = {block.code for block in self._removed if not block.is_import}
        moved_code &= {block.code for block in self._added}
        self._blocks = {
            block for block in self._removed | self._added if block.code not in moved_code
        }
        self._added_paths = {change.path for change in changes if change.status == "added"}

    def find_related_blocks(
        self, path: str, lines: Sequence[str], first_line: int, last_line: int
    ) -> set[Block]:
        """Return the changed blocks that contain, are used by, or call that range of `lines`."""
        enclosing_blocks = {
            block
            for start, stop, block in _split_blocks(path, lines)
            if start < last_line and first_line <= stop
        }
        words = {*block.words for block in enclosing_blocks}
        names = {*block.names for block in enclosing_blocks if not block.is_import}
        related_blocks = {*self._origins_by_name.get(word, ()) for word in words}
        for block in self._blocks:
            is_local = block.path == path
            is_local_import = is_local and block.is_import and not block.names.isdisjoint(words)
            is_caller = (is_local or not is_test(block.path)) and block.calls_any(names)
            if block in enclosing_blocks or is_local_import or is_caller:
                related_blocks.add(block)
        return related_blocks

    def is_copy(self, block: Block) -> bool:
        """Return whether `block` is in an added file, and the old commit has the same code."""
        if block.path not in self._added_paths:
            return False
        names = sorted(block.names or block.words)[:1]
        paths = self._workspace.find_files_with_words(self._old_commit, names)
        old_blocks = self._read_blocks(self._old_commit, paths[:MAX_CALLER_FILE_COUNT])
        return any(old_block.code == block.code for old_block in old_blocks)

    @cached_property
    def _origins_by_name(self) -> dict[str, set[Block]]:
        """The changed blocks that each name defines, or reaches through unchanged definitions."""
        origins: dict[str, set[Block]] = defaultdict(set)
        for block in filter(_is_exported, self._blocks):
            for name in block.names:
                origins[name].add(block)
        new_names = set(origins)
        for _ in range(MAX_INDIRECTION_COUNT):
            paths = self._workspace.find_files_with_words(self._new_commit, sorted(new_names))
            known_names = set(origins)
            blocks = self._read_blocks(self._new_commit, paths[:MAX_CALLER_FILE_COUNT])
            for block in filter(_is_exported, blocks):
                if used_origins := {*origins[word] for word in block.words & new_names}:
                    for name in block.names:
                        origins[name] |= used_origins
            new_names = origins.keys() - known_names
        return origins

    def _read_blocks(self, commit: str, paths: Sequence[str]) -> list[Block]:
        contents = self._workspace.read_files(commit, paths) if paths else ()
        return [
            block
            for path, content in zip(paths, contents, strict=True)
            for _, _, block in _split_blocks(path, split_source_lines(content or b""))
        ]


@lru_cache(maxsize=4)  # Each finding of each job in a review needs the same comparison.
def compare_blocks(context: AnyContext, old_commit: str, new_commit: str) -> ChangedBlocks:
    return ChangedBlocks(context, old_commit, new_commit)


def hash_blocks(blocks: Iterable[Block]) -> str:
    """Return a hash of `blocks`, or "" if there are none."""
    text = "\0".join(sorted(block.code for block in blocks))
    return text and hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _is_exported(block: Block) -> bool:
    """Return whether the names of `block` can affect the product code of another file."""
    return not (block.is_import or is_test(block.path))


def _split_blocks(path: str, lines: Sequence[str]) -> Iterator[tuple[int, int, Block]]:
    """Yield each block of `lines`, after the start and stop indexes of its lines."""
    starts = [
        index
        for index, line in enumerate(lines)
        if index == 0 or BLOCK_START.match(line) or _NESTED_DEFINITION.match(line)
    ]
    for start, stop in zip(starts, [*starts[1:], len(lines)], strict=False):
        if code_lines := split_code_lines("\n".join(lines[start:stop])):
            yield start, stop, Block(path, "\n".join(code_lines))
