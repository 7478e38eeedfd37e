"""Reads a run's status with only the standard library, so that `relook status` starts fast.

The `status` view has the same columns in every revision of the store, so this needs no migration.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from enum import IntEnum, StrEnum
from typing import Any

from relook.engine.errors import InfrastructureError, InvalidRequestError, RelookError
from relook.engine.run_directory import RunDirectory

REVISION = "0002"  # Revisions count upward, so one from a later release compares greater.
_JSON_COLUMNS = ("labels", "budgets", "spend", "waits", "workers")
_DISK_ERROR_NAMES = tuple(
    f"SQLITE_{name}" for name in ("BUSY", "CANTOPEN", "FULL", "IOERR", "PROTOCOL", "READONLY")
)


class Status(StrEnum):
    RUNNING = "running"
    WAITING = "waiting"  # For the user's answer.
    INTERRUPTED = "interrupted"  # The driver died.
    STOPPED = "stopped"
    FINISHED = "finished"
    REFUSED = "refused"


class Code(IntEnum):
    """The exit code of a command that drives a run."""

    PASSED = 0
    FAILED = 1
    REFUSED = 2
    STOPPED = 3


def read_revision(run_directory: RunDirectory) -> str:
    """Return the store's revision. Raises `InvalidRequestError` if a newer release wrote it."""
    with _open_read_only(run_directory) as connection:
        return _query_revision(connection, run_directory)


def read_status(run_directory: RunDirectory) -> dict[str, Any]:
    """Return the object that `relook status --json` prints. Never waits for the driver."""
    had_driver = run_directory.has_driver()  # Also tested afterwards: one may start or end.
    with _open_read_only(run_directory) as connection:
        _query_revision(connection, run_directory)
        row = dict(connection.execute("SELECT * FROM status").fetchone())
        for column in _JSON_COLUMNS:
            row[column] = json.loads(row[column], parse_float=_parse_number)
    if row["status"] is None:
        is_running = had_driver or run_directory.has_driver()
        row["status"] = Status.RUNNING if is_running else Status.INTERRUPTED
    labels = row.pop("labels")
    return {
        **row,
        "outcome": row["state"] if row["status"] == Status.FINISHED else None,
        "rundir": str(run_directory.path),
        "drain_file": str(run_directory.drain_file),
        **labels,
    }


def translate_sqlite_error(run_directory: RunDirectory, error: BaseException) -> RelookError:
    """Return the user's error. A valid store on a failing disk must not be reported as corrupt."""
    if not run_directory.store.exists():
        return run_directory.make_corruption_error("the file is missing")
    if getattr(error, "sqlite_errorname", "").startswith(_DISK_ERROR_NAMES):
        return make_disk_error(run_directory, error)
    return run_directory.make_corruption_error(error)


def make_disk_error(run_directory: RunDirectory, error: BaseException) -> InfrastructureError:
    # SQLite's own message may be only "disk I/O error".
    return InfrastructureError(
        f"{run_directory.store}: {error} (is the disk full, or read-only?)", code="store-io-error"
    )


def _parse_number(text: str) -> float:
    value = float(text)
    return int(value) if value.is_integer() else value


def _query_revision(connection: sqlite3.Connection, run_directory: RunDirectory) -> str:
    query = "SELECT coalesce(max(version_num), '') FROM alembic_version"
    revision: str = connection.execute(query).fetchone()[0]
    if revision > REVISION:
        raise InvalidRequestError(
            f"{run_directory.store} has revision {revision}, from a newer relook; upgrade relook to"
            " open it",
            code="store-too-new",
        )
    return revision


@contextmanager
def _open_read_only(run_directory: RunDirectory) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(run_directory.get_store_uri("ro"), uri=True)) as connection:
            connection.row_factory = sqlite3.Row
            yield connection
    except (sqlite3.Error, ValueError) as error:
        raise translate_sqlite_error(run_directory, error) from error
