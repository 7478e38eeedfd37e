"""Finds the files that a file refers to, in any language, by its imports and the names in it.

The analysis is lexical, and where a name is ambiguous it includes every candidate.
"""

import posixpath
import re
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property

from relook.adapters.git.encodings import convert_to_utf8
from relook.adapters.git.objects import is_binary
from relook.adapters.git.workspace import Workspace
from relook.workflows.core.paths import get_module_name, get_tested_module_name, is_test

_IMPORT = re.compile(
    r"""
    (?: ^[ \t]* (?: \#[ \t]*(?=include|import) | @ | pub(?:\(\w+\))?[ ] )?
        (?: import | from | include | use | using | mod | source | require\w* | \.[ ] ) (?!\w)
      | \b (?: require\w* | import\w* | __import__ | from ) (?= [ ]?\(?["'`] )
    )
    (?: [^\n({]{0,300} (?: \([^)]{0,4000}\) | \{[^}]{0,4000}\} ) )? (?: \\\n | [^\n] ){0,1000}
    """,
    re.MULTILINE | re.VERBOSE,
)
_QUALIFIED_NAME = re.compile(r"[\w-]+(?:(?:[./\\]|::)[\w-]+)*")
_NAME = re.compile(r"[\w-]+")
_FILE_NAME = re.compile(r"(?<![\w.-])[\w.-]*\.\w+")
_IDENTIFIER = re.compile(r"[A-Za-z_]\w{2,}")
_DEFINITION = re.compile(
    r"\b(?:class|const|def|enum|fun|func(?: \([^)\n]*\))?|function|interface|module|object|protocol"
    r"|record|struct|trait|type|var) +([A-Za-z_]\w{2,})|^\t([A-Za-z_]\w{2,}) += ",
    re.MULTILINE,
)
# In these languages, a file uses the definitions in its directory without importing them.
_PACKAGE_SUFFIXES = (".cs", ".go", ".java", ".kt", ".php", ".rb", ".scala", ".swift")
_PACKAGE_FILE_STEMS = ("__init__", "index", "mod")


