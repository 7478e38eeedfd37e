from concurrent.futures import ThreadPoolExecutor

import pytest

from relook.adapters.git.target import pin_change
from relook.adapters.git.workspace import Workspace
from relook.adapters.symbols import index as index_module
from relook.adapters.symbols.index import query_index

CALLER = "total()\n"


@pytest.fixture
def search_index(project):
    """A function that returns the files with `total` in a revision, and their reference lines."""
    project.create_change(
        {"b.py": CALLER, "copy.py": CALLER, "a.py": None},
        base={"a.py": f"\n{CALLER}", "c.py": "subtotal()\n", "notes.md": CALLER},
    )
    target = pin_change(project.directory / "staging", project.root, None, None, False)
    workspace = Workspace(project.directory / "staging")

    def find_references(index):
        blobs = {path: index.blobs_by_path[path] for path in index.find_paths("total") or ()}
        return {path: item.references["total"] for path, item in index.get_outlines(blobs).items()}

    def search_revision(revision="head", directory=project.directory / "index"):
        return query_index(directory, workspace, getattr(target, revision), find_references)

    return search_revision


EXPECTED_HEAD = {"b.py": [1], "copy.py": [1]}


def test_query_index_answers_for_one_commit_and_parses_each_blob_once(search_index, monkeypatch):
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(search_index, ["base", "head"] * 2))
    assert results == [{"a.py": [2]}, EXPECTED_HEAD] * 2

    monkeypatch.setattr(Workspace, "read_blobs", lambda _, blobs: map(pytest.fail, blobs))
    assert search_index() == EXPECTED_HEAD
    monkeypatch.setattr(index_module, "MAX_MATCH_COUNT", 1)
    assert (search_index("base"), search_index()) == ({"a.py": [2]}, {})


def test_query_index_recovers_when_corrupt_oversized_or_unwritable(
    project, search_index, monkeypatch
):
    search_index("base")
    (database,) = (project.directory / "index").glob("*.sqlite")
    database.write_bytes(b"not a database" * 100)
    assert search_index() == EXPECTED_HEAD
    assert not database.exists()

    obsolete_database = database.with_name("index-0.sqlite")
    obsolete_database.write_bytes(bytes(100))
    monkeypatch.setattr(index_module, "MAX_INDEX_BYTES", 99)
    assert search_index() == EXPECTED_HEAD
    assert not obsolete_database.exists()
    assert search_index(directory=database / "not-a-directory") == EXPECTED_HEAD
