"""The conditions that make a run inconclusive: neither a pass nor a failure could be trusted."""

from collections.abc import Iterator
from typing import NamedTuple

from relook.engine.jobs import AnyJob
from relook.workflows.core.text import format_one_line
from relook.workflows.modes.loop.building import BuildTask
from relook.workflows.modes.loop.config import LoopRun
from relook.workflows.modes.loop.contract import get_contract
from relook.workflows.modes.loop.eval_writing import WriteEvals
from relook.workflows.modes.loop.failures import find_defects
from relook.workflows.modes.loop.grader_repair import RepairGrader, find_weakened_evals
from relook.workflows.modes.loop.grades import (
    Grade,
    is_sandbox_missing,
    list_blocking_grades,
    list_head_grades,
    list_unfixable_evals,
)
from relook.workflows.modes.loop.intake import AssessTask
from relook.workflows.modes.loop.rounds import Round
from relook.workflows.modes.loop.usability import RunUsabilityTest, SetUpUsabilityTest
from relook.workflows.review.coverage import Coverage, describe_unreviewed_files

# The run cannot continue without their results.
_REQUIRED_JOB_TYPES: tuple[type[AnyJob], ...] = (
    AssessTask,
    WriteEvals,
    BuildTask,
    RepairGrader,
    SetUpUsabilityTest,
    RunUsabilityTest,
)
_MAX_EVIDENCE_LENGTH = 300


class EvidenceGap(NamedTuple):
    reason: str  # A stored run's reason is matched against it, so keep its wording stable.
    next_action: str


def find_failed_worker(run: LoopRun) -> str | None:
    return _get_first_reason(_iter_worker_gaps(run, all_states=False))


def find_unrunnable_eval(run: LoopRun) -> str | None:
    """Return why an eval can never run. It is known before the first build, which it saves."""
    return _get_first_reason(_iter_baseline_gaps(run))


def find_evidence_gap(run: LoopRun) -> str | None:
    return _get_first_reason(_iter_round_gaps(run))


def find_flaky_eval(run: LoopRun) -> str | None:
    return _get_first_reason(_iter_sweep_gaps(run))


def get_next_action_for_gap(run: LoopRun) -> str:
    """Return what the user should do about a run that ended as inconclusive."""
    gaps = [*_iter_worker_gaps(run, all_states=True), *_iter_baseline_gaps(run)]
    if run.list_records(Round):
        gaps += [*_iter_round_gaps(run), *_iter_sweep_gaps(run)]
    for gap in gaps:
        if gap.reason == run.reason:
            return gap.next_action
    # No gap ended the run, so its `rejections` or `regrades` budget is spent.
    return "Write the evals and the open decisions down, in --evals and the task"


def _get_first_reason(gaps: Iterator[EvidenceGap]) -> str | None:
    return next((gap.reason for gap in gaps), None)


def _iter_worker_gaps(run: LoopRun, *, all_states: bool) -> Iterator[EvidenceGap]:
    for job_type in _REQUIRED_JOB_TYPES:
        for job, failure in run.list_failures(job_type, all_states=all_states):
            reason = f"a worker failed ({job.label}): {failure}"
            yield EvidenceGap(reason, "Check `relook doctor`, then `relook resume --retry`")


def _iter_baseline_gaps(run: LoopRun) -> Iterator[EvidenceGap]:
    for grade in list_unfixable_evals(run):
        yield _make_grade_gap(run, grade)


def _iter_round_gaps(run: LoopRun) -> Iterator[EvidenceGap]:
    for grade in list_head_grades(run):
        if grade.is_inconclusive:
            yield _make_grade_gap(run, grade)
    for eval_id in find_weakened_evals(run):
        yield EvidenceGap(
            f"since its repair, the eval {eval_id} passes on the original code too",
            "Read the repair; if it is right, commit it and run again",
        )
    if not (coverage := run.record(Coverage)):
        return
    if reason := describe_unreviewed_files(coverage.unreviewed_files):
        yield EvidenceGap(reason, "Run again with --new, or with another --reviewer")
    built_paths = set(coverage.files) - set(get_contract(run).generated_paths)
    if not built_paths and not find_defects(run):
        yield EvidenceGap(
            "the evals pass, but the builder changed nothing that could be reviewed",
            "If the task is not done already, give an eval that fails until it is",
        )


def _iter_sweep_gaps(run: LoopRun) -> Iterator[EvidenceGap]:
    # The final sweep repeats evals on a commit that has passed, so a failing one is flaky.
    for grade in list_blocking_grades(run):
        yield EvidenceGap(
            f"the eval {grade.eval.id} passed and then failed on the same commit",
            "Make it deterministic, or give it `trials` and `min_passes`",
        )


def _make_grade_gap(run: LoopRun, grade: Grade) -> EvidenceGap:
    eval_ = grade.eval
    if is_sandbox_missing(run, eval_):
        action = "Run again without --autonomous to approve the command, or give it with --check"
    else:
        verb = "Repair" if grade.status == "invalid" else "Install or provide what is missing for"
        action = f"{verb} {eval_.id} ({eval_.grader}), then run again with --new"
    last_lines = format_one_line(" ".join(grade.evidence.splitlines()[-2:]), _MAX_EVIDENCE_LENGTH)
    return EvidenceGap(f"the eval {eval_.id} is {grade.status}: {last_lines}", action)
