"""A size-bounded key-value store in one SQLite file, which concurrent processes can share."""

import hashlib
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping
from compression import zstd
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from relook.engine.errors import InvalidRequestError

CACHE_DIRECTORY_VARIABLE = "RELOOK_CACHE_DIR"
DATABASE_NAME = "reviews-1.db"  # The number is the version of `_SCHEMA`.
MAX_SIZE_BYTES = 256 << 20
LOCK_TIMEOUT_SECONDS = 10.0

_EVICTION_BATCH_SIZE = 16
_CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
# The rollback journal survives `kill -9` without a sync. Checksums detect what a power loss breaks.
_SCHEMA = """
    PRAGMA synchronous = OFF;
    PRAGMA secure_delete = OFF;
    CREATE TABLE IF NOT EXISTS entries (
        key TEXT PRIMARY KEY, used_at REAL NOT NULL, checksum BLOB NOT NULL, value BLOB NOT NULL
    );
    CREATE INDEX IF NOT EXISTS entries_by_use ON entries (used_at);
"""


class CacheInfo(NamedTuple):
    """The location and size of the cache. The field names are keys of `cache info --json`."""

    directory: Path
    entry_count: int
    size_bytes: int
    max_size_bytes: int


class CacheStore:
    """Evicts the least recently used entries beyond `max_size_bytes`. It is thread-safe.

    A storage error never fails a read or a write: the read misses, and the write is dropped.
    """

    def __init__(self, directory: Path, max_size_bytes: int = MAX_SIZE_BYTES) -> None:
        self.directory = directory
        self._path = directory / DATABASE_NAME
        self._max_size_bytes = max_size_bytes

    def read_entries(self, keys: Iterable[str]) -> dict[str, bytes]:
        """Return the value of each of `keys` that has an intact entry, and mark it as used."""
        values: dict[str, bytes] = {}
        if not self._path.exists():
            return values
        with suppress(sqlite3.Error, OSError), self._open_connection() as connection:
            query = "SELECT checksum, CAST(value AS BLOB) FROM entries WHERE key = ?"
            connection.execute("BEGIN")
            for key in keys:
                for checksum, compressed in connection.execute(query, [key]):
                    if checksum == _compute_checksum(key, compressed):
                        values[key] = zstd.decompress(compressed)
            connection.commit()
            # A separate transaction, because SQLite does not wait to upgrade a read lock.
            now = time.time()
            connection.executemany(
                "UPDATE entries SET used_at = ? WHERE key = ?", ((now, key) for key in values)
            )
        return values

    def write_entries(self, values: Mapping[str, bytes]) -> None:
        """Store `values` by key in one transaction, replacing any earlier entries."""
        now = time.time()
        compressed = {key: zstd.compress(value) for key, value in values.items()}
        rows = [
            (key, now, _compute_checksum(key, value), value) for key, value in compressed.items()
        ]
        with suppress(sqlite3.Error, OSError):
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.touch(mode=0o600)
            with self._open_connection() as connection:
                connection.executemany("REPLACE INTO entries VALUES (?, ?, ?, ?)", rows)
                self._evict_entries(connection)

    def get_info(self) -> CacheInfo:
        entry_count = size_bytes = 0
        with suppress(sqlite3.Error, OSError):
            size_bytes = self._path.stat().st_size
            with self._open_connection() as connection:
                (entry_count,) = connection.execute("SELECT count(*) FROM entries").fetchone()
        return CacheInfo(self.directory, entry_count, size_bytes, self._max_size_bytes)

    def clear_entries(self) -> None:
        """Delete the database, and no other file of the directory."""
        try:
            self._delete_database()
        except OSError as error:
            raise InvalidRequestError(
                f"cannot delete {self._path}: {error.strerror}", code="cache-not-writable"
            ) from None

    @contextmanager
    def _open_connection(self) -> Iterator[sqlite3.Connection]:
        """Commit on exit. A corrupt database is deleted, so that the next write recreates it."""
        try:
            connection = sqlite3.connect(
                self._path, timeout=LOCK_TIMEOUT_SECONDS, isolation_level="IMMEDIATE"
            )
            with closing(connection), connection:
                connection.text_factory = bytes  # A corrupt row need not be valid UTF-8.
                connection.executescript(_SCHEMA)
                yield connection
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF in _CORRUPTION_CODES:
                self._delete_database()
            raise

    def _evict_entries(self, connection: sqlite3.Connection) -> None:
        size_query = """
            SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size
        """
        deletion = """
            DELETE FROM entries WHERE rowid IN (SELECT rowid FROM entries ORDER BY used_at LIMIT ?)
        """
        while connection.execute(size_query).fetchone()[0] > self._max_size_bytes:
            if not connection.execute(deletion, [_EVICTION_BATCH_SIZE]).rowcount:
                return

    def _delete_database(self) -> None:
        for suffix in ("-journal", ""):
            self._path.with_name(DATABASE_NAME + suffix).unlink(missing_ok=True)


def _compute_checksum(key: str, value: bytes | None) -> bytes:
    return hashlib.sha256(key.encode() + (value or b"")).digest()
