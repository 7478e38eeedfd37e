"""Recognizes a script path that is computed at run time, and lists the files that it may denote."""

import posixpath
import re
from collections.abc import Collection
from functools import cached_property

from relook.workflows.core.paths import is_test
from relook.workflows.editing.graders.script_paths import (
    SCRIPT_SUFFIXES,
    SOURCE_DIRECTORY,
    is_tooling_script,
)

_INTERPRETER = r"(?:(?:ba|da|z|k)?sh|python[\d.]*|node|ruby|perl|php|source)"
_COMMAND_START = r"(?:^|[;&|]|\b(?:do|then|else|if|exec)\b)[ \t@!({]*"
_COMPUTED_COMMAND = re.compile(
    # An interpreter's script has an expansion that is not only its directory.
    rf"""(?:\b{_INTERPRETER}|{_COMMAND_START}\.)(?:[ ]+-(?![cn]\b|-check)\S+)*[ ]+["']?[\w./-]*
         (?:`|\$\((?!dirname|cd[ ])|\$\{{?\w++(?!\}}?"?/[\w./-]+(?:["'\s]|$)))"""
    # A command is only an expansion, or a path that ends with one.
    rf"""|{_COMMAND_START}"?(?:\$\{{?\w+\}}?"?[ ]*(?:$|[;&|])|[\w.-]+/[\w./-]*\$)"""
    rf"""|\b(?:eval|run-parts)[ ]|(?:-exec(?:dir)?|\bxargs|\bparallel)[ ][^\n;|]{{0,80}}?
         (?:\b{_INTERPRETER}\b|(?<=-exec[ ])\{{\}})|\|[ ]*(?:ba)?sh\b""",
    re.MULTILINE | re.VERBOSE,
)
# A call that runs or loads a file, whose argument after any interpreter is not a string literal.
_COMPUTED_CALL = re.compile(
    rf"""(?:\b(?:subprocess\.(?:run|call)|check_call|check_output|Popen|os\.system|import_module
        |__import__|run_path|run_module|(?:spawn|exec|execFile)Sync|execFile)
        |(?<![\w.])(?:exec|require|import|system|spawn|fork))
        \([\s\[]*+(?:(?:sys\.executable|process\.execPath|["']{_INTERPRETER}["']),[\s\[]*+)?+
        (?!(?:"[^"\n]*"|'[^'\n]*')\s*[,)\]])|\bspec_from_file_location\(""",
    re.VERBOSE,
)
# A line that lists a directory, or appends a variable to its name.
_LISTING_LINE = re.compile(
    r"/\*|\b(?:find|ls|run-parts) |glob|listdir|iterdir|scandir|walk|readdir|iter_modules"
    r"""|\w[/.](?:[${]|["'] *\+)"""
)
_PATH_WORD = re.compile(r"\w[\w-]*")


def has_computed_command(shell_text: str) -> bool:
    """Return whether `shell_text` runs a file whose path is known only at run time."""
    return bool(_COMPUTED_COMMAND.search(shell_text))


def has_computed_call(source: str) -> bool:
    """Return whether the program `source` runs or imports a file that it does not name."""
    return bool(_COMPUTED_CALL.search(source))


class CandidateScripts:
    """The files among `paths` that may be scripts, except tests and source directories."""

    def __init__(self, paths: Collection[str]) -> None:
        self._paths = paths

    def take_paths(self, text: str) -> list[str]:
        """Remove and return the tooling scripts, and those in a directory that `text` lists."""
        words = {
            *_PATH_WORD.findall(line) for line in filter(_LISTING_LINE.search, text.split("\n"))
        }
        paths = {
            path
            for path in self._remaining_paths
            if is_tooling_script(path) or not words.isdisjoint(_list_directory_names(path))
        }
        self._remaining_paths.difference_update(paths)
        return sorted(paths)

    @cached_property
    def _remaining_paths(self) -> set[str]:
        return {
            path
            for path in self._paths
            if path.endswith(SCRIPT_SUFFIXES) or "." not in posixpath.basename(path)
            if not (SOURCE_DIRECTORY.search(path) or is_test(path))
        }


def _list_directory_names(path: str) -> list[str]:
    return _PATH_WORD.findall(posixpath.basename(posixpath.dirname(path)))[:1]
