"""Infers which lines a worker read from its shell commands, for a CLI that has no read tool."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from relook.adapters.providers.base import FileRead

_COMMAND_SEPARATORS = (";", "&&")
_SEARCH_PROGRAMS = ("rg", "grep", "wc", "ls", "find", "test")  # They do not read a file through.
_SED_RANGE = re.compile(r"(\d{1,9}),(\d{1,9}|\$)p")
_HEAD_COUNT = re.compile(r"(?:-n ?|-)(\d{1,9})")


class ShellReads:
    """The reads in the commands of one attempt."""

    def __init__(self) -> None:
        self._file_reads: list[FileRead] = []
        self._unparsed_commands: list[str] = []

    def add_script(self, script: str, *, is_truncated: bool = False) -> None:
        """Record the reads of `script`. If its output `is_truncated`, none of their lines count."""
        for words in _split_script(script):
            if file_read := _parse_pipeline(words):
                empty_read = FileRead(file_read.path, last_line=0)
                self._file_reads.append(empty_read if is_truncated else file_read)
            elif words[0] not in _SEARCH_PROGRAMS:
                self._unparsed_commands.append(" ".join(words))

    def list_file_reads(self) -> list[FileRead]:
        """Return the reads, except of files that an unparsed command may have read in full."""
        unparsed_text = "\n".join(self._unparsed_commands)
        return [
            read for read in self._file_reads if posixpath.basename(read.path) not in unparsed_text
        ]


def _split_script(script: str) -> Iterator[list[str]]:
    """Yield the words of each pipeline in `script`, or all of `script` if it is malformed."""
    for line in filter(str.strip, script.splitlines()):
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        try:
            words = list(lexer)
        except ValueError:
            words = [line]
        for is_separator, group in groupby(words, lambda word: word in _COMMAND_SEPARATORS):
            if not is_separator:
                yield list(group)


def _parse_pipeline(words: list[str]) -> FileRead | None:
    match words:
        case ["cat", path] | ["cat", "-n", path] | ["nl", "-ba", path]:
            return FileRead(path)
        case ["cat", path, "|", *arguments] | ["cat" | "nl", "-n" | "-ba", path, "|", *arguments]:
            selection = _parse_selection(arguments)
        case [*arguments, path]:
            selection = _parse_selection(arguments)
        case _:
            return None
    return selection and replace(selection, path=path)


def _parse_selection(arguments: list[str]) -> FileRead | None:
    """Return the lines that a `sed` or `head` command selects, with an empty path."""
    match arguments:
        case ["sed", "-n", expression] if range_match := _SED_RANGE.fullmatch(expression):
            first_line, last_line = range_match.groups()
            return FileRead("", int(first_line), None if last_line == "$" else int(last_line))
        case ["head", *options] if count_match := _HEAD_COUNT.fullmatch(" ".join(options)):
            return FileRead("", 1, int(count_match[1]))
    return None
