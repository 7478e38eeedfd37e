"""Detects edits that could make the checks pass without making the code correct."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from pathspec import GitIgnoreSpec

from relook.adapters.git.workspace import Change
from relook.workflows.core.context import AnyContext
from relook.workflows.core.paths import is_test
from relook.workflows.editing.check_scripts import find_check_scripts
from relook.workflows.editing.graders.script_paths import is_tooling_script
from relook.workflows.editing.python_tests import (
    disables_python_test,
    has_module_level_exit,
    list_module_patches,
)

CHECK_SETTINGS = GitIgnoreSpec.from_lines(
    """
    relook.toml review.config.json Makefile justfile .github/workflows/ .pre-commit-config.yaml
    pyproject.toml setup.cfg tox.ini noxfile.py pytest.ini .pytest.ini pytest.toml conftest.py
    sitecustomize.py mypy.ini .mypy.ini ruff.toml .ruff.toml .flake8 .coveragerc package.json
    jest.config.* vitest.config.* .mocharc* .eslintrc* eslint.config.* tsconfig*.json .golangci.*
    GNUmakefile makefile Justfile .justfile Taskfile.y*ml tox.toml .pytest.toml usercustomize.py
    .npmrc .eslintignore .rspec phpunit.xml* playwright.config.* **/.cargo/config*
    /pytest.py /pytest/ /_pytest/ /unittest.py /unittest/
    """.split()
)
_FIXTURE_FILES = GitIgnoreSpec.from_lines(
    "evals/ fixtures/ golden/ expected.* expected_* *.expected *.golden".split()
)
_SKIP_MARKER = re.compile(
    r"\b(?:skip|skipif|skipIf|skipUnless|skipTest|SkipTest|Skip|Skipf|SkipNow|importorskip|xfail"
    r"|expectedFailure|xit|xtest|xdescribe|Disabled|__test__|load_tests)\b"
    r"|\.only\b|#\[ignore|^//go:build|^if \(?(?:False|false|0)\b|^/\*(?!\*|.*\*/)"
)
_EARLY_EXIT = re.compile(
    r"^(?:return(?: None)?;?(?: *(?:#|//).*)?$|(?:\w+\.)?_?[eE]xit\b *\(?0?\)?;?$|raise SystemExit)"
)
_TOP_LEVEL_EXIT = re.compile(
    r"^(?:process\.(?:exit|reallyExit)|exit!?)(?: ?\(0?\)| 0)?;?\s*$", re.MULTILINE
)
_IGNORED_FAILURE = re.compile(r"\|\| *(?:true|:|exit 0)|^set \+e|^trap .*exit 0")
_NO_OPERATION = re.compile(r"true|:|pass|(?:echo|print|console\.log)\b[^|;&]*;?")
_ASSERTION = re.compile(
    r"assert|expect|\b(?:raise|throw|exit|grep|diff|cmp|test|pytest|set -\w*e)\b"
    r"|^\[|\bt\.(?:Err|Fat)"
)
_RUST_TEST_ATTRIBUTE = re.compile(r"#\[(?:cfg\(test\)|(?:\w+::)?test\b)")
_DISABLED_CARGO_TESTS = re.compile(r"^\s*(?:(?:auto|doc)?tests?|harness) *= *false", re.MULTILINE)
_IMPORT_STATEMENT = re.compile(
    r"^(?:from \S+ import \([^)]*\)|(?:import|from|use) .*)", re.MULTILINE
)
# Formatters add and remove white space, quotes, parentheses, commas and semicolons.
_LAYOUT = re.compile(r"""[\s"'(),;\\]+""")


def is_grader_file(path: str) -> bool:
    """Return whether the name of `path` identifies a test or a fixture."""
    return is_test(path) or _FIXTURE_FILES.match_file(path)


def is_test_edit(path: str, description: str) -> bool:
    """Return whether an entry of `find_weakened_checks` is in a test, and not in a setting."""
    is_inline_test = path.endswith((".rs", ".py")) and description.endswith(" a test")
    return not CHECK_SETTINGS.match_file(path) and (is_grader_file(path) or is_inline_test)


