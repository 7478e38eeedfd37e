"""A corrupt store is rejected with its path. Treating it as absent would pay for the run again."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.workflows.modes.fix.common import ADD, FIX

PAGE_SIZE_BYTES = 4096


def delete_store(store):
    store.unlink()


def truncate_store(store):
    store.write_bytes(store.read_bytes()[: 5 * PAGE_SIZE_BYTES])


def erase_jobs_page(store):
    with closing(sqlite3.connect(store)) as database:
        (page_number,) = database.execute(
            "SELECT rootpage FROM sqlite_master WHERE name = 'jobs'"
        ).fetchone()
    with store.open("r+b") as file:
        file.seek((page_number - 1) * PAGE_SIZE_BYTES)
        file.write(bytes(PAGE_SIZE_BYTES))


def make_sql_corruption(statement):
    def corrupt_store(store):
        with closing(sqlite3.connect(store)) as database, database:
            database.execute(statement)

    return corrupt_store


CORRUPTIONS = frozendict(
    {
        "deleted": delete_store,
        "truncated": truncate_store,
        "zeroed page": erase_jobs_page,
        "invalid plan": make_sql_corruption(
            "UPDATE run SET plan = replace(plan, 'target', 'tarXet')"
        ),
        "invalid labels": make_sql_corruption("UPDATE run SET labels = substr(labels, 2)"),
        "unknown state": make_sql_corruption("UPDATE transitions SET state = 'X'"),
        "invalid job": make_sql_corruption("UPDATE jobs SET body = substr(body, 2)"),
        "missing attempts": make_sql_corruption("DELETE FROM attempts"),
    }
)


@pytest.fixture
def store(project):
    project.create_change({"add.py": ADD})
    status = project.run_relook(*FIX, "--budget", "calls=1", "--json", expect=3).json
    return Path(status["rundir"], "run.db")


def test_command_rejects_corrupt_store_until_it_is_restored(project, store):
    original_bytes = store.read_bytes()
    for name, corrupt_store in CORRUPTIONS.items():
        corrupt_store(store)
        result = project.run_relook(*FIX, "--budget", "calls=9")
        assert result.exit_code == 2, (name, result)
        assert result.error_code == "store-corrupt", (name, result)
        assert str(store) in result.stderr, (name, result)
        for file in store.parent.glob("run.db*"):
            file.unlink()
        store.write_bytes(original_bytes)
    assert project.get_status()["status"] in ("stopped", "interrupted")
    assert len(project.list_calls()) == 1


@pytest.mark.slow
def test_corrupt_store_does_not_block_other_runs(project, store):
    copy = shutil.copytree(store.parent, project.directory / "copy", symlinks=True)
    delete_store(store)
    delete_store(copy / store.name)
    for command in ([*FIX, "--rundir", copy], ["resume"]):
        result = project.run_relook(*command, expect=2)
        assert result.error_code == "store-corrupt"
        assert store.name in result.stderr
    project.run_relook(*FIX, "--new", expect=0)
    list_result = project.run_relook("list", "--json")
    assert [run["outcome"] for run in list_result.json] == ["clean"]
    assert str(store) in list_result.stderr
    for command in (["gc"], ["stats"], ["resume", "--all"]):
        project.run_relook(*command, expect=0)
