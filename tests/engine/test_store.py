import fcntl
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from relook.engine import database
from relook.engine.errors import InvalidRequestError
from relook.engine.run_directory import LOCK_TIMEOUT_SECONDS, RunDirectory
from relook.engine.status import REVISION, read_status
from relook.engine.store import Header, create_store, open_store
from relook.engine.values import Value


@pytest.fixture
def run_directory(tmp_path):
    directory = RunDirectory(tmp_path / "a run #1?")
    directory.path.mkdir()
    create_store(directory, Header("0000abcd", "test", 0.0, Value(), {}, {"calls": None}))
    return directory


def read_definitions(path):
    with closing(sqlite3.connect(path)) as db:
        rows = db.execute("SELECT name, sql FROM sqlite_master")
        return {name: sql and "".join(sql.replace('"', "").split()) for name, sql in rows}


def test_acquire_lock_waits_for_slow_status_query(run_directory):
    query = run_directory.lock.open("a")
    fcntl.flock(query, fcntl.LOCK_SH)
    threading.Timer(2 * LOCK_TIMEOUT_SECONDS, query.close).start()
    with run_directory.acquire_lock():
        assert run_directory.has_driver()


def test_migrations_produce_the_schema(run_directory, tmp_path):
    with database.connect_database(tmp_path / "migrated.db") as db:
        database.migrate_database(db)
    assert read_definitions(tmp_path / "migrated.db") == read_definitions(run_directory.store)
    with closing(sqlite3.connect(tmp_path / "migrated.db")) as db:
        assert db.execute("SELECT * FROM alembic_version").fetchall() == [(REVISION,)]


def test_open_database_migrates_file_only_for_a_writer(tmp_path):
    older = RunDirectory(tmp_path)
    with closing(sqlite3.connect(older.store)) as db:
        db.execute("CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL)")
    for read_only in (True, False):
        with database.open_database(older, read_only=read_only) as db:
            assert db.execute("SELECT * FROM alembic_version").fetchall() == [(REVISION,)]
        assert ("status" in read_definitions(older.store)) != read_only


def test_open_store_rejects_newer_revision_without_writing(run_directory):
    with closing(sqlite3.connect(run_directory.store)) as db, db:
        db.execute("UPDATE alembic_version SET version_num = '9999'")
    before = run_directory.store.read_bytes()
    with pytest.raises(InvalidRequestError) as open_error, open_store(run_directory):
        pass
    with pytest.raises(InvalidRequestError) as status_error:
        read_status(run_directory)
    assert open_error.value.code == status_error.value.code == "store-too-new"
    assert run_directory.store.read_bytes() == before


@pytest.mark.parametrize("content", [b"", b"not a database" * 400])
def test_read_status_rejects_corrupt_store(run_directory, content):
    run_directory.store.write_bytes(content)
    with pytest.raises(InvalidRequestError, match=r"run\.db") as raised:
        read_status(run_directory)
    assert raised.value.code == "store-corrupt"


def test_open_database_syncs_each_commit_to_wal(run_directory):
    with database.open_database(run_directory, read_only=False) as db:
        assert db.execute("PRAGMA journal_mode").fetchone()[0] == "wal"
        assert db.execute("PRAGMA synchronous").fetchone()[0] == 2


def test_charge_is_discarded_with_its_transaction(run_directory):
    with open_store(run_directory) as store:
        store.budgets.charge_budget("calls")
        store.commit_transaction()
        store.budgets.charge_budget("calls")
    assert read_status(run_directory)["budgets"] == {"calls": {"spent": 1, "limit": None}}


def test_open_store_imports_no_migration_library_when_current(run_directory):
    code = f"""
import pathlib, sys
from relook.engine.store import open_store
from relook.engine.run_directory import RunDirectory
with open_store(RunDirectory(pathlib.Path({str(run_directory.path)!r}))):
    sys.exit("alembic" in sys.modules or "sqlalchemy" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
