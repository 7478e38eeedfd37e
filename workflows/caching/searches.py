"""Reduces a worker's searches to literal terms, so that no model's regex is ever executed."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from relook.workflows.findings.shell_commands import list_command_steps

MIN_TERM_LENGTH = 3

_SEARCH_PROGRAMS = frozenset({"ack", "ag", "egrep", "fgrep", "grep", "rg"})
_PATTERN_OPTIONS = frozenset({"-e", "--regexp"})
_OPTIONS_WITH_VALUE = frozenset(
    "-A -B -C -M -T -g -m -t --after-context --before-context --color --context --exclude"
    " --exclude-dir --glob --iglob --include --max-count --max-depth --type --type-not".split()
)
# With these, a file can affect the output without containing the pattern.
_UNBOUNDED_OPTION = re.compile(
    r"-[a-zA-Z]*[vLf][a-zA-Z]*|--(invert-match|files-without-match|file)"
)
_CHARACTER_CLASS = re.compile(r"(?<!\\)\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]")
_ESCAPE = re.compile(r"\\(?:[pPxuU]\{?\w+\}?|.)")
_OPTIONAL_ATOM = re.compile(r"(?:\([^()]*\)|\w)(?:[?*]|\{[\d,]*\})")
_UNSUPPORTED_GROUP = re.compile(r"\)[?*{]|\(\?(?!:|i[):])")
_WORD = re.compile(r"\w+", re.ASCII)


def extract_search_terms(pattern: str) -> list[str] | None:
    """Return lowercase terms, one of which is in every match of `pattern`, or None if unknown."""
    # In a basic regex, an escaped operator is the operator.
    text = re.sub(r"\\([|?{}])", r"\1", _CHARACTER_CLASS.sub(".", pattern))
    text = _OPTIONAL_ATOM.sub(".", _ESCAPE.sub(".", text.replace(r"\)?", ")?")))
    if _UNSUPPORTED_GROUP.search(text):
        return None
    alternatives = re.split(r"[|\n]", text)
    terms = [max(_WORD.findall(item), key=len, default="").lower() for item in alternatives]
    return terms if all(len(term) >= MIN_TERM_LENGTH for term in terms) else None


def iter_search_patterns(command: str) -> Iterator[str]:
    """Yield the pattern of each recursive search in the shell `command`, or "" if it is unknown."""
    for program, *arguments in list_command_steps(command):
        name = posixpath.basename(program)
        is_indirect = name in ("git", "xargs", "find")
        for index, argument in enumerate(arguments if is_indirect else ()):
            if argument in _SEARCH_PROGRAMS:
                yield from _parse_patterns(arguments[index + 1 :])
        if name in _SEARCH_PROGRAMS and _is_recursive(name, arguments):
            yield from _parse_patterns(arguments)


def _is_recursive(program: str, arguments: Sequence[str]) -> bool:
    """Return False for a listing, and for a filter of a pipe or of files that it names."""
    if not program.endswith("grep"):
        return "--files" not in arguments
    return any(re.fullmatch(r"-[a-zA-Z]*[rR]\w*|--recursive|.*\*.*", item) for item in arguments)


def _parse_patterns(arguments: Sequence[str]) -> list[str]:
    patterns, operands = [], []
    remaining = iter(arguments)
    for argument in remaining:
        if _UNBOUNDED_OPTION.fullmatch(argument) or argument.startswith(("--regexp=", "--file=")):
            return [""]
        if argument in _PATTERN_OPTIONS:
            patterns.append(next(remaining, ""))
        elif argument in _OPTIONS_WITH_VALUE:
            next(remaining, None)
        elif not argument.startswith("-"):
            operands.append(argument)
    return patterns or operands[:1] or [""]
