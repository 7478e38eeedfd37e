"""The types that only `loop` stores."""

from typing import Any

from relook.migrations.converters import ModeMigration, TypeMigration, convert_fields, convert_items
from relook.migrations.format_0002.shared import (
    convert_agent_job,
    convert_candidates,
    convert_check_job,
    convert_commit_result,
    convert_config,
    convert_edit_result,
)


def _convert_decision(decision: dict[str, Any]) -> dict[str, Any]:
    """Return an approval record, whose id is the key that `decision` was stored under."""
    record_key = f"{decision['subject']}\n{decision.get('reason', '')}"
    return {"id": record_key, **convert_fields(standing="status")(decision)}


_convert_contract = convert_fields(
    baseline="baseline_commit", written="generated_paths", unapproved="unapproved_eval_ids"
)
_convert_grade = convert_fields(passes="pass_count")
_convert_trial_job = convert_agent_job(eval="eval_id")
_convert_usability_result = convert_fields(path="description")

_APPROVALS_RULE = ("approvals", convert_items(_convert_decision))
_convert_build_context = convert_fields(
    failures=convert_items(_convert_grade),
    findings=convert_candidates,
    attempts="earlier_rounds",
    decisions=_APPROVALS_RULE,
)
_BUILD_CONTEXT_RULE = ("build_context", _convert_build_context)

_JOBS = {
    "loop.build": TypeMigration(
        convert_agent_job(contract=_convert_contract, situation=_BUILD_CONTEXT_RULE),
        convert_edit_result(),
    ),
    "loop.evals": TypeMigration(
        convert_agent_job(decisions=_APPROVALS_RULE, rejected="rejected_evals"),
        convert_edit_result(),
    ),
    "loop.intake": TypeMigration(convert_agent_job(decisions=_APPROVALS_RULE)),
    "loop.judge": TypeMigration(_convert_trial_job),
    "loop.learn": TypeMigration(
        convert_agent_job(findings=convert_candidates, decisions=_APPROVALS_RULE)
    ),
    "loop.reconsider": TypeMigration(
        convert_agent_job(situation=_BUILD_CONTEXT_RULE, tried="round_summaries")
    ),
    "loop.regrade": TypeMigration(
        convert_agent_job(
            contract=_convert_contract,
            doubts="disputes",
            results=("grades", convert_items(_convert_grade)),
            decisions=_APPROVALS_RULE,
        ),
        convert_edit_result(baseline="baseline_commit"),
    ),
    "loop.run": TypeMigration(_convert_trial_job),
    "loop.setup": TypeMigration(convert_check_job(trials=convert_items(_convert_trial_job))),
    "loop.setup-try": TypeMigration(
        convert_check_job(newcomer=("usability_test", convert_agent_job())),
        new_name="loop.usability-setup",
    ),
    "loop.try": TypeMigration(
        convert_agent_job(), _convert_usability_result, new_name="loop.usability-test"
    ),
}
_RECORDS = {
    "loop.contract": TypeMigration(_convert_contract),
    "loop.decision": TypeMigration(_convert_decision, new_name="approval-record"),
    "loop.first-use": TypeMigration(_convert_usability_result, new_name="loop.usability-result"),
    "loop.grade": TypeMigration(_convert_grade),
    "loop.lesson": TypeMigration(
        convert_fields(saved="saved_rules", account="description"), new_name="loop.learning-result"
    ),
    "loop.proposal": TypeMigration(
        convert_fields(
            contract=_convert_contract,
            made=("commit_result", convert_commit_result()),
            account="description",
        )
    ),
    "loop.regrading": TypeMigration(
        convert_fields(doubts="disputes", failed="failed_eval_ids", account="description"),
        new_name="loop.grader-examination",
    ),
    "loop.round": TypeMigration(convert_fields(left_out="excluded_paths")),
}

MIGRATION = ModeMigration(convert_config(given="user_suite"), _JOBS, _RECORDS)
