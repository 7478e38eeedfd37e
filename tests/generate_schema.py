"""`python -m tests.generate_schema` writes `engine/schema.sql`, from which stores are created."""

from relook.engine.database import SCHEMA_SQL_PATH, STATEMENT_SEPARATOR
from relook.engine.schema import compile_create_statements

HEADER = "-- Generated from schema.py by `python -m tests.generate_schema`.\n"


def render_schema():
    statements = (
        statement.strip().replace(" \n", "\n") for statement in compile_create_statements()
    )
    return f"{HEADER}{STATEMENT_SEPARATOR.join(statements)};\n"


if __name__ == "__main__":
    SCHEMA_SQL_PATH.write_text(render_schema(), "utf-8")
