"""Renames tables, columns and stored JSON fields, and converts findings to one tracked type."""

import json

from alembic import op
from sqlalchemy import Connection

from relook.migrations.converters import Converter, ModeMigration
from relook.migrations.format_0002.modes import MIGRATIONS

revision = "0002"
down_revision = "0001"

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


def upgrade() -> None:
    op.execute("DROP VIEW status")
    op.rename_table("shifts", "driver_sessions")
    op.rename_table("waits", "rate_limits")
    for table, old_name, new_name in (
        ("driver_sessions", "began_at", "started_at"),
        ("rate_limits", "strikes", "consecutive_count"),
        ("jobs", "landed_at", "completed_at"),
        ("attempts", "began_at", "started_at"),
        ("attempts", "role", "task_type"),
        ("attempts", "remedy", "recovery_action"),
    ):
        op.alter_column(table, old_name, new_column_name=new_name)
    op.execute(STATUS_VIEW)

    connection = op.get_bind()
    for mode, plan in connection.exec_driver_sql("SELECT mode, plan FROM run").all():
        if migration := MIGRATIONS.get(mode):  # The JSON of a user's own graph is theirs.
            new_plan = _convert_json(migration.config, plan)
            connection.exec_driver_sql("UPDATE run SET plan = ?", (new_plan,))
            _convert_jobs(connection, migration)
            _convert_records(connection, migration)


def _convert_jobs(connection: Connection, migration: ModeMigration) -> None:
    rows = connection.exec_driver_sql('SELECT "key", kind, body, result FROM jobs').all()
    for key, kind, body, result in rows:
        if change := migration.jobs.get(kind):
            new_body = _convert_json(change.body, body)
            new_result = result and _convert_json(change.result, result)
            connection.exec_driver_sql(
                'UPDATE jobs SET kind = ?, body = ?, result = ? WHERE "key" = ?',
                (change.new_name or kind, new_body, new_result, key),
            )


def _convert_records(connection: Connection, migration: ModeMigration) -> None:
    rows = connection.exec_driver_sql("SELECT number, kind, body FROM records").all()
    for number, kind, body in rows:
        if change := migration.records.get(kind):
            connection.exec_driver_sql(
                "UPDATE records SET kind = ?, body = ? WHERE number = ?",
                (change.new_name or kind, _convert_json(change.body, body), number),
            )


def _convert_json(convert: Converter, text: str) -> str:
    return json.dumps(convert(json.loads(text)), ensure_ascii=False, separators=(",", ":"))
