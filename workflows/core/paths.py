"""Classifies a file by its path, following the conventions of common languages."""

import fnmatch
import re
from collections.abc import Callable
from functools import lru_cache

lazy from pathspec import GitIgnoreSpec

_TEST_DIRECTORY_GLOBS = (
    "test tests Tests *.Tests testing testdata spec specs e2e __tests__ __snapshots__"
)
_TEST_FILE_GLOBS = """
    test.* tests.* test_* tests_* test-* *_test.* *_tests.* *-test.* *_spec.* *.test.* *.spec.*
    *Test.* *Tests.* *Spec.* Test[A-Z]* *.t *.feature *.bats conftest.py
"""
_TEST_AFFIX = re.compile(r"^tests?[_-]|^Test(?=[A-Z])|([_-]tests?|_spec|Tests?|Spec)$")
_PACKAGE_FILE_STEMS = frozenset({"__init__", "index", "mod"})  # Imported by their directory's name.


def _compile_globs(globs: str) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, globs.split())))


_TEST_DIRECTORY = _compile_globs(f"{_TEST_DIRECTORY_GLOBS} {_TEST_FILE_GLOBS}")
_TEST_FILE = _compile_globs(_TEST_FILE_GLOBS)
# Every glob contains one of these, so most paths of a large tree skip the slower match.
_TEST_PREFILTER = re.compile(r"est|pec|e2e|snapshots|\.(?:t|feature|bats)(?:/|$)")


def is_test(path: str) -> bool:
    """Return whether `path` is a test file, or is in a test directory."""
    if not _TEST_PREFILTER.search(path):
        return False
    *directories, file_name = path.split("/")
    return any(map(_TEST_DIRECTORY.match, directories)) or bool(_TEST_FILE.match(file_name))


def get_module_name(path: str) -> str:
    """Return the name by which other files import `path`."""
    directory, _, file_name = path.rpartition("/")
    stem = file_name.partition(".")[0] or file_name
    return directory.rpartition("/")[2] if stem in _PACKAGE_FILE_STEMS else stem


def get_tested_module_name(test_path: str) -> str:
    """Return the name of the module after which the test file `test_path` is named."""
    return _TEST_AFFIX.sub("", get_module_name(test_path))


@lru_cache(maxsize=1024)
def compile_path_matcher(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    """Return a predicate for the paths that `patterns` match, as in a .gitignore file."""
    # Most runs have no pattern. The library is slow to import, and would normalize every path.
    return GitIgnoreSpec.from_lines(patterns).match_file if patterns else lambda _path: False
