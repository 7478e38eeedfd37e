"""Runs the revisions on the connection that `engine.database.migrate_database` provides."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], render_as_batch=True)
context.run_migrations()
