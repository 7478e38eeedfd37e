"""The store's tables. Rows are only added, and a column that starts null is set at most once.

The exceptions have no history: `budgets`, `rate_limits`, `spend`, and the run's labels and plan.
A change here needs a revision in `migrations/`, and its id in `status.REVISION`. Then run
`python -m tests.generate_schema`, which writes `schema.sql`.
"""

from sqlalchemy import (
    Column,
    Float,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    PrimaryKeyConstraint,
    String,
    Table,
    Text,
)
from sqlalchemy.dialects import sqlite
from sqlalchemy.schema import CreateIndex, CreateTable, ExecutableDDLElement

metadata = MetaData()

run = Table(
    "run",
    metadata,
    Column("id", Text, primary_key=True),
    Column("mode", Text, nullable=False),
    Column("created_at", Float, nullable=False),
    Column("labels", Text, nullable=False),  # A JSON object that `status` shows unchanged.
    Column("plan", Text, nullable=False),
)

# One row for each driver that has held the run.
driver_sessions = Table(
    "driver_sessions",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("started_at", Float, nullable=False),
    Column("ended_at", Float),
    Column("status", Text),
    Column("reason", Text),
    Column("code", Integer),
)

transitions = Table(
    "transitions",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("state", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("at", Float, nullable=False),
)

records = Table(
    "records",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("transition", Integer, ForeignKey("transitions.number"), nullable=False),
    Column("kind", Text, nullable=False, index=True),
    Column("key", Text, nullable=False),
    Column("body", Text, nullable=False),
)

jobs = Table(
    "jobs",
    metadata,
    # The transition, then its index among its siblings at each depth of follow-up. So keys sort
    # the same way whatever order the results arrived in.
    Column("key", Text, primary_key=True),
    Column("transition", Integer, ForeignKey("transitions.number"), nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("body", Text, nullable=False),
    Column("completed_at", Float),
    Column("result", Text),
    Column("failure", Text),
    Column("detail", Text),
)

attempts = Table(
    "attempts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("job", Text, ForeignKey("jobs.key"), nullable=False),
    Column("number", Integer, nullable=False),
    Column("label", Text, nullable=False),
    Column("slot", Integer, nullable=False),
    Column("task_type", Text),
    Column("provider", Text),
    Column("model", Text),
    Column("started_at", Float, nullable=False),
    Column("hours_before", Float, nullable=False),
    Column("ended_at", Float),
    Column("seconds", Float),
    Column("failure", Text),
    Column("detail", Text),
    Column("recovery_action", Text),
    Column("retry_at", Float),
    Column("input_tokens", Integer),
    Column("cached_tokens", Integer),
    Column("output_tokens", Integer),
    Column("cost_usd", Float),
    Index("ix_attempts_job", "job", "number", unique=True),
)
Index("ix_attempts_open", attempts.c.started_at, sqlite_where=attempts.c.ended_at.is_(None))

budgets = Table(
    "budgets",
    metadata,
    Column("name", Text, primary_key=True),
    Column("limit", Float),
    Column("spent", Float, nullable=False),
)

# Sums of `attempts`, kept as they end so that `status` takes no longer on a large run.
spend = Table(
    "spend",
    metadata,
    Column("provider", Text, primary_key=True),
    Column("input_tokens", Integer),
    Column("cached_tokens", Integer),
    Column("output_tokens", Integer),
    Column("cost_usd", Float),
    Column("calls_without_tokens", Integer, nullable=False),
    Column("calls_without_cost", Integer, nullable=False),
)

rate_limits = Table(
    "rate_limits",
    metadata,
    Column("provider", Text, primary_key=True),
    Column("since", Float, nullable=False),
    Column("until", Float, nullable=False),
    Column("consecutive_count", Integer, nullable=False),
)

# Alembic's own table. A new store is stamped without the time that importing Alembic takes.
alembic_version = Table(
    "alembic_version",
    metadata,
    Column("version_num", String(32), nullable=False),
    PrimaryKeyConstraint("version_num", name="alembic_version_pkc"),
)

# Its columns and JSON keys are those of `status --json`.
STATUS_VIEW = """\
CREATE VIEW status AS SELECT
  run.id, run.mode, run.created_at, run.labels,
  session.status, session.reason, session.code,
  (SELECT state FROM transitions ORDER BY number DESC LIMIT 1) AS state,
  (SELECT json_group_object(name, json_object('spent', spent, 'limit', "limit"))
    FROM budgets) AS budgets,
  (SELECT json_object(
      'calls', (SELECT spent FROM budgets WHERE name = 'calls'),
      'input_tokens', sum(input_tokens), 'cached_tokens', sum(cached_tokens),
      'output_tokens', sum(output_tokens), 'cost_usd', round(sum(cost_usd), 9),
      'calls_without_tokens', total(calls_without_tokens),
      'calls_without_cost', total(calls_without_cost))
    FROM spend) AS spend,
  (SELECT json_group_array(json_object('provider', provider, 'until', until))
    FROM rate_limits) AS waits,
  (SELECT json_group_array(json_object(
      'attempt', id, 'label', label, 'provider', provider, 'began_at', started_at))
    FROM attempts WHERE ended_at IS NULL) AS workers
FROM run LEFT JOIN driver_sessions AS session
  ON session.number = (SELECT max(number) FROM driver_sessions)"""


def compile_create_statements() -> tuple[str, ...]:
    """Return the SQL statements that create the tables, their indexes and the status view."""
    tables = metadata.sorted_tables
    indexes = sorted([*table.indexes for table in tables], key=lambda index: str(index.name))
    statements: list[ExecutableDDLElement] = [*map(CreateTable, tables), *map(CreateIndex, indexes)]
    dialect = sqlite.dialect()
    return *(str(statement.compile(dialect=dialect)) for statement in statements), STATUS_VIEW
