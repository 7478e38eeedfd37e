"""Which changes invalidate a result, given its files and the accesses of its call."""

from types import SimpleNamespace

import pytest

from relook.adapters.executors.messages import AgentResponse
from relook.adapters.providers.base import ExecutedCommand, FileRead
from relook.workflows.caching.dependencies import CacheItem, DependencyTracker, Referrers
from relook.workflows.caching.references import ReferenceGraph
from relook.workflows.caching.searches import extract_search_terms, iter_search_patterns
from relook.workflows.caching.trace import CallTrace

FILES = frozendict(
    {
        "app/main.py": b"from app.direct import total\nopen('rates.json')\nimport absent\n",
        "app/direct.py": b"from . import (\n    indirect,\n)\n",
        "app/indirect.py": b"",
        "app/sibling.py": b"def compute_tax(): ...\n",
        "app/caller.py": b"import main\n",
        "app/other.py": b"COMPUTE_TAX = 1\n",
        "data/rates.json": b"{}",
        "README.md": b"Text\n",
    }
)
DIRECT_PATHS = frozenset({"app/main.py", "app/direct.py", "data/rates.json"})


class MemoryWorkspace:
    """The part of `Workspace` that the analysis uses. A commit is a mapping of paths to bytes."""

    def list_files(self, commit):
        return [SimpleNamespace(path=path) for path in commit]

    def read_files(self, commit, paths):
        return map(commit.get, paths)

    def find_files_with_terms(self, commit, terms):
        return [
            path
            for path, content in commit.items()
            if any(term.lower() in content.decode().lower() for term in terms)
        ]

    find_files_with_words = find_files_with_terms


def create_tracker(files):
    return DependencyTracker(MemoryWorkspace(), files, ReferenceGraph(MemoryWorkspace(), files))


def make_trace(*commands, has_stream=True, is_retry=False, **fields):
    executed = tuple(ExecutedCommand(command, 0, "") for command in commands)
    response = AgentResponse.model_construct(commands=executed if has_stream else None, **fields)
    return CallTrace.from_response(response, "prompt", is_retry=is_retry)


def is_valid_after(changes, trace, referrers=Referrers.NONE):
    """Return whether a review of app/main.py, beside app/sibling.py, survives `changes`."""
    item = CacheItem([], ["app/main.py"], referrers)
    assigned_paths = ["app/main.py", "app/sibling.py"]
    (dependencies,) = (
        create_tracker(FILES).compute_dependencies({"id": item}, trace, assigned_paths).values()
    )
    files = {path: content for path, content in {**FILES, **changes}.items() if content is not None}
    return create_tracker(files).validate_dependencies([dependencies], frozenset(changes))[0]


@pytest.mark.parametrize(
    ("trace", "extra_paths"),
    [
        (make_trace(), set()),
        (make_trace(has_stream=False), {"app/indirect.py"}),
        (make_trace(is_retry=True), {"app/indirect.py"}),
        (make_trace("python app/caller.py"), {"app/indirect.py", "app/caller.py"}),
        (make_trace(has_stream=False, dependencies=("./app/sibling.py",)), {"app/sibling.py"}),
        (make_trace(file_reads=(FileRead("app/sibling.py"), FileRead("README.md"))), {"README.md"}),
        (make_trace("sh -c 'cd app && sed -n 1,9p direct.py'"), {"app/indirect.py"}),
        (make_trace("cat *.md", "ls app/other.py"), {"README.md"}),
        (make_trace(search_patterns=(r"\bcompute_tax\(",)), {"app/other.py"}),
        (make_trace("rg -n -g '*.py' compute_tax | head"), {"app/other.py"}),
        (make_trace(search_patterns=(r"\w+",)), set(FILES)),
    ],
)
@pytest.mark.parametrize("content", [b"edited", None], ids=["edited", "deleted"])
def test_result_is_invalidated_by_exactly_its_dependencies(trace, extra_paths, content):
    invalidating_paths = {path for path in FILES if not is_valid_after({path: content}, trace)}

    assert invalidating_paths == DIRECT_PATHS | extra_paths


def test_result_is_invalidated_by_new_file_only_when_related():
    search = make_trace(search_patterns=("compute_tax",))

    assert is_valid_after({"new.py": b"import main"}, search)
    assert not is_valid_after({"new.py": b"compute_tax()"}, search)
    assert not is_valid_after({"app/absent.py": b""}, search)
    assert not is_valid_after({"new.py": b"import main"}, search, Referrers.ALL)
    assert not is_valid_after({"app/caller.py": b""}, search, Referrers.ALL)
    assert is_valid_after({"app/caller.py": b""}, search, Referrers.TESTS)
    assert not is_valid_after({"tests/test_main.py": b""}, search, Referrers.TESTS)


@pytest.mark.parametrize(
    ("path", "source", "expected_paths"),
    [
        ("a.py", "\ufefffrom pkg.util import x\r\n", {"pkg/util.py"}),
        ("a.py", "import pkg\n# from util we take nothing", {"pkg/__init__.py"}),
        ("pkg/a.py", "from . import VERSION", {"pkg/__init__.py"}),
        ("a.ts", "import {\n  x,\n} from './web/view';", {"web/view.ts"}),
        ("a.js", "const web = require('./web');", {"web/index.ts"}),
        ("a.c", '#include "buffer.h"', {"lib/buffer.h", "lib/buffer.c"}),
        ("a.rs", "pub use crate::parser::{Ast, Token};", {"src/parser.rs"}),
        ("a.go", 'import (\n\t"example.com/m/store"\n)', {"store/get.go", "store/put.go"}),
        ("store/a.go", "func f() { Load() }", {"store/get.go"}),
    ],
)
def test_reference_graph_resolves_imports(path, source, expected_paths):
    other_paths = """pkg/__init__.py pkg/util.py other/util.py web/view.ts web/index.ts
        lib/buffer.h lib/buffer.c src/parser.rs store/put.go"""
    files = dict.fromkeys(other_paths.split(), b"") | {"store/get.go": b"func (s *S) Load() {}"}
    graph = ReferenceGraph(MemoryWorkspace(), files | {path: source.encode()})

    assert graph.get_references([path]) == {path: expected_paths}


@pytest.mark.parametrize(
    ("pattern", "expected_terms"),
    [
        (r"def (load|Save)_\w+\(", ["load", "save"]),
        (r"colou?r\|[abcdefgh]+grey", ["colo", "grey"]),
        (r"(optional_)?name", ["name"]),
        (r"name|\d+", None),
        (r"((long_optional)x)?name", None),
        (r"(?!excluded)name", None),
        ("", None),
    ],
)
def test_extract_search_terms_covers_every_match(pattern, expected_terms):
    assert extract_search_terms(pattern) == expected_terms


@pytest.mark.parametrize(
    ("command", "expected_patterns"),
    [
        ("bash -lc 'grep -rn -e one -e two src; git grep -A 3 three'", ["one", "two", "three"]),
        ("rg --files | grep name; grep name file.py", []),
        ("rg -v name", [""]),
    ],
)
def test_iter_search_patterns_finds_recursive_searches(command, expected_patterns):
    assert list(iter_search_patterns(command)) == expected_patterns
