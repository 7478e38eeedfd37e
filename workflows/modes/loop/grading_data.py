"""Finds the data files that supply an eval's inputs or expected results, wherever they are."""

import fnmatch
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator

from relook.workflows.core.context import AnyContext
from relook.workflows.editing.check_scripts import list_check_pipelines
from relook.workflows.editing.graders.script_paths import (
    DATA_SUFFIXES,
    SCRIPT_SUFFIXES,
    SOURCE_DIRECTORY,
)
from relook.workflows.editing.graders.shell_syntax import LOG_FILTER, OUTPUT_REDIRECTION
from relook.workflows.editing.weakened_checks import is_grader_file

_CODE_SUFFIXES = (*SCRIPT_SUFFIXES, ".jsx", ".tsx", ".rs", ".java", ".kt", ".c", ".cpp", ".cs")
_PATH_LITERAL = re.compile(r"""["'`](?:\$?\{[^{}]*\})?([\w./*-]+)["'`]""")
_DIRECTORY_LISTING = re.compile(r"glob|listdir|iterdir|scandir|read_?dir|walk", re.IGNORECASE)
_SHELL_WORD = re.compile(r"[\w./*-]+")
_LEADING_DOTS = re.compile(r"^(?:\.{0,2}/)+")


def find_grading_data(
    context: AnyContext, commit: str, commands: Iterable[str], scripts: Collection[str]
) -> set[str]:
    """Return the data files of `commit` that a test names, or that `commands` feed to a program.

    `scripts` are the graders of `commands`. A file is part of the product instead if it is in a
    source directory, or if other code names it.
    """
    workspace = context.workspace
    paths = [entry.path for entry in workspace.list_files(commit)]
    data_paths = [
        path
        for path in paths
        if path.endswith(DATA_SUFFIXES)
        and not (SOURCE_DIRECTORY.search(path) or is_grader_file(path))
    ]
    if not data_paths:
        return set()
    code_paths = {path for path in paths if path.endswith(_CODE_SUFFIXES)}
    test_paths = {path for path in code_paths if is_grader_file(path) or path in scripts}
    names = {*_list_named_paths(text) for text in _read_texts(context, commit, test_paths)}
    for pipeline in list_check_pipelines(context, commit, commands):
        names.update(_iter_input_names(pipeline))
    named_paths = _select_named_paths(data_paths, names)

    file_names = sorted(set(map(posixpath.basename, named_paths)))
    product_paths = code_paths.intersection(workspace.find_files_with_words(commit, file_names))
    product_texts = _read_texts(context, commit, product_paths - test_paths)
    product_names = {*_PATH_LITERAL.findall(text) for text in product_texts}
    return named_paths - _select_named_paths(named_paths, product_names)


def _read_texts(context: AnyContext, commit: str, paths: Collection[str]) -> Iterator[str]:
    for content in context.workspace.read_files(commit, sorted(paths)) if paths else ():
        yield (content or b"").decode(errors="replace")


def _list_named_paths(source: str) -> list[str]:
    """Return the data files in the string literals of `source`, and any directory that it lists."""
    literals = _PATH_LITERAL.findall(source)
    names = [literal for literal in literals if literal.endswith(DATA_SUFFIXES)]
    if _DIRECTORY_LISTING.search(source):
        names += [f"{literal.rstrip('/')}/*" for literal in literals]
    return names


def _iter_input_names(pipeline: str) -> Iterator[str]:
    """Yield the words of `pipeline`, if it tests a program's output, or else its redirected input.

    In `grep -q key config.json` or `./validate config.json`, the file is what is being tested.
    """
    pipeline = OUTPUT_REDIRECTION.sub("", pipeline)
    commands = pipeline.split("|")
    words = _SHELL_WORD.findall(pipeline)
    runs_program = any(word.endswith(SCRIPT_SUFFIXES) or word == "-m" for word in words) or any(
        command.lstrip().startswith(("./", "cargo run", "go run")) for command in commands
    )
    if not runs_program:
        return
    if any(not LOG_FILTER.match(consumer) for consumer in commands[1:]):
        yield from words
    else:
        yield from _SHELL_WORD.findall(pipeline.partition("<")[2])


def _select_named_paths(paths: Iterable[str], names: Iterable[str]) -> set[str]:
    """Return the `paths` that end with one of `names`, which may be a glob that has a directory."""
    suffixes = {_LEADING_DOTS.sub("", name) for name in names}
    globs = [name for name in suffixes if "*" in name and "/" in name.partition("*")[0]]
    # An index by directory keeps the cost linear, since every literal may be a directory.
    globs_by_directory: dict[str, list[str]] = {}
    for glob in globs:
        globs_by_directory.setdefault(glob.partition("/")[0], []).append(glob)

    def is_named(path: str) -> bool:
        parts = path.split("/")
        for index, part in enumerate(parts):
            suffix = "/".join(parts[index:])
            candidate_globs = globs_by_directory.get(part, ())
            if suffix in suffixes or any(
                fnmatch.fnmatchcase(suffix, glob) for glob in candidate_globs
            ):
                return True
        return False

    return set(filter(is_named, paths))
