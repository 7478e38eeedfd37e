from relook.engine.database import SCHEMA_SQL_PATH
from tests.generate_schema import render_schema


def test_schema_sql_matches_table_definitions():
    assert SCHEMA_SQL_PATH.read_text() == render_schema(), "run `python -m tests.generate_schema`"
