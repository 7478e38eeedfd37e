"""Determines from a run's audits which decisions are contested, and what is still unaudited."""

from collections import defaultdict

from relook.workflows.modes.ultimate.config import UltimateRun
from relook.workflows.modes.ultimate.plan_history import (
    LoggedDecision,
    PlanVersion,
    list_active_decisions,
)
from relook.workflows.modes.ultimate.review_outcomes import ReviewOutcome
from relook.workflows.modes.ultimate.reviewer_job import DecisionGrade, ReviewerResult


def list_audit_results(run: UltimateRun) -> list[ReviewerResult]:
    outcomes = run.list_records(ReviewOutcome)
    return [outcome.result for outcome in outcomes if outcome.is_audit and outcome.result]


def is_last_audit_rejection(run: UltimateRun) -> bool:
    audits = list_audit_results(run)
    return bool(audits) and audits[-1].verdict == "REJECT"


def get_latest_grades(run: UltimateRun) -> dict[str, DecisionGrade]:
    """Return the last grade of each audited decision, by decision id."""
    return {grade.decision: grade for audit in list_audit_results(run) for grade in audit.grades}


def find_contested_decisions(run: UltimateRun) -> dict[str, list[DecisionGrade]]:
    """Return both objections to each decision that two audits rejected, by its latest id.

    A decision counts as the same one as any that it reverses. Otherwise, the author could avoid
    the rule by rewording it.
    """
    original_ids: dict[str, str] = {}
    for decision in run.list_records(LoggedDecision):
        original_id = original_ids[decision.reverses] if decision.reverses else decision.id
        original_ids[decision.id] = original_id
    objections = defaultdict(list)
    for audit in list_audit_results(run):
        if audit.verdict != "REJECT":
            continue
        wrong_grades = (grade for grade in audit.grades if grade.verdict == "wrong")
        grades_by_original_id = {original_ids[grade.decision]: grade for grade in wrong_grades}
        for original_id, grade in grades_by_original_id.items():
            objections[original_id].append(grade)
    return {grades[-1].decision: grades for grades in objections.values() if len(grades) > 1}


def list_unaudited_deviations(run: UltimateRun) -> list[LoggedDecision]:
    """Return the large, active deviations that no audit has graded."""
    grades = get_latest_grades(run)
    decisions = list_active_decisions(run.list_records(LoggedDecision))
    return [decision for decision in decisions if decision.large and decision.id not in grades]


def has_audit_left(run: UltimateRun) -> bool:
    return run.get_remaining("audits") >= 1


def can_audit_deviation(run: UltimateRun) -> bool:
    return has_audit_left(run) and bool(list_unaudited_deviations(run))


def has_unaudited_plan(run: UltimateRun) -> bool:
    """Return whether the plan has changed materially since an audit last covered it."""
    versions = run.list_records(PlanVersion)
    audited_numbers = [
        outcome.plan_version_number
        for outcome in run.list_records(ReviewOutcome)
        if outcome.is_audit and outcome.result
    ]
    # An audit of the locked version covers only deviations.
    last_audited_number = max(
        (number for number in audited_numbers if not versions[number - 1].is_locked), default=0
    )
    return any(version.is_material for version in versions[last_audited_number:])
