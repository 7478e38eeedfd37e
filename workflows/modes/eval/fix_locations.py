"""Finds the lines that a bug fix corrected, and the definitions that contain them."""

from bisect import bisect
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from operator import attrgetter

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_for_filename
from pygments.lexers.special import TextLexer
from pygments.token import Comment, String, is_token_subtype
from pygments.util import ClassNotFound

from relook.adapters.git.unified_diff import DiffLine, parse_hunks
from relook.adapters.symbols.languages import get_grammar
from relook.adapters.symbols.outline import Definition, extract_outline
from relook.workflows.modes.eval.config import LineRange

# In a shorter definition, any finding would match the label.
DEFINITION_LINE_COUNTS = range(6, 201)


def list_definitions(path: str, content: bytes) -> list[Definition]:
    """Return the outermost definitions whose length suits a case. They do not overlap."""
    definitions: list[Definition] = []
    for item in extract_outline(content, get_grammar(path)).definitions:
        is_nested = bool(definitions) and item.first_line <= definitions[-1].last_line
        if not is_nested and item.last_line - item.first_line + 1 in DEFINITION_LINE_COUNTS:
            definitions.append(item)
    return definitions


def locate_fix(
    path: str, old_content: bytes, new_content: bytes, patch: str
) -> Iterator[tuple[LineRange, Definition]]:
    """Yield each range of `old_content` whose code `patch` changes, with its definition.

    The range of an insertion is the lines of code around it. Changes to comments, and changes
    outside the result of `list_definitions`, are omitted.
    """
    definitions = list_definitions(path, old_content)
    old_code, new_code = _strip_comments(path, old_content), _strip_comments(path, new_content)
    for previous_line, lines in _iter_edits(patch):
        removed = [line.old_number for line in lines if line.old_number in old_code]
        added = [new_code[line.new_number] for line in lines if line.new_number in new_code]
        if [old_code[number] for number in removed if number] == added:
            continue
        numbers = list(filter(None, removed)) or _find_adjacent_lines(old_code, previous_line)
        for item in definitions:
            span = [number for number in numbers if item.first_line <= number <= item.last_line]
            indent = _measure_indent(old_code.get(item.first_line, ""))
            # An insertion at either end of a definition may be another definition.
            is_new_sibling = not removed and len(span) == 1 and _measure_indent(added[0]) <= indent
            if span and not is_new_sibling:
                yield LineRange(file=path, line_start=span[0], line_end=span[-1]), item


def _find_adjacent_lines(code: dict[int, str], previous_line: int) -> list[int]:
    """Return the numbers of the lines of `code` around an insertion after `previous_line`."""
    numbers = list(code)
    index = bisect(numbers, previous_line)
    return numbers[max(0, index - 1) : index + 1]


def _iter_edits(patch: str) -> Iterator[tuple[int, list[DiffLine]]]:
    """Yield each run of changed lines, after the old number of the line that precedes it."""
    for hunk in parse_hunks(patch):
        previous_line = 0
        for is_context, group in groupby(hunk, attrgetter("is_context")):
            lines = list(group)
            if is_context:
                previous_line = lines[-1].old_number or 0
            else:
                yield previous_line, lines


def _strip_comments(path: str, content: bytes) -> dict[int, str]:
    """Return each line that has code, by number, without its comments and docstrings."""
    lexer: Lexer = TextLexer(stripnl=False)
    with suppress(ClassNotFound):
        lexer = get_lexer_for_filename(path, stripnl=False)
    parts = []
    source = content.decode(errors="replace").replace("\r", "")  # Git counts only line feeds.
    for token_type, text in lexer.get_tokens(source):
        is_directive = token_type in (Comment.Preproc, Comment.PreprocFile)
        is_prose = token_type is String.Doc or (
            is_token_subtype(token_type, Comment) and not is_directive
        )
        parts.append("\n" * text.count("\n") if is_prose else text)
    lines = enumerate("".join(parts).split("\n"), 1)
    return {number: line.rstrip() for number, line in lines if line.strip()}


def _measure_indent(line: str) -> int:
    return len(line) - len(line.lstrip())
