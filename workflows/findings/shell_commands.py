"""Tells shell commands that run the project from those that only read files."""

import posixpath
import re
import shlex
from itertools import groupby

# Programs that print text or change the directory, and run none of the project.
READ_ONLY_PROGRAMS = frozenset(
    "ack ag awk cat cd cut diff echo egrep fd fgrep file find git grep head less ls nl printf pwd"
    " rg sed sort stat tail tr tree true uniq wc".split()
)
_SHELL_PUNCTUATION = "();|&\n"
_STREAM_MERGE = re.compile(r"\d?>&\d")  # Its ampersand does not end a command.


def is_read_only_command(command: str) -> bool:
    """Return whether every step of the shell `command` only reads files."""
    return all(map(_is_read_only_step, list_command_steps(command)))


def list_command_steps(command: str) -> list[list[str]]:
    """Return the argv of each simple command in the shell `command`, also inside `sh -c`."""
    tokens = shlex.shlex(_STREAM_MERGE.sub("", command), None, True, _SHELL_PUNCTUATION)
    tokens.whitespace, tokens.whitespace_split = " \t\r", True
    try:
        groups = groupby(tokens, key=_is_punctuation)
        steps = [list(step) for is_punctuation, step in groups if not is_punctuation]
    except ValueError:  # A quote is not closed.
        steps = [command.split()]
    return [*_expand_script(step) for step in steps]


def _expand_script(argv: list[str]) -> list[list[str]]:
    match posixpath.basename(argv[0]), argv[1:]:
        case "sh" | "bash" | "zsh", ["-c" | "-lc", script]:
            return list_command_steps(script)
    return [argv]


def _is_punctuation(token: str) -> bool:
    return bool(token) and not token.strip(_SHELL_PUNCTUATION)


def _is_read_only_step(argv: list[str]) -> bool:
    match posixpath.basename(argv[0]), argv[1:]:
        case "xargs", arguments:
            return not READ_ONLY_PROGRAMS.isdisjoint(arguments[:3])
    return posixpath.basename(argv[0]) in READ_ONLY_PROGRAMS
