"""Creates, opens and migrates a run's SQLite file.

SQLAlchemy and Alembic take longer to import than the rest of a resume takes to run, so they are
loaded only to migrate a store. A new store is created from `schema.sql`, compiled from `schema.py`.
"""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

lazy import sqlalchemy
lazy from alembic import command
lazy from alembic.config import Config

from relook.engine.run_directory import RunDirectory, sync_path
from relook.engine.status import REVISION, make_disk_error, read_revision, translate_sqlite_error

BUSY_TIMEOUT_SECONDS = 30
SCHEMA_SQL_PATH = Path(__file__).with_name("schema.sql")
STATEMENT_SEPARATOR = ";\n\n"
_ALEMBIC_LOCK = threading.Lock()  # Alembic keeps its context in module globals.


@contextmanager
def create_database(run_directory: RunDirectory) -> Iterator[sqlite3.Connection]:
    """Yield a new store to fill. It appears complete and in WAL mode, or not at all."""
    temporary_path = run_directory.store.with_suffix(".new")
    for stale_path in run_directory.path.glob(f"{temporary_path.name}*"):
        stale_path.unlink()
    try:
        with connect_database(temporary_path) as connection:
            connection.execute("PRAGMA journal_mode=WAL")
            connection.execute("BEGIN")
            for statement in SCHEMA_SQL_PATH.read_text("utf-8").split(STATEMENT_SEPARATOR):
                connection.execute(statement)
            connection.execute("INSERT INTO alembic_version VALUES (?)", (REVISION,))
            yield connection
            connection.commit()
    except sqlite3.Error as error:
        raise make_disk_error(run_directory, error) from error
    temporary_path.rename(run_directory.store)
    sync_path(run_directory.path)


@contextmanager
def open_database(run_directory: RunDirectory, *, read_only: bool) -> Iterator[sqlite3.Connection]:
    """Yield a connection to the store at the current revision.

    A writer, which must hold the run's lock, migrates an older store in place. A reader migrates a
    copy in memory, since a driver of the older release may still be using the file.
    """
    is_outdated = read_revision(run_directory) < REVISION
    try:
        with connect_database(run_directory.get_store_uri("rw")) as connection:
            if is_outdated and read_only:
                with connect_database(":memory:") as copy:
                    connection.backup(copy)
                    _migrate_store(copy, run_directory)
                    copy.execute("PRAGMA query_only=ON")
                    yield copy
            else:
                if is_outdated:
                    _migrate_store(connection, run_directory)
                connection.execute(f"PRAGMA query_only={int(read_only)}")
                yield connection
    except sqlite3.Error as error:
        raise translate_sqlite_error(run_directory, error) from error


@contextmanager
def connect_database(path_or_uri: Path | str) -> Iterator[sqlite3.Connection]:
    connection = sqlite3.connect(path_or_uri, timeout=BUSY_TIMEOUT_SECONDS, uri=True)
    with closing(connection):
        connection.execute("PRAGMA synchronous=FULL")
        connection.execute("PRAGMA fullfsync=ON")  # macOS's `fsync` stops at the drive's cache.
        connection.execute("PRAGMA foreign_keys=ON")
        yield connection


def migrate_database(connection: sqlite3.Connection) -> None:
    """Apply every missing Alembic revision, in one transaction."""
    engine = sqlalchemy.create_engine(
        "sqlite://", creator=lambda: connection, poolclass=sqlalchemy.StaticPool
    )
    with _ALEMBIC_LOCK, engine.begin() as alembic_connection:
        config = Config(attributes={"connection": alembic_connection})
        config.set_main_option("script_location", "relook:migrations")
        # Without it, sqlite3 would commit each schema change by itself.
        alembic_connection.exec_driver_sql("BEGIN IMMEDIATE")
        command.upgrade(config, "head")


def _migrate_store(connection: sqlite3.Connection, run_directory: RunDirectory) -> None:
    try:
        migrate_database(connection)
    except sqlalchemy.exc.DBAPIError as error:
        raise translate_sqlite_error(run_directory, error.orig or error) from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        cause = f"a row cannot be migrated ({error!r})"
        raise run_directory.make_corruption_error(cause) from error