def find_weakened_checks(
    context: AnyContext, old_commit: str, new_commit: str, target_paths: Collection[str] = ()
) -> dict[str, str]:
    """Return how the change from `old_commit` to `new_commit` weakens the checks, by path.

    `target_paths` are the files that the editor was asked to change.
    """
    patches = context.workspace.get_patches(old_commit, new_commit)
    scripts = find_check_scripts(context, old_commit, context.config.checks)
    command_words = {
        word.removeprefix("./")
        for command in context.config.checks
        for word in re.split(r"[\s;&|<>()'\"=]+", command)
    }
    weakened_checks = find_weakened_inline_tests(context, old_commit, new_commit)
    for change in context.workspace.list_changes(old_commit, new_commit):
        path, patch = change.old_path or change.path, patches.get(change.path, "")
        if CHECK_SETTINGS.match_file(path) or CHECK_SETTINGS.match_file(change.path):
            weakened_checks[change.path] = "edits the checks' own configuration"
        elif is_grader_file(path) and (description := _describe_test_weakening(change, patch)):
            weakened_checks[change.path] = description
        elif is_test(path) and _disables_python_test(context, old_commit, new_commit, path):
            weakened_checks[change.path] = "skips a test"
        elif path in target_paths:
            is_shortened = is_tooling_script(path) and change.removed > change.added
            if path in scripts and (is_shortened or disables_assertions(patch)):
                weakened_checks[change.path] = "disables part of a script that a check runs"
        elif is_test(path):
            if path in scripts and (disables_assertions(patch) or path.endswith(".sh")):
                weakened_checks[change.path] = "edits a file that a check runs"
        elif path in scripts or path in command_words:
            weakened_checks[change.path] = "edits a file that a check runs"
    return weakened_checks | find_interfering_tests(context, old_commit, new_commit)


def find_interfering_tests(context: AnyContext, old_commit: str, new_commit: str) -> dict[str, str]:
    """Return a description of each test file, added ones too, that starts to disable others."""
    descriptions = {}
    for change in context.workspace.list_changes(old_commit, new_commit):
        path, old_path = change.path, change.old_path or change.path
        if not is_test(path):
            continue
        if _exits_on_load(context, new_commit, path) and not _exits_on_load(
            context, old_commit, old_path
        ):
            descriptions[path] = "exits the test runner when it is loaded"
        elif _list_patches(context, new_commit, path) - _list_patches(
            context, old_commit, old_path
        ):
            descriptions[path] = "patches another module when it is loaded"
    return descriptions


def find_weakened_inline_tests(
    context: AnyContext, old_commit: str, new_commit: str
) -> dict[str, str]:
    """Return how the change weakens Rust tests and doctests inside source files, by path."""
    workspace, weakened_tests = context.workspace, {}
    for change in workspace.list_changes(old_commit, new_commit):
        path = change.path
        if change.status == "added" or not path.endswith((".rs", ".py", "Cargo.toml")):
            continue
        old_text = _read_text(context, old_commit, change.old_path or path)
        new_text = _read_text(context, new_commit, path)
        if path.endswith(".toml"):
            old_count, new_count = (
                len(_DISABLED_CARGO_TESTS.findall(text)) for text in (old_text, new_text)
            )
            if new_count > old_count:
                weakened_tests[path] = "skips a test"
            continue
        old_lines, new_lines = (_count_inline_tests(path, text) for text in (old_text, new_text))
        if old_lines - new_lines:
            weakened_tests[path] = "removes or changes part of a test"
        elif old_lines and any(map(_is_skip, new_lines - old_lines)):
            weakened_tests[path] = "skips a test"
    return weakened_tests


def removes_added_assertions(
    context: AnyContext, path: str, base: str, parent: str, repair: str
) -> bool:
    """Return whether `repair` removes more assertions of `parent` than it restores from `base`."""
    base_lines, parent_lines, repair_lines = (
        _count_test_lines(path, _read_text(context, revision, path))
        for revision in (base, parent, repair)
    )
    restored_lines = (repair_lines - parent_lines) & base_lines
    return _count_assertions(parent_lines - repair_lines) > _count_assertions(restored_lines)


def disables_assertions(patch: str) -> bool:
    """Return whether `patch` to a script removes assertions, exits early or ignores a failure."""
    added, removed = _count_changed_lines(patch)
    if any(_EARLY_EXIT.search(line) or _IGNORED_FAILURE.search(line) for line in added):
        return True
    if removed and all(map(_NO_OPERATION.fullmatch, added)):
        return True
    return _count_assertions(removed) > _count_assertions(added)


