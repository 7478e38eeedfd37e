"""Relates test files to source files, by their names and imports."""

import re
from collections import defaultdict
from collections.abc import Iterable

from relook.workflows.core.paths import get_module_name, get_tested_module_name

MAX_RELATED_TESTS = 20  # For one coverage audit.

_IMPORT_STATEMENT = re.compile(rb"(?:import|from|require|include|use|using)\b.{0,300}")
_WORD = re.compile(rb"[\w-]+")


class RelatedTestIndex:
    """Maps a module name to the test files that are named after it or that import it."""

    def __init__(self) -> None:
        self._tests_by_name: dict[str, list[str]] = defaultdict(list)
        self._tests_by_import: dict[str, list[str]] = defaultdict(list)

    def add_test(self, test_path: str, content: bytes) -> None:
        self._tests_by_name[get_tested_module_name(test_path)].append(test_path)
        imports = (
            line for line in _IMPORT_STATEMENT.findall(content) if b"mock" not in line.lower()
        )
        for word in {word for line in imports for word in _WORD.findall(line)}:
            self._tests_by_import[word.decode()].append(test_path)

    def has_tests(self, source_path: str) -> bool:
        module_name = get_module_name(source_path)
        return module_name in self._tests_by_name or module_name in self._tests_by_import

    def list_tests(self, source_paths: Iterable[str]) -> list[str]:
        """Return up to `MAX_RELATED_TESTS` tests of `source_paths`, with matches by name first."""
        module_names = [get_module_name(path) for path in source_paths]
        test_paths = (
            test_path
            for index in (self._tests_by_name, self._tests_by_import)
            for module_name in module_names
            for test_path in index.get(module_name, ())[:MAX_RELATED_TESTS]
        )
        return list(dict.fromkeys(test_paths))[:MAX_RELATED_TESTS]
