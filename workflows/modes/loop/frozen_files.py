"""Decides which files grade the builder, and keeps its edits to them out of every commit."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator

from pathspec import GitIgnoreSpec

from relook.adapters.executors.messages import Edits
from relook.workflows.core.context import JobContext
from relook.workflows.core.run_config import RunConfig
from relook.workflows.editing.check_scripts import find_check_scripts
from relook.workflows.editing.graders.shell_syntax import PIPELINE_SEPARATOR
from relook.workflows.editing.weakened_checks import (
    CHECK_SETTINGS,
    find_interfering_tests,
    find_weakened_inline_tests,
    is_grader_file,
)
from relook.workflows.modes.loop.evals import EvalSuite
from relook.workflows.modes.loop.grading_data import find_grading_data

PathMatcher = Callable[[str], bool]

# The words that can precede a script: an interpreter, an option or a variable assignment.
_COMMAND_PREFIX = re.compile(
    r"(?:.*/)?(?:(?:ba|da|z)?sh|python[\d.]*|node|ruby|perl|php|env|exec|uv|run|source|\.)"
    r"|-.*|\w+=.*"
)
_COMMAND_SUBSTITUTION = re.compile(r"\$\(.*?\)|`.*?`")
_PATH_LIKE_WORD = re.compile(r"[^\s;&|<>()'\"=:]+")


def find_grader_scripts(command: str) -> Iterator[str]:
    """Yield the path of each program whose exit status decides the result of the shell `command`.

    A program whose output is piped or substituted is the code under test, so it is omitted.
    """
    directory = ""
    for pipeline in PIPELINE_SEPARATOR.split(_COMMAND_SUBSTITUTION.sub("", command)):
        last_command = pipeline.rpartition("|")[2]
        words = [word.strip("'\"()") for word in last_command.split()]
        argv = [word for word in words if not _COMMAND_PREFIX.fullmatch(word)]
        program, *arguments = argv or [""]
        if program == "cd" and arguments:
            directory = posixpath.join(directory, arguments[0])
        elif program:
            path = posixpath.normpath(posixpath.join(directory, program))
            yield path
            if "-m" in words:
                yield _get_module_path(path)


def build_frozen_path_matcher(
    context: JobContext[RunConfig], suite: EvalSuite, baseline_commit: str
) -> PathMatcher:
    """Return a predicate for the paths that `suite` freezes.

    A test or script that `baseline_commit` does not have is the builder's own, and is not frozen.
    """
    frozen_patterns = GitIgnoreSpec.from_lines(suite.frozen)
    editable_patterns = GitIgnoreSpec.from_lines(suite.editable)
    existing_paths = {entry.path for entry in context.workspace.list_files(baseline_commit)}
    scripts = find_check_scripts(context, baseline_commit, suite.commands)
    graders = scripts | find_grading_data(context, baseline_commit, suite.commands, scripts)

    def is_frozen(path: str) -> bool:
        if frozen_patterns.match_file(path):
            return True
        if editable_patterns.match_file(path):
            return False
        is_existing_grader = path in existing_paths and (path in graders or is_grader_file(path))
        # Even a new setting could change how the tests run, or shadow the test runner.
        return is_existing_grader or CHECK_SETTINGS.match_file(path)

    return is_frozen


def list_referenced_graders(suite: EvalSuite, root: str, paths: Iterable[str]) -> list[str]:
    """Return those of `paths` that a command of `suite` names, as its script or as a test to run.

    `root` is the repository's absolute path. A path that `suite` makes editable is omitted.
    """
    commands = " ".join(suite.commands).replace(f"{root}/", "")
    words = {posixpath.normpath(word) for word in _PATH_LIKE_WORD.findall(commands)}
    tests = filter(is_grader_file, {*words, *map(_get_module_path, words)})
    graders = {*tests, *_collect_grader_scripts(suite, root)}
    editable_patterns = GitIgnoreSpec.from_lines(suite.editable)
    return [path for path in paths if path in graders and not editable_patterns.match_file(path)]


def restore_frozen_files(
    context: JobContext[RunConfig], edits: Edits, commit: str, is_frozen: PathMatcher, reason: str
) -> Edits:
    """Return `edits` with each frozen path as it is in `commit`, and excluded for `reason`."""
    tree, restored_paths = context.workspace.restore_paths(edits.tree, commit, is_frozen)
    excluded_paths = edits.excluded_paths | dict.fromkeys(restored_paths, reason)
    return Edits(tree=tree, excluded_paths=excluded_paths)


def restore_inline_tests(
    context: JobContext[RunConfig],
    edits: Edits,
    commit: str,
    suite: EvalSuite,
    baseline_commit: str,
) -> Edits:
    """Return `edits` without the files in which they weaken a test of `baseline_commit`."""
    editable_patterns = GitIgnoreSpec.from_lines(suite.editable)
    for path, description in find_interfering_tests(context, commit, edits.tree).items():
        if not editable_patterns.match_file(path):
            reason = f"it {description}; remove that module-level statement"
            edits = restore_frozen_files(context, edits, commit, path.__eq__, reason)
    weakened_paths = set(find_weakened_inline_tests(context, baseline_commit, edits.tree))
    if weakened_paths:  # A formatter's earlier rewrite is not the builder's edit.
        weakened_paths &= find_weakened_inline_tests(context, commit, edits.tree).keys()
    frozen_paths = {path for path in weakened_paths if not editable_patterns.match_file(path)}
    if not frozen_paths:
        return edits
    reason = "the tests in it are frozen; edit only its other code"
    return restore_frozen_files(context, edits, commit, frozen_paths.__contains__, reason)


def _collect_grader_scripts(suite: EvalSuite, root: str) -> set[str]:
    return {
        script.removeprefix(f"{root}/")
        for command in suite.commands
        for script in find_grader_scripts(command)
    }


def _get_module_path(module_name: str) -> str:
    return f"{module_name.replace('.', '/')}.py"