class ReferenceGraph:
    """The references between the files of `commit`. It reads on demand, and is thread-safe."""

    def __init__(self, workspace: Workspace, commit: str) -> None:
        self._workspace, self._commit = workspace, commit
        self._lock = threading.RLock()
        self._references: dict[str, frozenset[str]] = {}
        # Both cover only the files that have been read.
        self._referrers_by_path: dict[str, set[str]] = defaultdict(set)
        self._referrers_by_name: dict[str, set[str]] = defaultdict(set)
        self._definitions_by_directory: dict[str, dict[str, set[str]]] = {}

    def get_references(self, paths: Collection[str]) -> dict[str, frozenset[str]]:
        """Return the files to which each of `paths` refers directly."""
        with self._lock:
            unread_paths = [path for path in set(paths) if path not in self._references]
            for path, text in self._read_texts(unread_paths):
                self._add_file(path, text)
            return {path: self._references[path] for path in paths}

    def collect_reachable(
        self, paths: Iterable[str], through: Collection[str] | None = None
    ) -> set[str]:
        """Return `paths` and all that they reach, only by way of `through` if that is given."""
        reached = set(paths)
        frontier = set(reached)
        while frontier:
            frontier = set().union(*self.get_references(frontier).values()) - reached
            reached |= frontier
            if through is not None:
                frontier = {path for path in frontier if path in through}
        return reached

    def collect_dependents(self, paths: Collection[str]) -> set[str]:
        """Return `paths` and the files that reach them, among those that have been read.

        `paths` may include deleted files, which are matched by name.
        """
        with self._lock:
            deleted_names = (
                name
                for path in paths
                if path not in self._paths
                for name in (get_module_name(path), posixpath.basename(path))
            )
            reached = set(paths).union(*(self._referrers_by_name[name] for name in deleted_names))
            frontier = set(reached)
            while frontier:
                frontier = set().union(*(self._referrers_by_path[path] for path in frontier))
                frontier -= reached
                reached |= frontier
            return reached

    def find_referrers(self, paths: Collection[str]) -> dict[str, set[str]]:
        """Return the files of the whole commit that refer directly to each of `paths`."""
        names = {name for path in paths for name in _list_names(path)}
        candidates = {*self._workspace.find_files_with_words(self._commit, sorted(names))}
        for path in paths:
            candidates.update(self._tests_by_module[get_module_name(path)])
            if path.endswith(_PACKAGE_SUFFIXES):
                candidates.update(self._paths_by_directory[posixpath.dirname(path)])
        with self._lock:
            self.get_references(candidates)
            return {path: set(self._referrers_by_path[path]) for path in paths}

    def find_named_files(self, text: str) -> set[str]:
        """Return the files whose name, with its extension, is in `text`."""
        paths: set[str] = set()
        for name in set(_FILE_NAME.findall(text)):
            candidates = self._paths_by_file_name.get(name, ())
            paths.update([path for path in candidates if path in text] or candidates)
        return paths

    def _add_file(self, path: str, text: str) -> None:
        references = self.find_named_files(text)
        names = set(_FILE_NAME.findall(text))
        for statement in _IMPORT.findall(text):
            statement_names = set(_NAME.findall(statement))
            names |= statement_names
            for qualified_name in _QUALIFIED_NAME.findall(statement):
                references |= self._resolve_import(path, qualified_name, statement_names)
            if re.match(r"\s*from \.+ |.*[\"']\.\.?/?[\"']", statement):
                references.update(self._list_enclosing_package_files(path))
        if is_test(path):
            references.update(self._paths_by_stem.get(get_tested_module_name(path), ()))
        if path.endswith(_PACKAGE_SUFFIXES):
            definitions = self._get_definitions(posixpath.dirname(path))
            for name in definitions.keys() & set(_IDENTIFIER.findall(text)):
                references |= definitions[name]
        self._references[path] = frozenset(references - {path})
        for reference in self._references[path]:
            self._referrers_by_path[reference].add(path)
        for name in names:
            self._referrers_by_name[name].add(path)

    def _resolve_import(self, path: str, qualified_name: str, hints: set[str]) -> set[str]:
        """Return the files that `qualified_name` may name. `hints` are its statement's words."""
        targets: set[str] = set()
        for name in reversed(_NAME.findall(qualified_name)):
            # A package that only encloses the imported module is no dependency.
            package_files = () if targets else self._package_files_by_name.get(name, ())
            modules = self._paths_by_stem.get(name, ())
            likely_modules = [
                module
                for module in modules
                if (directory := posixpath.dirname(module)) in ("", posixpath.dirname(path))
                or posixpath.basename(directory) in hints
            ]
            targets.update(likely_modules or modules, package_files)
        return targets

    def _list_enclosing_package_files(self, path: str) -> list[str]:
        return [
            package_file
            for stem in _PACKAGE_FILE_STEMS
            for package_file in self._paths_by_stem.get(stem, ())
            if path.startswith(posixpath.dirname(package_file))
        ]

    def _get_definitions(self, directory: str) -> dict[str, set[str]]:
        """Return the files of `directory` that define each name."""
        if directory not in self._definitions_by_directory:
            paths = self._paths_by_directory[directory]
            sources = [path for path in paths if path.endswith(_PACKAGE_SUFFIXES)]
            definitions = defaultdict(set)
            for path, text in self._read_texts(sources):
                for names in _DEFINITION.findall(text):
                    definitions[max(names)].add(path)
            self._definitions_by_directory[directory] = definitions
        return self._definitions_by_directory[directory]

    def _read_texts(self, paths: list[str]) -> Iterable[tuple[str, str]]:
        """Yield each of `paths` with its text, which is empty for a missing or binary file."""
        contents = self._workspace.read_files(self._commit, paths)
        for path, raw_content in zip(paths, contents, strict=True):
            content = convert_to_utf8(raw_content or b"")
            yield path, "" if is_binary(content) else content.decode("utf-8-sig", "replace")

    @cached_property
    def _paths(self) -> frozenset[str]:
        return frozenset(file.path for file in self._workspace.list_files(self._commit))

    @cached_property
    def _paths_by_file_name(self) -> dict[str, list[str]]:
        return _group_paths((posixpath.basename(path), path) for path in self._paths)

    @cached_property
    def _paths_by_stem(self) -> dict[str, list[str]]:
        return _group_paths((_get_stem(path), path) for path in self._paths)

    @cached_property
    def _paths_by_directory(self) -> dict[str, list[str]]:
        return _group_paths((posixpath.dirname(path), path) for path in self._paths)

    @cached_property
    def _tests_by_module(self) -> dict[str, list[str]]:
        tests = filter(is_test, self._paths)
        return _group_paths((get_tested_module_name(path), path) for path in tests)

    @cached_property
    def _package_files_by_name(self) -> dict[str, list[str]]:
        """The files that an import of a directory loads, by the directory's name."""
        package_files = filter(_is_package_file, self._paths)
        return _group_paths((_get_directory_name(path), path) for path in package_files)


def _list_names(path: str) -> list[str]:
    """Return the words, one of which is in each file that imports or names `path`."""
    names = [_get_stem(path), posixpath.basename(path)]
    return [*names, _get_directory_name(path)] if _is_package_file(path) else names


def _is_package_file(path: str) -> bool:
    if path.endswith(_PACKAGE_SUFFIXES):
        return not is_test(path)
    return _get_stem(path) in _PACKAGE_FILE_STEMS


def _get_stem(path: str) -> str:
    return path.rpartition("/")[2].partition(".")[0]


def _get_directory_name(path: str) -> str:
    return path.rpartition("/")[0].rpartition("/")[2]


def _group_paths(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name, path in pairs:
        groups[name].append(path)
    return groups
