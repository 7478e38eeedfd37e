"""The status of each of the report's thirteen stages, derived from the run's current state."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from relook.engine.graph import End
from relook.engine.jobs import AnyJob
from relook.workflows.core.text import format_count
from relook.workflows.editing.commits import get_head_checkpoint
from relook.workflows.modes.loop.building import BuildTask
from relook.workflows.modes.loop.config import LoopRun
from relook.workflows.modes.loop.contract import Contract, has_contract
from relook.workflows.modes.loop.eval_writing import WriteEvals
from relook.workflows.modes.loop.grades import (
    list_blocking_grades,
    list_head_grades,
    list_unfixable_evals,
    select_eval_ids,
)
from relook.workflows.modes.loop.grading import list_sweep_evals
from relook.workflows.modes.loop.graph import PASSED, SWEEP, USABILITY
from relook.workflows.modes.loop.intake import AssessTask, find_assessment, get_risk_tier
from relook.workflows.modes.loop.learned_rules import LearningResult, list_recurring_findings
from relook.workflows.modes.loop.reviewing import list_blocking_findings
from relook.workflows.modes.loop.rounds import Round
from relook.workflows.modes.loop.usability import (
    RunUsabilityTest,
    UsabilityResult,
    find_usability_skip_reason,
    list_open_bugs,
)
from relook.workflows.review.coverage import Coverage


class StageResult(NamedTuple):
    status: Literal["passed", "failed", "not-applicable", "pending"]
    evidence: str


class Stage(NamedTuple):
    name: str
    evaluate: Callable[[LoopRun], StageResult | None]  # None if the run has not reached it.
    is_optional: bool = False  # `--only-loop` skips it.


def evaluate_stages(run: LoopRun) -> dict[str, StageResult]:
    """Return the result of every stage, by name."""
    results = {}
    for stage in _STAGES:
        if stage.is_optional and run.plan.only_loop:
            results[stage.name] = StageResult("not-applicable", "left out by --only-loop")
        elif result := stage.evaluate(run):
            results[stage.name] = result
        elif has_ended(run):
            results[stage.name] = StageResult("not-applicable", "the run ended before it")
        else:
            results[stage.name] = StageResult("pending", "")
    return results


def has_ended(run: LoopRun) -> bool:
    return isinstance(run.state, End)


def _find_worker_failure(run: LoopRun, job_type: type[AnyJob]) -> StageResult | None:
    for _, failure in run.list_failures(job_type, all_states=True):
        return StageResult("failed", f"its worker failed: {failure}")
    return None


def _get_short_head(run: LoopRun) -> str:
    return get_head_checkpoint(run).commit[:12]


def _evaluate_control_mode(run: LoopRun) -> StageResult:
    return StageResult("passed", f"{run.plan.control_mode} mode")


def _evaluate_intake(run: LoopRun) -> StageResult | None:
    if failure := _find_worker_failure(run, AssessTask):
        return failure
    assessment = find_assessment(run)
    return StageResult("passed", assessment.objective) if assessment else None


def _evaluate_risk(run: LoopRun) -> StageResult | None:
    if not (assessment := find_assessment(run)):
        return _find_worker_failure(run, AssessTask)
    tier = get_risk_tier(run)
    remark = f" (raised by you from {assessment.tier})" if tier != assessment.tier else ""
    return StageResult("passed", f"{tier}{remark}: {assessment.rationale}")


def _evaluate_eval_writing(run: LoopRun) -> StageResult | None:
    if not has_contract(run):
        return _find_worker_failure(run, WriteEvals)
    first_contract = run.list_records(Contract)[0]
    user_count = len(run.plan.user_suite.eval)
    generated_count = len(first_contract.suite.eval) - user_count
    counts = f"{format_count(user_count, 'eval')} given and {generated_count} written"
    approval = "approved by the user" if first_contract.is_approved else "frozen without approval"
    return StageResult("passed", f"{counts}; {approval}")


def _evaluate_build(run: LoopRun) -> StageResult | None:
    if failure := _find_worker_failure(run, BuildTask):
        return failure
    if not (rounds := run.list_records(Round)):
        return None
    if commits := [round_.commit[:12] for round_ in rounds if round_.commit]:
        return StageResult("passed", f"commits: {', '.join(commits)}")
    return StageResult("failed", "commits: none")


def _evaluate_verification(run: LoopRun) -> StageResult | None:
    grades = list_head_grades(run)
    # Before the first round, these are the baseline's grades, which count only if they end the run.
    if not grades or not (run.list_records(Round) or list_unfixable_evals(run)):
        return None
    pass_count = len(select_eval_ids(grades, "passed"))
    has_failed = list_blocking_grades(run) or any(grade.is_inconclusive for grade in grades)
    evidence = f"{pass_count} of {len(grades)} evals pass at {_get_short_head(run)}"
    return StageResult("failed" if has_failed else "passed", evidence)


def _evaluate_review(run: LoopRun) -> StageResult | None:
    coverage = run.record(Coverage)
    if not coverage or coverage.commit != get_head_checkpoint(run).commit:
        return None
    if not coverage.files:
        return StageResult("not-applicable", "there is no change to review")
    blocking_count = len(list_blocking_findings(run))
    evidence = (
        f"{len(coverage.reviewed_files)} of {len(coverage.files)} files read; "
        f"{format_count(blocking_count, 'blocking finding')} open"
    )
    has_failed = blocking_count or coverage.unreviewed_files
    return StageResult("failed" if has_failed else "passed", evidence)


def _evaluate_convergence(run: LoopRun) -> StageResult | None:
    round_count = len(run.list_records(Round))
    if not has_ended(run) or not round_count:
        return None
    rounds = format_count(round_count, "round")
    if run.state is PASSED:
        return StageResult("passed", f"converged in {rounds}")
    return StageResult("failed", f"stopped after {rounds}: {run.reason}")


def _evaluate_learned_rules(run: LoopRun) -> StageResult | None:
    if result := run.record(LearningResult):
        if result.saved_rules:
            return StageResult("passed", result.description)
        return StageResult("failed" if result.has_failed else "not-applicable", result.description)
    if USABILITY.name not in run.list_visited_states():
        return None
    if list_recurring_findings(run):
        return StageResult("not-applicable", "the lessons budget is 0")
    return StageResult("not-applicable", "no defect class recurred")


def _evaluate_usability_test(run: LoopRun) -> StageResult | None:
    if find_assessment(run) and (reason := find_usability_skip_reason(run)):
        return StageResult("not-applicable", reason)
    if failure := _find_worker_failure(run, RunUsabilityTest):
        return failure
    if not (result := run.record(UsabilityResult)):
        return None
    evidence = f"{format_count(len(result.bugs), 'bug')}. {result.description}"
    return StageResult("failed" if result.bugs else "passed", evidence)


def _evaluate_bug_fixes(run: LoopRun) -> StageResult | None:
    if bugs := list_open_bugs(run):
        bug_names = "; ".join(bug.name for bug in bugs)
        return StageResult("failed", f"not fixed: {bug_names}") if has_ended(run) else None
    if numbers := [str(round_.number) for round_ in run.list_records(Round) if round_.is_bug_fix]:
        evidence = f"fixed in round {', '.join(numbers)}; verified, reviewed and tried again"
        return StageResult("passed", evidence)
    if SWEEP.name in run.list_visited_states():
        return StageResult("not-applicable", "no reproducible defect remains")
    return None


def _evaluate_sweep(run: LoopRun) -> StageResult | None:
    if not has_ended(run) or SWEEP.name not in run.list_visited_states():
        return None
    if run.state is not PASSED:
        return StageResult("failed", run.reason)
    commands = format_count(len(list_sweep_evals(run)), "command")
    evidence = f"every eval was graded at {_get_short_head(run)}; {commands} run once more"
    return StageResult("passed", evidence)


def _evaluate_report(run: LoopRun) -> StageResult | None:
    return StageResult("passed", "this report") if has_ended(run) else None


_STAGES = (
    Stage("mode resolution", _evaluate_control_mode),
    Stage("intake", _evaluate_intake, is_optional=True),
    Stage("risk classification", _evaluate_risk, is_optional=True),
    Stage("write-evals", _evaluate_eval_writing),
    Stage("build or repair", _evaluate_build),
    Stage("verification", _evaluate_verification),
    Stage("independent review", _evaluate_review),
    Stage("review loop", _evaluate_convergence),
    Stage("learned rules", _evaluate_learned_rules, is_optional=True),
    Stage("first-time user", _evaluate_usability_test, is_optional=True),
    Stage("fix-a-bug", _evaluate_bug_fixes, is_optional=True),
    Stage("final regression sweep", _evaluate_sweep, is_optional=True),
    Stage("evidence report", _evaluate_report),
)
