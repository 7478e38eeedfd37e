"""Finds the files of a commit that the checks run or read to reach their result."""

import re
from collections.abc import Iterable

from relook.workflows.core.context import AnyContext
from relook.workflows.core.paths import get_module_name, is_test
from relook.workflows.editing.graders.script_finder import ScriptFinder
from relook.workflows.editing.graders.script_paths import SCRIPT_SUFFIXES, SOURCE_DIRECTORY

_HELPER_PATH = re.compile(
    r"(?:^|[/_.-])(?:helper|support|assert(?:ion)?|matcher|test_?(?:util|lib|kit|helper)|harness"
    r"|oracle|grader?|check(?:er)?|verify|smoke|qa|ci)s?(?:$|[/_.-])",
    re.IGNORECASE,
)
_ASSERTION = re.compile(
    rb"\b(?:assert|AssertionError|expect\(|pytest\.fail|t\.(?:Error|Fatal)|grep -\w*q|diff |cmp )"
)
# These keep an interpreter from loading the module that redirects its imports to the tree.
_ISOLATED_PYTHON = re.compile(r"\bpython[\d.]*(?: +-\w+)* +-[a-zA-Z]*[IES]|\bPYTHONPATH=")


def find_check_scripts(context: AnyContext, commit: str, commands: Iterable[str]) -> set[str]:
    """Return the scripts, task files, test helpers and test data of `commands` in `commit`."""
    scripts = _create_finder(context, commit).find_scripts(_remove_root(context, commands))
    return scripts | _find_test_helpers(context, commit)


def list_isolated_commands(context: AnyContext, commit: str, commands: Iterable[str]) -> list[str]:
    """Return the command lines that `commands` reach, and that disable the import redirection."""
    pipelines = list_check_pipelines(context, commit, commands)
    command_lines = (line.strip() for line in pipelines if "$" not in line)
    return list(dict.fromkeys(filter(_ISOLATED_PYTHON.search, command_lines)))


def list_check_pipelines(context: AnyContext, commit: str, commands: Iterable[str]) -> list[str]:
    """Return the shell pipelines that `commands` reach. A substitution is one that ends in `|`."""
    finder = _create_finder(context, commit)
    finder.find_scripts(_remove_root(context, commands))
    return finder.command_lines


def _create_finder(context: AnyContext, commit: str) -> ScriptFinder:
    def read_text(path: str) -> str:
        return (context.workspace.read_file(commit, path) or b"").decode(errors="replace")

    return ScriptFinder({entry.path for entry in context.workspace.list_files(commit)}, read_text)


def _remove_root(context: AnyContext, commands: Iterable[str]) -> list[str]:
    return [command.replace(f"{context.config.target.root}/", "") for command in commands]


def _find_test_helpers(context: AnyContext, commit: str) -> set[str]:
    """Return the helpers outside test directories that have assertions, and that a test names."""
    workspace = context.workspace
    paths = [
        entry.path
        for entry in workspace.list_files(commit)
        if entry.path.endswith(SCRIPT_SUFFIXES) and _HELPER_PATH.search(entry.path)
        if not (is_test(entry.path) or SOURCE_DIRECTORY.search(entry.path))
    ]
    if not paths:
        return set()
    contents = zip(paths, workspace.read_files(commit, paths), strict=True)
    names = {
        path: get_module_name(path) for path, text in contents if _ASSERTION.search(text or b"")
    }
    test_paths = filter(is_test, workspace.find_files_with_words(commit, list(names.values())))
    test_texts = filter(None, workspace.read_files(commit, test_paths))
    words = {*re.findall(r"[\w-]+", text.decode(errors="replace")) for text in test_texts}
    return {path for path, name in names.items() if name in words}
