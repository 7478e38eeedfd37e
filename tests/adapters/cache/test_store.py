"""The cache's store: its size bound, corruption, and concurrent or killed writers."""

import os
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from relook.adapters.cache.store import DATABASE_NAME, CacheStore

KILLED_WRITER = """
import os, pathlib, signal, sys
from relook.adapters.cache.store import CacheStore

CacheStore._evict_entries = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
# These exceed SQLite's page cache, so part of the transaction is in the file when the signal comes.
values = {"kept": b"overwritten", **{str(index): os.urandom(1 << 20) for index in range(6)}}
CacheStore(pathlib.Path(sys.argv[1])).write_entries(values)
"""


def test_store_evicts_least_recently_used_entries_beyond_its_size(tmp_path):
    store = CacheStore(tmp_path, max_size_bytes=256 << 10)
    store.write_entries({"used": b"value", "unused": b"value"})

    for index in range(150):
        store.write_entries({str(index): os.urandom(4 << 10)})
        store.read_entries(["used"])

    assert store.read_entries(["used", "unused", "0", "149"]).keys() == {"used", "149"}
    assert store.get_info().size_bytes <= 272 << 10


def test_store_misses_only_the_corrupt_entry(tmp_path):
    store = CacheStore(tmp_path)
    store.write_entries({"intact": b"1", "damaged": b"2", "swapped": b"3"})
    with closing(sqlite3.connect(tmp_path / DATABASE_NAME)) as connection, connection:
        connection.execute("UPDATE entries SET value = 'text' WHERE key = 'damaged'")
        connection.execute("UPDATE entries SET key = 'other' WHERE key = 'swapped'")

    assert store.read_entries(["intact", "damaged", "other"]) == {"intact": b"1"}


@pytest.mark.parametrize("size_bytes", [50, 5000])
def test_store_recovers_when_database_is_truncated(tmp_path, size_bytes):
    store = CacheStore(tmp_path)
    store.write_entries({"old": b"1"})
    os.truncate(tmp_path / DATABASE_NAME, size_bytes)

    assert store.read_entries(["old"]) == {}
    store.write_entries({"new": b"2"})
    assert store.read_entries(["new"]) == {"new": b"2"}


def test_store_drops_write_when_directory_is_unusable(tmp_path):
    (tmp_path / "file").touch()
    store = CacheStore(tmp_path / "file" / "cache")

    store.write_entries({"key": b"value"})

    assert store.read_entries(["key"]) == {}


def test_store_keeps_entries_of_concurrent_writers(tmp_path):
    def write_and_read(key):
        CacheStore(tmp_path).write_entries({key: key.encode()})
        return CacheStore(tmp_path).read_entries([key])[key].decode()

    keys = list(map(str, range(32)))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(write_and_read, keys)) == keys


@pytest.mark.slow
def test_store_rolls_back_when_writer_is_killed(tmp_path):
    store = CacheStore(tmp_path)
    store.write_entries({"kept": b"original"})

    writer = subprocess.run([sys.executable, "-c", KILLED_WRITER, tmp_path], check=False)

    assert writer.returncode == -9
    assert store.read_entries(["kept", "0"]) == {"kept": b"original"}


def test_clear_entries_deletes_no_other_file(tmp_path):
    (tmp_path / "notes.txt").touch()
    store = CacheStore(tmp_path)
    store.write_entries({"key": b"value"})

    store.clear_entries()

    assert os.listdir(tmp_path) == ["notes.txt"]
