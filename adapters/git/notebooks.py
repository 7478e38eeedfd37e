"""Compares Jupyter notebooks by their source cells, without their outputs and metadata.

Each source line keeps its line number in the JSON file, so a finding names a real line of it.
"""

import json
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

NOTEBOOK_SUFFIX = ".ipynb"
MAX_SOURCE_LINE_COUNT = 20_000  # Comparing more could be slow, so the JSON is compared instead.

_CONTEXT_LINE_COUNT = 3
_NOTICE = "A notebook's source cells, with the line numbers of its JSON; no outputs or metadata."
_JSON_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*:)?|[\[\]{}\n]')
# Between source lines on one line of JSON: within a string, or between the strings of a list.
_INLINE_SEPARATORS = (r"\n", r'\n", "', r'\n","')
_SOURCE_KEY_PATHS = ((None, "cells", None, "source"), (None, "cells", None, "source", None))


class _SourceLine(NamedTuple):
    number: int  # In the JSON file.
    cell_title: str
    cell_type: str
    text: str


class _DiffLine(NamedTuple):
    marker: str
    line: _SourceLine
    old_number: int  # For a line that one side lacks, the number of that side's next line.
    new_number: int


def compare_notebooks(old_content: bytes, new_content: bytes) -> str | None:
    """Return the hunks between the notebooks' sources, or None if one is not in format 4.

    Empty content stands for an absent file. The result starts and ends with a newline.
    """
    try:
        old_lines, new_lines = _list_source_lines(old_content), _list_source_lines(new_content)
    except ValueError, LookupError, TypeError, RecursionError:
        return None
    if max(len(old_lines), len(new_lines)) > MAX_SOURCE_LINE_COUNT:
        return None
    hunks = _split_hunks(list(_compare_lines(old_lines, new_lines)))
    return "\n".join(["", _NOTICE, *map(_format_hunk, hunks), ""])


def encode_quote(quote: str) -> list[str]:
    """Return the ways in which the source code `quote` can appear in a notebook's JSON."""
    encodings = []
    for is_ascii in (False, True):
        lines = [
            json.dumps(line, ensure_ascii=is_ascii)[1:-1] for line in quote.strip().split("\n")
        ]
        encodings.append("\n".join(line.strip() or "\\n" for line in lines))
        encodings += (separator.join(lines) for separator in _INLINE_SEPARATORS)
    return encodings


def _list_source_lines(content: bytes) -> list[_SourceLine]:
    if not content:
        return []
    text = content.decode("utf-8-sig")
    cell_types = [str(cell["cell_type"]) for cell in json.loads(text)["cells"]]
    lines: list[_SourceLine] = []
    for cell_index, strings in groupby(_iter_source_strings(text), lambda item: item[0]):
        cell_type = cell_types[cell_index]
        title = f"cell {cell_index + 1} ({json.dumps(cell_type)[1:-1]})"
        is_line_open = False  # The previous string did not end with a newline.
        for _, number, string in strings:
            for part in re.findall(r".*\n|.+", string):
                line = _SourceLine(number, title, cell_type, "")
                line = lines.pop() if is_line_open else line
                lines.append(line._replace(text=line.text + part.rstrip("\r\n")))
                is_line_open = not part.endswith("\n")
    return lines


def _iter_source_strings(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield the cell index, line number and value of each source string in the valid JSON `text`.

    The `json` module does not report positions.
    """
    key_path: list[str | None] = []  # The key of each open container, or None within an array.
    key, number, cell_index = None, 1, -1
    for match in _JSON_TOKEN.finditer(text):
        token = match[0]
        number += token.count("\n")
        if match[2]:
            key = json.loads(match[1])
        elif match[1]:
            if (*key_path, key) in _SOURCE_KEY_PATHS:
                yield cell_index, number, json.loads(token)
        elif token in "[{":
            cell_index += key_path == [None, "cells"]
            key_path.append(key)
            key = None
        elif token in "]}":
            key_path.pop()
            key = None


def _compare_lines(old: Sequence[_SourceLine], new: Sequence[_SourceLine]) -> Iterator[_DiffLine]:
    def get_number(lines: Sequence[_SourceLine], index: int) -> int:
        return lines[min(index, len(lines) - 1)].number if lines else 1

    old_keys, new_keys = ([(line.cell_type, line.text) for line in side] for side in (old, new))
    groups = SequenceMatcher(None, old_keys, new_keys).get_grouped_opcodes(_CONTEXT_LINE_COUNT)
    for tag, old_start, old_stop, new_start, new_stop in (*group for group in groups):
        old_lines, new_lines = old[old_start:old_stop], new[new_start:new_stop]
        if tag == "equal":
            for old_line, line in zip(old_lines, new_lines, strict=True):
                yield _DiffLine(" ", line, old_line.number, line.number)
            continue
        for line in old_lines:
            yield _DiffLine("-", line, line.number, get_number(new, new_start))
        for line in new_lines:
            yield _DiffLine("+", line, get_number(old, old_stop), line.number)


def _split_hunks(lines: Sequence[_DiffLine]) -> list[list[_DiffLine]]:
    """Start a hunk wherever counting lines would not give a line's number in the JSON file."""
    hunks: list[list[_DiffLine]] = []
    old_number = new_number = 0
    for line in lines:
        is_in_old, is_in_new = line.marker != "+", line.marker != "-"
        has_old_gap = is_in_old and line.old_number != old_number
        if has_old_gap or line.new_number != new_number:
            hunks.append([])
            old_number, new_number = line.old_number, line.new_number
        hunks[-1].append(line)
        old_number, new_number = old_number + is_in_old, new_number + is_in_new
    return hunks


def _format_hunk(lines: Sequence[_DiffLine]) -> str:
    def format_range(start: int, omitted_marker: str) -> str:
        line_count = sum(line.marker != omitted_marker for line in lines)
        return f"{start if line_count else start - 1},{line_count}"  # As git writes an empty one.

    first = lines[0]
    ranges = f"-{format_range(first.old_number, '+')} +{format_range(first.new_number, '-')}"
    header = f"@@ {ranges} @@ {first.line.cell_title}"
    return "\n".join([header, *(line.marker + line.line.text for line in lines)])
