"""The types that several modes store."""

from typing import Any

from relook.migrations.converters import (
    Converter,
    FieldRule,
    TypeMigration,
    convert_fields,
    convert_items,
    convert_values,
)


def convert_config(**rules: FieldRule) -> Converter:
    """Return the converter of a mode's config, given the `rules` for the mode's own fields."""
    return convert_fields(
        seats="role_assignments", began_at="started_at", config="user_config_path", **rules
    )


def convert_agent_job(**rules: FieldRule) -> Converter:
    return convert_fields(seat="role_name", **rules)


def convert_check_job(**rules: FieldRule) -> Converter:
    return convert_fields(tree="tree_name", **rules)


def convert_edit_result(**rules: FieldRule) -> Converter:
    return convert_fields(edits=convert_fields(left_out="excluded_paths"), **rules)


def convert_commit_result(**rules: FieldRule) -> Converter:
    return convert_fields(weakenings="weakened_checks", **rules)


convert_location = convert_fields(surroundings="context_lines", twins_above="occurrence_index")
convert_located_findings = convert_items(lambda pair: [pair[0], convert_location(pair[1])])
convert_scope = convert_fields(areas="partitions")
convert_review_result = convert_fields(
    findings=convert_located_findings, unread="unreviewed_files", overwrote="modified_paths"
)
_convert_verdict = convert_fields(commit=None)
_REVIEW_CONTEXT_RULE = ("review_context", convert_fields(known="known_findings"))


def convert_review_job(**rules: FieldRule) -> Converter:
    return convert_agent_job(area="partition", brief=_REVIEW_CONTEXT_RULE, **rules)


def convert_schedule_job(**rules: FieldRule) -> Converter:
    return convert_agent_job(
        brief=_REVIEW_CONTEXT_RULE, since="last_reviewed_commit", again="forced_paths", **rules
    )


def convert_tracked_finding(entry: dict[str, Any]) -> dict[str, Any]:
    convert_entry = convert_fields(
        anchor=("location", convert_location), standing="status", verdict=_convert_verdict
    )
    verdict = entry.get("verdict")
    return {**convert_entry(entry), "verified_commit": verdict and verdict["commit"]}


def _convert_candidate(candidate: dict[str, Any]) -> dict[str, Any]:
    """A job's copy of a finding had only what its worker is told, which is all that is kept."""
    finding = dict(candidate)
    finding_id, quote_check = finding.pop("id"), finding.pop("quote_check")
    location = {"quote_check": quote_check, "context_lines": ["", ""], "is_unique": False}
    return {"id": finding_id, "finding": finding, "location": location}


convert_candidates = convert_items(_convert_candidate)


def _convert_verification_result(verdicts: dict[str, Any]) -> dict[str, Any]:
    return {"verdicts": convert_values(_convert_verdict)(verdicts)}


FIX_JOB = TypeMigration(
    convert_agent_job(findings=convert_candidates, broke="regressed_checks"), convert_edit_result()
)

JOBS = frozendict(
    check=TypeMigration(convert_check_job()),
    commit=TypeMigration(convert_fields(at_fault="target_paths"), convert_commit_result()),
    fix=FIX_JOB,
    review=TypeMigration(convert_review_job(), convert_review_result),
    survey=TypeMigration(convert_schedule_job(), convert_scope, new_name="schedule-reviews"),
    verify=TypeMigration(
        convert_agent_job(candidates=("findings", convert_candidates)), _convert_verification_result
    ),
)
RECORDS = frozendict(
    coverage=TypeMigration(convert_fields(unread="unreviewed_files", overwritten="modified_paths")),
    finding=TypeMigration(convert_tracked_finding),
)
