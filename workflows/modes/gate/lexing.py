"""Splits source text into code, string literals and comments, using Pygments."""

import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from pathlib import PurePosixPath
from typing import NamedTuple

from pygments.token import Comment, Name, Punctuation, String, _TokenType
from pygments.util import ClassNotFound
lazy from pygments.lexers import find_lexer_class_by_name, find_lexer_class_for_filename

MAX_LEXED_LENGTH = 1 << 20  # Lexers are regular expressions, and some are slow on a large file.
PYTHON_LANGUAGES = frozenset({"python", "python2", "cython"})
UNKNOWN_LANGUAGE = ""

_INTERPRETER = re.compile(r"#!\s*\S*/(?:env\s+(?:-\S+\s+)*)?([a-z]+)")
# Comments that a compiler, an interpreter or a database acts on.
_DIRECTIVE = re.compile(
    r"#!/|//go:|// ?\+build|/// ?<reference|/\*[+!]"
    r"|#\s*(?:syntax=|escape=|frozen_string_literal:|(?:-\*-\s*)?(?:en)?coding[:=])"
)
# Each pattern has one group, so that `split` returns the comments at the odd indexes.
_LINE_COMMENT = re.compile(r"^([ \t]*(?:#(?!!/)|//).*)", re.MULTILINE)
_HTML_COMMENT = re.compile(r"(<!--(?:(?!<!--).)*?-->)", re.DOTALL)


class FragmentKind(Enum):
    CODE = auto()
    LITERAL = auto()  # A string, in which whitespace is content.
    COMMENT = auto()  # A docstring is also a comment.
    CONTINUATION = auto()  # A line break that does not end a statement.


class Fragment(NamedTuple):
    kind: FragmentKind
    text: str


def detect_language(path: str, text: str) -> str:
    """Return the Pygments alias of the file's language, from its name or its `#!` line."""
    lexer_class = find_lexer_class_for_filename(PurePosixPath(path).name, text[:MAX_LEXED_LENGTH])
    if not lexer_class and (interpreter := _INTERPRETER.match(text)):
        try:
            lexer_class = find_lexer_class_by_name(interpreter[1].replace("node", "javascript"))
        except ClassNotFound:
            return UNKNOWN_LANGUAGE
    return lexer_class.aliases[0] if lexer_class and lexer_class.aliases else UNKNOWN_LANGUAGE


def split_fragments(text: str, language: str) -> list[Fragment]:
    """Return the fragments whose concatenation is `text`, which must end with a newline.

    Without a usable lexer, only whole lines that start with `#` or `//` are comments.
    """
    if language == "markdown":  # Its lexer does not recognize comments.
        return _split_at_comments(text, _HTML_COMMENT)
    if language in (UNKNOWN_LANGUAGE, "text") or len(text) > MAX_LEXED_LENGTH:
        return _split_at_comments(text, _LINE_COMMENT)
    lexer = find_lexer_class_by_name(language)()
    tokens = [(token_type, value) for _, token_type, value in lexer.get_tokens_unprocessed(text)]
    if "".join(value for _, value in tokens) != text:
        return _split_at_comments(text, _LINE_COMMENT)
    if language in PYTHON_LANGUAGES:
        return list(_classify_python_tokens(tokens))
    return [Fragment(_classify_token(token_type, value), value) for token_type, value in tokens]


def _split_at_comments(text: str, comment_pattern: re.Pattern[str]) -> list[Fragment]:
    return [
        Fragment(FragmentKind.COMMENT if index % 2 else FragmentKind.CODE, part)
        for index, part in enumerate(comment_pattern.split(text))
    ]


def _classify_token(token_type: _TokenType, value: str) -> FragmentKind:
    if value == "\\\n":
        return FragmentKind.CONTINUATION
    categories = token_type.split()  # The type itself and its ancestors.
    # Pygments classifies `#include`, `#[derive]` and `<?php` as kinds of comment.
    if Comment.Preproc in categories or Comment.PreprocFile in categories:
        return FragmentKind.CODE
    if Comment in categories:
        return FragmentKind.CODE if _DIRECTIVE.match(value) else FragmentKind.COMMENT
    if String.Doc in categories:
        return FragmentKind.COMMENT
    is_quoted_key = Name.Tag in categories and value.startswith('"')
    return FragmentKind.LITERAL if String in categories or is_quoted_key else FragmentKind.CODE


def _classify_python_tokens(tokens: Iterable[tuple[_TokenType, str]]) -> Iterator[Fragment]:
    """Classify `tokens` by statement, to recognize docstrings and line breaks inside brackets."""
    statement: list[Fragment] = []
    bracket_depth = 0
    for token_type, value in tokens:
        categories = token_type.split()
        # Pygments calls any triple-quoted string that starts a line a docstring, even an argument.
        kind = _classify_token(String if String.Doc in categories else token_type, value)
        if Punctuation in categories:
            bracket_depth += (value in ("(", "[", "{")) - (value in (")", "]", "}"))
        is_line_break = kind is FragmentKind.CODE and value.isspace() and "\n" in value
        if is_line_break and bracket_depth > 0:
            kind = FragmentKind.CONTINUATION
        statement.append(Fragment(kind, value))
        if is_line_break and bracket_depth <= 0:
            yield from _mark_docstring(statement)
            statement = []
    yield from statement


def _mark_docstring(statement: list[Fragment]) -> list[Fragment]:
    """Turn the strings of `statement` into comments if it contains nothing else."""
    if any(kind is FragmentKind.CODE and text.strip() for kind, text in statement):
        return statement
    return [
        Fragment(FragmentKind.COMMENT if kind is FragmentKind.LITERAL else kind, text)
        for kind, text in statement
    ]
