"""The types that only `ultimate` stores."""

from typing import Any

from relook.migrations.converters import (
    ModeMigration,
    TypeMigration,
    convert_fields,
    convert_items,
)
from relook.migrations.format_0002.shared import (
    convert_agent_job,
    convert_config,
    convert_edit_result,
)

_RENAMED_OUTCOMES = frozendict(looked="read-only", unseen="unobserved")
_STATUS_BY_ANSWER = frozendict({None: "pending", True: "approved", False: "rejected"})


def _convert_outcome(outcome: str) -> str:
    return _RENAMED_OUTCOMES.get(outcome, outcome)


def _convert_quote_check(quote_check: str) -> dict[str, Any]:
    """Format 0001 stored no other part of a defect's location."""
    return {"quote_check": quote_check, "context_lines": ["", ""], "is_unique": False}


_convert_comment = convert_fields(
    quote_check=("location", _convert_quote_check), is_beyond_request="is_outside_request"
)
_convert_tracking_fields = convert_fields(
    source="origin",
    is_reviewers="is_from_reviewer",
    disposition=("status", lambda disposition: disposition or "open"),
)


def _convert_tracked_comment(comment: dict[str, Any]) -> Any:
    return _convert_tracking_fields(_convert_comment(comment))


def _convert_approval(approval: dict[str, Any]) -> dict[str, Any]:
    convert_answer = convert_fields(approved=("status", _STATUS_BY_ANSWER.get))
    return {"id": approval["subject"], **convert_answer(approval)}


def _convert_reviewer_result(result: dict[str, Any] | None) -> dict[str, Any] | None:
    if result is None:
        return None
    convert_result = convert_fields(
        repo_read="repository_access",
        as_returned="reply_json",
        faults="validation_errors",
        remarks=("comments", convert_items(_convert_comment)),
        skipped="skipped_files",
        examined=None,
        unread=None,
    )
    return {
        **convert_result(result),
        "assigned_files": [*result["examined"], *result["unread"]],
        "unreviewed_files": dict.fromkeys(result["unread"], "the review left it out"),
    }


_convert_tracked_comments = convert_items(_convert_tracked_comment)
_convert_approvals = convert_items(_convert_approval)
_convert_edit_pass_result = convert_edit_result(
    sightings=("observations", convert_items(convert_fields(outcome=_convert_outcome)))
)
_PLANNING_JOB = TypeMigration(convert_agent_job())
_REVIEWER_JOB = TypeMigration(convert_agent_job(), _convert_reviewer_result)
_EDIT_PASS_JOB = TypeMigration(
    convert_agent_job(
        findings=_convert_tracked_comments,
        settled=_convert_tracked_comments,
        consents=_convert_approvals,
    ),
    _convert_edit_pass_result,
)

MIGRATION = ModeMigration(
    config=convert_config(absence="reviewer_error"),
    jobs={
        "ultimate.adjudicate": TypeMigration(convert_agent_job(findings=_convert_tracked_comments)),
        "ultimate.audit": _REVIEWER_JOB,
        "ultimate.frame": _PLANNING_JOB,
        "ultimate.implement": _EDIT_PASS_JOB,
        "ultimate.plan": _PLANNING_JOB,
        "ultimate.pride": TypeMigration(convert_agent_job(), new_name="ultimate.self-assessment"),
        "ultimate.review": _REVIEWER_JOB,
        "ultimate.tweak": _EDIT_PASS_JOB,
    },
    records={
        "ultimate.consent": TypeMigration(_convert_approval, new_name="approval-record"),
        "ultimate.evidence": TypeMigration(
            convert_fields(outcome=_convert_outcome, ceiling="max_grade")
        ),
        "ultimate.finding": TypeMigration(_convert_tracked_comment, new_name="ultimate.comment"),
        "ultimate.opinion": TypeMigration(
            convert_fields(
                seat="role_name",
                why_not="failure_detail",
                review=("result", _convert_reviewer_result),
                version="plan_version_number",
            ),
            new_name="ultimate.review-outcome",
        ),
        "ultimate.version": TypeMigration(
            convert_fields(
                blueprint="plan", decisions="active_decision_ids", pride="self_assessment"
            ),
            new_name="ultimate.plan-version",
        ),
        "ultimate.work": TypeMigration(
            convert_fields(broke_a_check="has_regression"), new_name="ultimate.edit-pass"
        ),
    },
)
