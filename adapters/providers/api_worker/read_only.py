"""The tools that read, list and search the working tree. Their docstrings are for the model."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import PurePosixPath
from typing import Annotated

import regex
from pydantic import Field

from relook.adapters.providers.api_worker.events import write_event
from relook.adapters.providers.api_worker.tree import ToolError, WorkingTree
from relook.adapters.symbols.languages import get_grammar, is_code_path
from relook.adapters.symbols.outline import extract_outline

MAX_READ_LENGTH = 64_000  # Of the lines that one call returns.
MAX_LINE_LENGTH = 256_000  # A line is returned whole or not at all, so a read is never overstated.
MAX_RESULT_COUNT = 200
MAX_MATCH_LENGTH = 300
SEARCH_TIMEOUT_SECONDS = 30

LineNumber = Annotated[int, Field(ge=1)]


class ReadOnlyTools:
    def __init__(self, tree: WorkingTree) -> None:
        self._tree = tree

    def read_file(
        self, path: str, first_line: LineNumber = 1, last_line: LineNumber | None = None
    ) -> str:
        """Return a text file with line numbers, or the given range of its lines."""
        resolved_path = self._tree.resolve_path(path)
        try:
            lines = self._tree.read_lines(resolved_path)
        except FileNotFoundError:  # The reply may depend on the file's absence.
            write_event("read", path=str(resolved_path), first_line=1, last_line=0)
            raise
        selected_lines = _select_leading_lines(lines[first_line - 1 : last_line])
        end_line = first_line + len(selected_lines) - 1
        # `link/../name` is not `name`, so a path with `..` is reported only as it resolves.
        given_path = resolved_path if ".." in PurePosixPath(path).parts else PurePosixPath(path)
        for name in dict.fromkeys([resolved_path, given_path]):
            write_event("read", path=str(name), first_line=first_line, last_line=end_line)
        numbered_lines = [f"{n}\t{line}" for n, line in enumerate(selected_lines, first_line)]
        if end_line < len(lines) or not selected_lines:
            numbered_lines.append(f"[The file has {len(lines)} lines.]")
        return "\n".join(numbered_lines)

    def list_files(self, path: str = ".", glob: str = "*") -> str:
        """List the files below a directory, recursively. `glob` filters them, as in `*.py`."""
        return _format_results(map(str, self._iter_paths(path, glob)))

    def search_files(self, pattern: str, path: str = ".", glob: str = "*") -> str:
        """Return the lines that match the regular expression `pattern`, in files below `path`."""
        write_event("search", pattern=pattern)
        try:
            return _format_results(self._iter_matches(regex.compile(pattern), path, glob))
        except regex.error as error:
            raise ToolError(f"the pattern is invalid: {error}") from None
        except TimeoutError:
            message = f"the search exceeded {SEARCH_TIMEOUT_SECONDS} s; narrow its pattern or path"
            raise ToolError(message) from None

    def find_references(self, name: str) -> str:
        """Return the definitions and uses of an unqualified identifier in the source files."""
        write_event("search", pattern=re.escape(name))
        return _format_results(self._iter_references(name))

    def _iter_paths(self, path: str, glob: str) -> Iterator[PurePosixPath]:
        for file_path in self._tree.iter_files(self._tree.resolve_path(path)):
            if fnmatchcase(file_path.name, glob) or file_path.full_match(glob):
                yield file_path

    def _iter_text_files(self, path: str, glob: str) -> Iterator[tuple[PurePosixPath, list[str]]]:
        for file_path in self._iter_paths(path, glob):
            with suppress(ToolError, OSError):  # It is binary, a symlink, or otherwise unreadable.
                yield file_path, self._tree.read_lines(file_path)

    def _iter_matches(self, pattern: regex.Pattern[str], path: str, glob: str) -> Iterator[str]:
        deadline = time.monotonic() + SEARCH_TIMEOUT_SECONDS
        for file_path, lines in self._iter_text_files(path, glob):
            for line_number, line in enumerate(lines, 1):
                if (remaining_seconds := deadline - time.monotonic()) <= 0:
                    raise TimeoutError
                if pattern.search(line, timeout=remaining_seconds):
                    yield f"{file_path}:{line_number}: {line[:MAX_MATCH_LENGTH]}"

    def _iter_references(self, name: str) -> Iterator[str]:
        for path, lines in self._iter_text_files(".", "*"):
            if not is_code_path(str(path)) or name not in (text := "\n".join(lines)):
                continue
            outline = extract_outline(text.encode(), get_grammar(str(path)))
            labels = dict.fromkeys(outline.references.get(name, ()), "use")
            for definition in outline.definitions:
                if definition.name == name:
                    labels[definition.first_line] = f"definition, to line {definition.last_line}"
            for line_number, label in sorted(labels.items()):
                yield f"{path}:{line_number} ({label}): {lines[line_number - 1][:MAX_MATCH_LENGTH]}"


def _select_leading_lines(lines: list[str]) -> list[str]:
    """Return the leading `lines` that fit in `MAX_READ_LENGTH`, or else only the first."""
    if lines and len(lines[0]) > MAX_LINE_LENGTH:
        raise ToolError(f"the first of these lines has more than {MAX_LINE_LENGTH} characters")
    total_length = 0
    for index, line in enumerate(lines):
        total_length += len(line) + 1
        if index and total_length > MAX_READ_LENGTH:
            return lines[:index]
    return lines


def _format_results(results: Iterator[str]) -> str:
    lines = list(islice(results, MAX_RESULT_COUNT + 1))
    if len(lines) > MAX_RESULT_COUNT:
        lines[-1] = f"[Only the first {MAX_RESULT_COUNT} results are shown.]"
    return "\n".join(lines) or "[No results.]"
