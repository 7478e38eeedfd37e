"""Reads and writes a run's rows. Writes take effect together, at the next commit."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import ValidationError

from relook.engine.budgets import BudgetTracker
from relook.engine.database import create_database, open_database
from relook.engine.errors import InfrastructureError
from relook.engine.failures import Failure, RecoveryAction
from relook.engine.jobs import AnyJob, get_result_adapter
from relook.engine.rows import (
    AttemptRow,
    JobRow,
    RateLimit,
    RecordRow,
    RunRow,
    SessionRow,
    TransitionRow,
)
from relook.engine.run_directory import RunDirectory
from relook.engine.status import Code, Status
from relook.engine.usage import Usage
from relook.engine.values import Record, Value

# An unknown amount stays null until some attempt reports one.
_ADD_SPEND = """
INSERT INTO spend VALUES (:provider, :input_tokens, :cached_tokens, :output_tokens, :cost_usd,
  :input_tokens IS NULL OR :output_tokens IS NULL, :cost_usd IS NULL)
ON CONFLICT (provider) DO UPDATE SET
  input_tokens = coalesce(input_tokens + :input_tokens, input_tokens, :input_tokens),
  cached_tokens = coalesce(cached_tokens + :cached_tokens, cached_tokens, :cached_tokens),
  output_tokens = coalesce(output_tokens + :output_tokens, output_tokens, :output_tokens),
  cost_usd = coalesce(cost_usd + :cost_usd, cost_usd, :cost_usd),
  calls_without_tokens = calls_without_tokens + excluded.calls_without_tokens,
  calls_without_cost = calls_without_cost + excluded.calls_without_cost
"""
_ADD_LATE_USAGE = (
    """UPDATE attempts SET input_tokens = :input_tokens, cached_tokens = :cached_tokens,
      output_tokens = :output_tokens, cost_usd = :cost_usd WHERE id = :id""",
    # The call was counted as one without usage, and `_ADD_SPEND` counts it again.
    """UPDATE spend SET calls_without_tokens = calls_without_tokens - 1,
      calls_without_cost = calls_without_cost - 1 WHERE provider = :provider""",
)
_END_ATTEMPT = """
UPDATE attempts SET ended_at = :ended_at, seconds = :seconds, failure = :failure, detail = :detail,
  recovery_action = :recovery_action, retry_at = :retry_at, input_tokens = :input_tokens,
  cached_tokens = :cached_tokens, output_tokens = :output_tokens, cost_usd = :cost_usd
