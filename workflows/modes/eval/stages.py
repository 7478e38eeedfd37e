"""The functions of the states and edges of `eval`."""

from itertools import batched

from relook.workflows.core.text import format_count
from relook.workflows.modes.eval.config import JUDGE, EvalRun
from relook.workflows.modes.eval.jobs import ScheduleCase, VerifyCase
from relook.workflows.modes.eval.judge import JUDGE_BATCH_SIZE, MatchFindings
from relook.workflows.modes.eval.results import collect_results
from relook.workflows.review.verifier import create_verify_jobs


def create_review_jobs(run: EvalRun) -> list[ScheduleCase]:
    return [
        ScheduleCase(role_name=role_name, base=case.base, commit=case.head, case_index=case_index)
        for case_index, case in enumerate(run.plan.cases)
        for role_name in run.plan.reviewer_roles
    ]


def create_verification_jobs(run: EvalRun) -> list[VerifyCase]:
    """Verify each reviewer's findings separately, so that no score depends on another reviewer."""
    return [
        VerifyCase(**dict(job), case_index=case_index, reviewer_role=role_name)
        for (case_index, role_name), result in collect_results(run).items()
        for job in create_verify_jobs(
            run.plan.verifier_roles[role_name],
            result.case.head,
            result.findings.values(),
            base=result.case.base,
        )
    ]


def create_judge_jobs(run: EvalRun) -> list[MatchFindings]:
    """The judge's tasks contain labels, so none is written until every review has ended."""
    return [
        MatchFindings(
            role_name=JUDGE,
            commit=result.case.head,
            case_index=case_index,
            reviewer_role=role_name,
            findings=batch,
        )
        for (case_index, role_name), result in collect_results(run).items()
        if result.case.needs_judge
        for batch in batched(result.findings.values(), JUDGE_BATCH_SIZE, strict=False)
    ]


def find_failed_cases(run: EvalRun) -> str | None:
    """Return a reason if a case failed for any reviewer."""
    results = collect_results(run).values()
    case_ids = {result.case.id for result in results if result.find_failure(is_verified=True)}
    return f"{format_count(len(case_ids), 'case')} failed" if case_ids else None
