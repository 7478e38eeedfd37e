"""The types that only `panel` stores."""

from typing import Any

from relook.migrations.converters import (
    FieldRule,
    ModeMigration,
    TypeMigration,
    convert_fields,
    convert_items,
)
from relook.migrations.format_0002.shared import (
    convert_agent_job,
    convert_check_job,
    convert_config,
    convert_location,
)

_convert_partition = convert_fields(
    name="subject_name", also_read="context_files", tested="audited_files", tests="test_files"
)
_convert_candidate_fields = convert_fields(
    anchor=("location", convert_location), asks="kind", area="partition_id", unit="origin"
)


def _convert_candidate(candidate: dict[str, Any]) -> dict[str, Any]:
    """Add the id, which is the key that stored verdicts and clusters already use."""
    candidate_id = f"{candidate['unit']}#{candidate['number']}"
    return {"id": candidate_id, **_convert_candidate_fields(candidate)}


def _convert_reader_result(result: dict[str, Any]) -> dict[str, Any]:
    """Keep each candidate's finding and location. Its other fields follow from the job."""
    return {
        "findings": [
            [candidate["finding"], convert_location(candidate["anchor"])]
            for candidate in result["candidates"]
        ],
        "unreviewed_files": result["unread"],
        "modified_paths": result["overwrote"],
    }


_convert_candidates = convert_items(_convert_candidate)
_convert_verification_result = convert_fields(
    faults="validation_errors", overwrote="modified_paths"
)


def _create_verify_migration(**rules: FieldRule) -> TypeMigration:
    convert_job = convert_agent_job(candidates=("findings", _convert_candidates), **rules)
    return TypeMigration(convert_job, _convert_verification_result)


_READER_JOB = TypeMigration(
    convert_agent_job(
        area=("partition", _convert_partition), stranger_can_run="verifier_has_shell"
    ),
    _convert_reader_result,
)

MIGRATION = ModeMigration(
    config=convert_config(),
    jobs={
        "panel.audit": _READER_JOB,
        "panel.cluster": TypeMigration(convert_agent_job(candidates=_convert_candidates)),
        "panel.probe": TypeMigration(convert_agent_job()),
        "panel.read": _READER_JOB,
        "panel.reproduce": _create_verify_migration(can_run="has_shell"),
        "panel.setup": TypeMigration(
            convert_check_job(probe=convert_agent_job(), other_trees="remaining_trees")
        ),
        "panel.survey": TypeMigration(
            result=convert_fields(areas=("partitions", convert_items(_convert_partition))),
            new_name="panel.compute-scope",
        ),
        "panel.verify": _create_verify_migration(can_run="has_shell"),
        "panel.verify-gaps": _create_verify_migration(tests="test_files"),
        "panel.write-up": TypeMigration(
            convert_agent_job(defects=convert_items(convert_fields(place="source_location"))),
            new_name="panel.describe-defects",
        ),
    },
)