WHERE id = :id
"""


@dataclass(frozen=True)
class Header:
    """The values with which a run is created."""

    id: str
    mode: str
    created_at: float
    plan: Value
    labels: Mapping[str, Any]
    limits: Mapping[str, float | None]


def create_store(run_directory: RunDirectory, header: Header) -> None:
    labels, plan = json.dumps(header.labels), header.plan.model_dump_json()
    with create_database(run_directory) as connection:
        row = RunRow(header.id, header.mode, header.created_at, labels, plan)
        _insert_row(connection, "run", row)
        connection.executemany("INSERT INTO budgets VALUES (?, ?, 0)", header.limits.items())


@contextmanager
def open_store(run_directory: RunDirectory, *, read_only: bool = False) -> Iterator[Store]:
    """Yield the store. Only the holder of the run's lock may open it without `read_only`.

    Until its first commit it shows a snapshot, whatever a driver commits in the meantime.
    """
    with open_database(run_directory, read_only=read_only) as connection:
        connection.execute("BEGIN")
        yield Store(connection, run_directory)


class Store:
    """The rows of one run, for use by one thread."""

    def __init__(self, connection: sqlite3.Connection, run_directory: RunDirectory) -> None:
        self._connection = connection
        self._run_directory = run_directory
        self._file_status = run_directory.store.stat()
        (self.header,) = self._select_rows(RunRow, "run")
        self._labels = self.parse_row(json.loads, self.header.labels)
        budget_rows = connection.execute('SELECT name, "limit", spent FROM budgets').fetchall()
        self.budgets = BudgetTracker(
            limits={name: limit for name, limit, _ in budget_rows},
            spent={name: spent for name, _, spent in budget_rows},
        )

    def parse_row[ValueT](self, parse: Callable[..., ValueT], *columns: str) -> ValueT:
        """Return `parse(*columns)`. SQLite validates its own structure, but not stored text."""
        try:
            return parse(*columns)
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"]))
            cause = f"a stored {error.title} is invalid ({field or 'JSON'}: {first['msg']})"
            raise self._run_directory.make_corruption_error(cause) from error
        except (ValueError, KeyError) as error:
            cause = f"a row has an invalid value ({error})"
            raise self._run_directory.make_corruption_error(cause) from error

    def verify_not_deleted(self) -> None:
        """Raise `InfrastructureError` if the store's file was deleted or replaced."""
        with suppress(FileNotFoundError, NotADirectoryError):
            if os.path.samestat(self._file_status, self._run_directory.store.stat()):
                return
        raise InfrastructureError(
            f"the run directory {self._run_directory.path} was deleted or moved during the run."
            " Resume it at its new path, or run the same command to start again",
            code="run-directory-deleted",
        )

    def commit_transaction(self) -> None:
        """Commit the pending writes, together with the budget charges that pay for them."""
        for name, spent in self.budgets.pop_unsaved_totals().items():
            self._connection.execute("UPDATE budgets SET spent = ? WHERE name = ?", (spent, name))
        self._connection.commit()

    def add_budget(self, budget_name: str, limit: float | None) -> None:
        self.budgets.limits[budget_name], self.budgets.spent[budget_name] = limit, 0
        self._connection.execute("INSERT INTO budgets VALUES (?, ?, 0)", (budget_name, limit))

    def set_limit(self, budget_name: str, limit: float) -> None:
        self.budgets.limits[budget_name] = limit
        statement = 'UPDATE budgets SET "limit" = ? WHERE name = ?'
        self._connection.execute(statement, (limit, budget_name))

    def set_labels(self, labels: Mapping[str, Any]) -> None:
        """Merge `labels` into the object whose keys `status` shows."""
        self._labels |= labels
        self._connection.execute("UPDATE run SET labels = ?", (json.dumps(self._labels),))

    def set_plan(self, plan: Value) -> None:
        """Replace the plan, for the few settings that a mode lets a resuming command change."""
        self._connection.execute("UPDATE run SET plan = ?", (plan.model_dump_json(),))

    def begin_session(self, now: float) -> None:
        self._connection.execute("INSERT INTO driver_sessions (started_at) VALUES (?)", (now,))

    def end_interrupted_session(self, last_alive_at: float) -> None:
        """Set the end of the session that was alive at `last_alive_at`, if it has none."""
        self._connection.execute(
            "UPDATE driver_sessions SET ended_at = :time WHERE ended_at IS NULL"
            " AND number = (SELECT max(number) FROM driver_sessions WHERE started_at <= :time)",
            {"time": last_alive_at},
        )

    def end_session(self, now: float, status: Status, code: Code, reason: str) -> None:
        self._connection.execute(
            "UPDATE driver_sessions SET ended_at = ?, status = ?, code = ?, reason = ?"
            " WHERE number = (SELECT max(number) FROM driver_sessions)",
            (now, status, code, reason),
        )

    def add_transition(
        self, number: int, state: str, reason: str, records: Sequence[Record], now: float
    ) -> None:
        statement = "INSERT INTO transitions VALUES (?, ?, ?, ?)"
        self._connection.execute(statement, (number, state, reason, now))
        for record in records:
            self._connection.execute(
                'INSERT INTO records (transition, kind, "key", body) VALUES (?, ?, ?, ?)',
                (number, record.type_name, record.key, record.model_dump_json()),
            )

    def add_jobs(
        self, transition: int, parent_key: str, jobs: Sequence[AnyJob]
    ) -> dict[str, AnyJob]:
        """Store `jobs` and return them by key. `parent_key` is empty unless they are follow-ups."""
        prefix = parent_key or f"{transition:07}"
        jobs_by_key = {f"{prefix}.{index:07}": job for index, job in enumerate(jobs)}
        for key, job in jobs_by_key.items():
            self._connection.execute(
                'INSERT INTO jobs ("key", transition, kind, body) VALUES (?, ?, ?, ?)',
                (key, transition, job.type_name, job.model_dump_json()),
            )
        return jobs_by_key

    def complete_job(self, key: str, job: AnyJob, result: object, now: float) -> None:
        if isinstance(result, Failure):
            self._connection.execute(
                'UPDATE jobs SET completed_at = ?, failure = ?, detail = ? WHERE "key" = ?',
                (now, result.kind, result.detail, key),
            )
        else:
            self._connection.execute(
                'UPDATE jobs SET completed_at = ?, result = ? WHERE "key" = ?',
                (now, get_result_adapter(type(job)).dump_json(result).decode(), key),
            )

    def add_attempt(self, row: AttemptRow) -> None:
        _insert_row(self._connection, "attempts", row)

    def end_attempt(
        self,
        attempt_id: str,
        usage: Usage,
        *,
        ended_at: float,
        seconds: float,
        failure: Failure | None,
        recovery_action: RecoveryAction | None,
        retry_at: float | None = None,
    ) -> None:
        parameters = {
            "id": attempt_id,
            "ended_at": ended_at,
            "seconds": seconds,
            "failure": failure.kind if failure else None,
            "detail": failure.detail if failure else None,
            "recovery_action": recovery_action,
            "retry_at": retry_at,
        }
        self._connection.execute(_END_ATTEMPT, parameters | usage.model_dump())

    def add_spend(self, provider: str, usage: Usage) -> None:
        self._connection.execute(_ADD_SPEND, {"provider": provider, **usage.model_dump()})

    def add_late_usage(self, attempt_id: str, provider: str, usage: Usage) -> None:
        """Charge `usage` for an attempt that was closed without any. Call it once for each."""
        parameters = {"id": attempt_id, "provider": provider, **usage.model_dump()}
        for statement in _ADD_LATE_USAGE:
            self._connection.execute(statement, parameters)
        self.add_spend(provider, usage)
        self.budgets.charge_budget("tokens", usage.tokens)
        self.budgets.charge_budget("usd", usage.cost_usd or 0)

    def set_rate_limit(self, rate_limit: RateLimit) -> None:
        self.clear_rate_limit(rate_limit.provider)
        _insert_row(self._connection, "rate_limits", rate_limit)

    def clear_rate_limit(self, provider: str) -> None:
        self._connection.execute("DELETE FROM rate_limits WHERE provider = ?", (provider,))

    def get_last_transition(self) -> TransitionRow | None:
        rows = self._select_rows(TransitionRow, "transitions ORDER BY number DESC LIMIT 1")
        return rows[0] if rows else None

    def list_transitions(self) -> list[TransitionRow]:
        return self._select_rows(TransitionRow, "transitions ORDER BY number")

    def list_records(self, type_name: str) -> list[RecordRow]:
        return self._select_rows(RecordRow, "records WHERE kind = ? ORDER BY number", type_name)

    def list_jobs(self, transition: int | None, type_name: str | None = None) -> list[JobRow]:
        """Return the jobs in the order of their keys. A filter that is None matches every job."""
        filters = {"transition = ?": transition, "kind = ?": type_name}
        active = {condition: value for condition, value in filters.items() if value is not None}
        source = f'jobs WHERE {" AND ".join(active) or "TRUE"} ORDER BY "key"'
        return self._select_rows(JobRow, source, *active.values())

    def list_attempts(self, transition: int | None = None) -> list[AttemptRow]:
        """Return the attempts at the jobs of `transition`, or all, by job and then by number."""
        if transition is None:
            return self._select_rows(AttemptRow, "attempts ORDER BY job, number")
        condition = 'job IN (SELECT "key" FROM jobs WHERE transition = ?)'
        source = f"attempts WHERE {condition} ORDER BY job, number"
        return self._select_rows(AttemptRow, source, transition)

    def count_attempts(self) -> int:
        count: int = self._connection.execute("SELECT count(*) FROM attempts").fetchone()[0]
        return count

    def list_sessions(self) -> list[SessionRow]:
        return self._select_rows(SessionRow, "driver_sessions ORDER BY number")

    def list_rate_limits(self) -> list[RateLimit]:
        return self._select_rows(RateLimit, "rate_limits")

    def _select_rows[RowT: NamedTuple](
        self, row_type: type[RowT], source: str, *parameters: object
    ) -> list[RowT]:
        """Select the fields of `row_type`. `source` is the constant SQL that follows FROM."""
        query = f"SELECT {', '.join(row_type._fields)} FROM {source}"
        return list(map(row_type._make, self._connection.execute(query, parameters)))


def _insert_row(connection: sqlite3.Connection, table: str, row: NamedTuple) -> None:
    columns, placeholders = ", ".join(row._fields), ", ".join("?" * len(row))
    connection.execute(f"INSERT INTO {table} ({columns}) VALUES ({placeholders})", row)
