"""The types that only `gate` stores, in a run and in the refs below `refs/relook/gate/`.

A receipt is never converted, since its digest covers its keys.
"""

from relook.migrations.converters import (
    ModeMigration,
    TypeMigration,
    convert_fields,
    convert_items,
)
from relook.migrations.format_0002.shared import (
    FIX_JOB,
    convert_commit_result,
    convert_config,
    convert_review_job,
    convert_review_result,
    convert_schedule_job,
    convert_scope,
)

_convert_grant = convert_fields(
    run="run_id",
    rundir="run_directory",
    baseline="baseline_commit",
    candidate="candidate_commit",
    tree="candidate_tree",
    repair="repair_source",
    ending=("result", convert_fields(partial="partial_review")),
)
_convert_amendments = convert_items(
    convert_fields(by="granted_by", at="granted_at", earlier=("previous_grant", _convert_grant))
)

# The gate applies this to a ref's document when it reads one that has no `format_version`.
convert_reservation = convert_fields(turn=("grant", _convert_grant), amendments=_convert_amendments)

MIGRATION = ModeMigration(
    config=convert_config(
        amendments=_convert_amendments,
        inherited=("inherited_grant", _convert_grant),
        repaired="repair_commit",
    ),
    jobs={
        "gate.assist": TypeMigration(result=convert_fields(why="reason")),
        "gate.enter": TypeMigration(
            convert_fields(turn=("grant", _convert_grant)), new_name="gate.save-grant"
        ),
        "gate.examine": TypeMigration(
            result=convert_commit_result(faults="violations"), new_name="gate.validate-repair"
        ),
        "gate.fix": FIX_JOB,
        "gate.review": TypeMigration(
            convert_review_job(advice="coverage_advice"), convert_review_result
        ),
        "gate.survey": TypeMigration(
            convert_schedule_job(advice="coverage_advice"),
            convert_scope,
            new_name="gate.schedule-reviews",
        ),
    },
    records={"gate.turn": TypeMigration(_convert_grant, new_name="gate.review-grant")},
)
