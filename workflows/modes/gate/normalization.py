"""Normalizes a source file, so that two versions can be compared without comments and spacing."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from relook.workflows.modes.gate.lexing import (
    PYTHON_LANGUAGES,
    UNKNOWN_LANGUAGE,
    Fragment,
    FragmentKind,
    split_fragments,
)

_COMMENT_DELIMITERS = "#/*-;%!<>\"'"
_LIST_ITEM_PREFIX = re.compile(r"[ \t]*(?:- +)+")


@dataclass(frozen=True)
class Layout:
    """Which whitespace is significant in a language."""

    token_pattern: str  # Applied to each line. Whitespace that it does not match is ignored.
    has_line_breaks: bool = False
    has_indentation: bool = False
    requires_unix_newlines: bool = False


# In JavaScript, a line break after one of these keywords ends the statement.
_FREE_FORM = Layout(r"(return|throw|yield)\s*$|(\w+|\S)")
_INDENTED = Layout(r"\w+|\S", has_line_breaks=True, has_indentation=True)
# `x = 1` differs from `x=1`, and `rm /tmp /x` from `rm /tmp/x`.
_SHELL = Layout(r"\S+", has_line_breaks=True, requires_unix_newlines=True)
# A recipe is a shell command that starts with a tab. Spaces in an assignment are optional.
_MAKE = Layout(
    r"^([\w.-]+) *([:?+]?=)|(^\t(?=\s*\S)|\S+)", has_line_breaks=True, requires_unix_newlines=True
)
_YAML = Layout(r"[,\[\]{}]|[^\s,\[\]{}]+", has_line_breaks=True, has_indentation=True)
_STYLE_SHEET = Layout(r"[{};:,>]|[^\s{};:,>]+")  # `a .b` differs from `a.b`.
_PROSE = Layout(r"\S+", has_indentation=True)
_UNKNOWN = Layout(r"\S+", has_line_breaks=True, has_indentation=True)

_OTHER_INDENTED_LANGUAGES = "coffeescript elm fsharp gdscript haml haskell nimrod pug sass scala"
_LAYOUT_BY_LANGUAGE = frozendict(
    {
        **dict.fromkeys([*PYTHON_LANGUAGES, *_OTHER_INDENTED_LANGUAGES.split()], _INDENTED),
        **dict.fromkeys(["bash", "docker", "fish", "tcsh"], _SHELL),
        **dict.fromkeys(["css", "less", "scss"], _STYLE_SHEET),
        **dict.fromkeys(["markdown", "restructuredtext"], _PROSE),
        **dict.fromkeys([UNKNOWN_LANGUAGE, "batch", "powershell", "text"], _UNKNOWN),
        "make": _MAKE,
        "yaml": _YAML,
    }
)


@dataclass(frozen=True)
class NormalizedSource:
    """A file's code and comments, separately. Line numbers start at 1."""

    code: list[object]  # Equal for two files that differ only in comments and spacing.
    code_line_numbers: set[int]
    comments: dict[int, str]  # By line number, without whitespace and delimiters.

    @property
    def comment_text(self) -> str:
        return "".join(self.comments.values())


def normalize_source(text: str, language: str) -> NormalizedSource:
    """Normalize `text`. `language` is a result of `detect_language`."""
    layout = _LAYOUT_BY_LANGUAGE.get(language, _FREE_FORM)
    fragments = split_fragments(text.replace("\r\n", "\n") + "\n", language)
    code = list(_iter_code_tokens("".join(map(_mask_fragment, fragments)), layout))
    if layout.requires_unix_newlines and "\r\n" in text:
        code.append("\r\n")

    code_line_numbers = set()
    comment_lines: dict[int, str] = defaultdict(str)
    for line_number, (kind, part) in _split_at_line_breaks(fragments):
        if kind is FragmentKind.COMMENT:
            comment_lines[line_number] += "".join(part.split())
        elif part.strip():
            code_line_numbers.add(line_number)
    comments = {
        line_number: comment
        for line_number, line in comment_lines.items()
        if (comment := line.strip(_COMMENT_DELIMITERS))
    }
    return NormalizedSource(code, code_line_numbers, comments)


def _mask_fragment(fragment: Fragment) -> str:
    """Blank out a comment or a continuation, and escape the whitespace in a string literal."""
    match fragment.kind:
        case FragmentKind.COMMENT:
            return "\n" if "\n" in fragment.text else " "
        case FragmentKind.CONTINUATION:
            return " "
        case FragmentKind.LITERAL:
            return re.sub(r"\s", lambda match: f"\0{ord(match[0])}\0", fragment.text)
        case FragmentKind.CODE:
            return fragment.text


def _iter_code_tokens(code: str, layout: Layout) -> Iterator[object]:
    token_pattern = re.compile(layout.token_pattern)
    open_indents = [""]
    for line in code.split("\n"):
        if not (tokens := token_pattern.findall(line)):
            continue
        if layout.has_indentation:
            yield from _update_indents(open_indents, line)
        yield from tokens
        if layout.has_line_breaks:
            yield "\n"


def _update_indents(open_indents: list[str], line: str) -> list[int]:
    """Update the stack `open_indents` for `line`, and return -1 for each pop and 1 for a push.

    Only the nesting is compared, so indenting a whole file by another width changes nothing.
    """
    indent = line[: len(line) - len(line.lstrip(" \t"))]
    steps = []
    while not indent.startswith(open_indents[-1]):
        open_indents.pop()
        steps.append(-1)
    if indent != open_indents[-1]:
        open_indents.append(indent)
        steps.append(1)
    # The later lines of a YAML list item must align with the text after its hyphen.
    if prefix := _LIST_ITEM_PREFIX.match(line):
        open_indents.append(prefix[0].replace("-", " "))
    return steps


def _split_at_line_breaks(fragments: Iterable[Fragment]) -> Iterator[tuple[int, Fragment]]:
    """Yield each single-line part of `fragments`, with its line number."""
    line_number = 1
    for kind, text in fragments:
        for offset, part in enumerate(text.split("\n")):
            yield line_number + offset, Fragment(kind, part)
        line_number += text.count("\n")
