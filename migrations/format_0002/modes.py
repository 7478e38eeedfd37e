"""The complete migration of each mode: the shared types, and its own."""

from relook.migrations.converters import ModeMigration
from relook.migrations.format_0002 import fix, gate, loop, panel, shared, ultimate


def _add_shared_types(migration: ModeMigration) -> ModeMigration:
    jobs, records = {**shared.JOBS, **migration.jobs}, {**shared.RECORDS, **migration.records}
    return ModeMigration(migration.config, jobs, records)


MIGRATIONS = frozendict(
    fix=_add_shared_types(fix.MIGRATION),
    gate=_add_shared_types(gate.MIGRATION),
    loop=_add_shared_types(loop.MIGRATION),
    panel=_add_shared_types(panel.MIGRATION),
    ultimate=_add_shared_types(ultimate.MIGRATION),
)