def is_safe_rewrite(
    context: AnyContext,
    commit: str,
    rewritten_tree: str,
    parent: str,
    commands: Sequence[str],
    frozen_patterns: Sequence[str] = (),
) -> bool:
    """Return whether `rewritten_tree` changes only the layout of the graders in `commit`.

    A grader is a test, a fixture, a setting, a script of `commands` or a match of
    `frozen_patterns`, if the commit `parent` has it.
    """
    scripts = find_check_scripts(context, commit, commands)
    protected_files = CHECK_SETTINGS + GitIgnoreSpec.from_lines(frozen_patterns)
    for change in context.workspace.list_changes(commit, rewritten_tree):
        if change.status in ("deleted", "renamed"):
            return False
        path = change.path
        if context.workspace.read_file(parent, path) is None:
            continue
        if is_grader_file(path) or path in scripts or protected_files.match_file(path):
            old_text, new_text = (
                _LAYOUT.sub("", _IMPORT_STATEMENT.sub("", _read_text(context, revision, path)))
                for revision in (commit, rewritten_tree)
            )
            if old_text != new_text:
                return False
    return True


def _read_text(context: AnyContext, commit: str, path: str) -> str:
    return (context.workspace.read_file(commit, path) or b"").decode(errors="replace")


def _exits_on_load(context: AnyContext, commit: str, path: str) -> bool:
    if path.endswith(".py"):
        return has_module_level_exit(_read_text(context, commit, path))
    is_module = path.endswith((".js", ".mjs", ".cjs", ".ts", ".rb", ".php"))
    return is_module and bool(_TOP_LEVEL_EXIT.search(_read_text(context, commit, path)))


def _list_patches(context: AnyContext, commit: str, path: str) -> set[str]:
    return list_module_patches(_read_text(context, commit, path)) if path.endswith(".py") else set()


def _disables_python_test(context: AnyContext, old_commit: str, new_commit: str, path: str) -> bool:
    return path.endswith(".py") and disables_python_test(
        _read_text(context, old_commit, path), _read_text(context, new_commit, path)
    )


def _describe_test_weakening(change: Change, patch: str) -> str | None:
    """Added tests are harmless. Any other change to a test needs the user's judgement."""
    if change.status in ("deleted", "renamed"):
        return f"{'deletes' if change.status == 'deleted' else 'renames'} a test file"
    if change.status == "added":
        return None
    added, removed = _count_changed_lines(patch)
    if any(map(_is_skip, added)):
        return "skips a test"
    if change.skip_reason or removed:
        return "removes or changes part of a test"
    return None


def _is_skip(line: str) -> bool:
    return bool(_SKIP_MARKER.search(line) or _EARLY_EXIT.search(line))


def _count_assertions(line_counts: Mapping[str, int]) -> int:
    return sum(count for line, count in line_counts.items() if _ASSERTION.search(line))


def _count_changed_lines(patch: str) -> tuple[Counter[str], Counter[str]]:
    """Return the code lines that `patch` adds and those that it removes, without moved ones."""
    lines = patch.partition("\n@@")[2].split("\n")
    added, removed = (
        Counter(_iter_code_lines([line[1:] for line in lines if line.startswith(sign)]))
        for sign in "+-"
    )
    return added - removed, removed - added


def _count_test_lines(path: str, text: str) -> Counter[str]:
    if is_grader_file(path):
        return Counter(_iter_code_lines(text.splitlines()))
    return _count_inline_tests(path, text)


def _count_inline_tests(path: str, text: str) -> Counter[str]:
    """Return the lines of the doctests of a Python file, or of the test items of a Rust file."""
    if path.endswith(".py"):
        examples = re.findall(r"^ *>>> .*(?:\n(?! *(?:\"\"\"|'''|$)).*)*", text, re.MULTILINE)
        return Counter(_iter_code_lines("\n".join(examples).splitlines()))
    test_lines, depth, is_in_test = [], 0, False
    for line in _iter_code_lines(text.splitlines()):
        if is_in_test := is_in_test or bool(_RUST_TEST_ATTRIBUTE.match(line)):
            test_lines.append(line)
            depth += line.count("{") - line.count("}")
            is_in_test = depth > 0 or not line.endswith(("}", ";"))
    return Counter(line for line in test_lines if not line.startswith("use "))


def _iter_code_lines(lines: Sequence[str]) -> Iterator[str]:
    for line in map(str.strip, lines):
        is_ignored = line.startswith(("import ", "from ", "# ", "//"))
        if line and (not is_ignored or line.startswith("//go:build")):
            yield line
