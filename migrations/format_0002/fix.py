"""The types that only `fix` stores."""

from relook.migrations.converters import ModeMigration, TypeMigration, convert_fields, convert_items
from relook.migrations.format_0002.shared import (
    convert_agent_job,
    convert_config,
    convert_located_findings,
    convert_scope,
    convert_tracked_finding,
)

MIGRATION = ModeMigration(
    config=convert_config(inherited=convert_items(convert_tracked_finding)),
    jobs={
        "fix.audit": TypeMigration(convert_agent_job(), convert_located_findings),
        "fix.measure": TypeMigration(result=convert_scope, new_name="fix.compute-scope"),
        "fix.settle": TypeMigration(new_name="fix.triage"),
    },
    records={
        "fix.first-try": TypeMigration(
            convert_fields(broke="regressed_checks"), new_name="fix.regressed-fix"
        )
    },
)
