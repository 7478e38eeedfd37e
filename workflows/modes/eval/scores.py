"""Computes the scores of each reviewer and of their unions, before and after verification."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Literal

from relook.engine.failures import RecoveryAction
from relook.engine.rows import AttemptRow
from relook.engine.values import Value
from relook.workflows.modes.eval.config import EvalRun
from relook.workflows.modes.eval.intervals import (
    Estimate,
    estimate_f1,
    estimate_mean,
    estimate_ratio,
)
from relook.workflows.modes.eval.jobs import ReviewCase, VerifyCase
from relook.workflows.modes.eval.matching import count_matches
from relook.workflows.modes.eval.results import CaseResult, ResultKey

type Stage = Literal["before_verification", "after_verification"]
type _AttemptsByResult = dict[tuple[ResultKey, Stage], list[AttemptRow]]

STAGES: tuple[Stage, ...] = ("before_verification", "after_verification")
MAX_EXHAUSTIVE_REVIEWER_COUNT = 4  # With more, the unions are each pair and all of them.


class Score(Value):
    """The field names are keys of the JSON report. An estimate is None if undefined or unknown."""

    reviewers: tuple[str, ...]
    stage: Stage
    defect_count: int
    found_count: int
    false_positive_count: int
    rejected_count: int
    flagged_control_count: int  # The cases without labels that got a finding.
    failed_case_count: int
    recall: Estimate | None
    precision: Estimate | None
    f1: Estimate | None
    usd_per_case: Estimate | None
    tokens_per_case: Estimate | None
    seconds_per_case: Estimate | None  # The sum of the calls' durations.


def list_reviewer_groups(role_names: Sequence[str]) -> list[tuple[str, ...]]:
    """Return each of `role_names` by itself, and then the unions to report."""
    count = len(role_names)
    sizes = range(1, count + 1) if count <= MAX_EXHAUSTIVE_REVIEWER_COUNT else (1, 2, count)
    return [*combinations(role_names, size) for size in sizes]


def compute_scores(run: EvalRun, results: Mapping[ResultKey, CaseResult]) -> list[Score]:
    attempts = _group_attempts(run)
    return [
        _compute_score(run, results, attempts, role_names, stage)
        for stage in STAGES
        for role_names in list_reviewer_groups(run.plan.reviewer_roles)
    ]


def _compute_score(
    run: EvalRun,
    results: Mapping[ResultKey, CaseResult],
    attempts: _AttemptsByResult,
    role_names: Sequence[str],
    stage: Stage,
) -> Score:
    config, is_verified = run.plan, stage == "after_verification"
    counts, attempts_by_case = [], []
    for case_index in range(len(config.cases)):
        keys = [(case_index, role_name) for role_name in role_names]
        case_results = [results[key] for key in keys]
        counts.append(count_matches(case_results, config.min_severity, is_verified=is_verified))
        if all(attempts[key, stage] for key in keys):  # A case that has not run is not free.
            attempts_by_case.append([*attempts[key, stage] for key in keys])
    defect_count = sum(item.defect_count for item in counts)
    f1_samples = [
        (item.found_count, item.defect_count + item.false_positive_count) for item in counts
    ]
    return Score(
        reviewers=tuple(str(config.role_assignments[role_name]) for role_name in role_names),
        stage=stage,
        defect_count=defect_count,
        found_count=sum(item.found_count for item in counts),
        false_positive_count=sum(item.false_positive_count for item in counts),
        rejected_count=sum(item.rejected_count for item in counts),
        flagged_control_count=sum(
            not case.labels and item.false_positive_count > 0
            for case, item in zip(config.cases, counts, strict=True)
        ),
        failed_case_count=sum(item.has_failed for item in counts),
        recall=estimate_ratio([(item.found_count, item.defect_count) for item in counts]),
        precision=estimate_ratio(
            [(item.found_count, item.found_count + item.false_positive_count) for item in counts]
        ),
        f1=estimate_f1(f1_samples) if defect_count else None,
        usd_per_case=_estimate_usage(attempts_by_case, "cost_usd"),
        tokens_per_case=_estimate_usage(attempts_by_case, "input_tokens", "output_tokens"),
        seconds_per_case=_estimate_usage(attempts_by_case, "seconds"),
    )


def _group_attempts(run: EvalRun) -> _AttemptsByResult:
    """Return the calls that each result needs up to each stage. Failed calls cost money too."""
    attempts_by_result: _AttemptsByResult = defaultdict(list)
    for job, attempts in run.list_attempts_by_job():
        # A call that a rate limit or a missing login refused has done no work.
        calls = [
            attempt
            for attempt in attempts
            if attempt.recovery_action not in (RecoveryAction.WAIT, RecoveryAction.STOP)
            or attempt.input_tokens
            or attempt.cost_usd
        ]
        if isinstance(job, ReviewCase):
            for stage in STAGES:
                attempts_by_result[(job.case_index, job.role_name), stage] += calls
        elif isinstance(job, VerifyCase):
            attempts_by_result[(job.case_index, job.reviewer_role), "after_verification"] += calls
    return attempts_by_result


def _estimate_usage(
    attempts_by_case: Sequence[Sequence[AttemptRow]], *field_names: str
) -> Estimate | None:
    """Return the mean of each case's sum of `field_names`, or None if a call lacks one."""
    totals = []
    for attempts in attempts_by_case:
        amounts = [getattr(attempt, name) for attempt in attempts for name in field_names]
        if None in amounts:
            return None
        totals.append(sum(amounts))
    return estimate_mean(totals) if totals else None
