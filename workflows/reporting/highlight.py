"""Syntax highlighting of source code and diffs, for the HTML report."""

import re
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import PurePosixPath

from markupsafe import Markup, escape
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class, get_all_lexers
from pygments.token import Comment, Keyword, Literal, Name, _TokenType

from relook.workflows.core.text import escape_control_characters

# Lexers use regular expressions, some of which are slow on a minified line.
MAX_HIGHLIGHTED_LENGTH = 8000
TOKEN_TYPES_BY_CSS_CLASS = frozendict(c=Comment, k=Keyword, s=Literal, f=Name.Function)
_CSS_CLASSES_BY_DIFF_MARKER = frozendict({"+": "added", "-": "removed"})
_FILE_DIFF_START = re.compile("^(?=diff --git )", re.MULTILINE)
_EXTENDED_HEADER_PREFIXES = ("new ", "old ", "deleted ", "rename ", "GIT binary")


def highlight_source(code: str, path: str) -> list[Markup]:
    """Return each line of `code` as HTML. The file name in `path` selects the language."""
    code = escape_control_characters(code)
    source_path = PurePosixPath(path)
    lexer = _find_lexer(f"*{source_path.suffix}" if source_path.suffix else source_path.name)
    if lexer is None or len(code) > MAX_HIGHLIGHTED_LENGTH:
        return list(map(escape, code.split("\n")))
    lines: list[list[str]] = [[]]
    for token_type, token_text in lexer.get_tokens(f"{code}\n"):
        css_class = _find_css_class(token_type)
        for index, text in enumerate(str(escape(token_text)).split("\n")):
            if index > 0:
                lines.append([])
            lines[-1].append(f'<span class="{css_class}">{text}</span>' if css_class else text)
    return [Markup("".join(line)) for line in lines[:-1]]


def select_file_diffs(diff: str, paths: Collection[str]) -> str:
    """Return the parts of `diff` that change `paths`, or all of it if none does."""
    headers = tuple(f"diff --git a/{path} b/{path}\n" for path in paths)
    return (
        "".join(part for part in _FILE_DIFF_START.split(diff) if part.startswith(headers)) or diff
    )


def classify_diff_lines(diff: str) -> Iterator[tuple[str, str]]:
    """Yield the CSS class and the text of each line of `diff`, except for redundant headers."""
    is_in_hunk = False
    for line in diff.removesuffix("\n").split("\n"):
        if line.startswith("diff --git "):
            is_in_hunk = False
            yield "file", line
        elif line.startswith("@@"):
            is_in_hunk = True
            yield "hunk", line
        elif is_in_hunk:
            yield _CSS_CLASSES_BY_DIFF_MARKER.get(line[:1], ""), line
        elif line.startswith(_EXTENDED_HEADER_PREFIXES):
            yield "hunk", line


@cache
def _find_css_class(token_type: _TokenType) -> str | None:
    for css_class, parent_type in TOKEN_TYPES_BY_CSS_CLASS.items():
        if parent_type in token_type.split():
            return css_class
    return None


@cache
def _find_lexer(file_glob: str) -> Lexer | None:
    """Return the lexer with the highest priority among those that list exactly `file_glob`.

    Pygments' own lookup by file name is slow, since it first compiles hundreds of globs.
    """
    names = [name for name, _, globs, _ in get_all_lexers(plugins=False) if file_glob in globs]
    if not (candidates := list(filter(None, map(find_lexer_class, names)))):
        return None
    lexer_class = max(candidates, key=lambda candidate: (candidate.priority, candidate.__name__))
    return lexer_class(stripnl=False)
