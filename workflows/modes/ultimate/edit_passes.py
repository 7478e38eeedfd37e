"""Records each edit pass of the author: its commit, evidence, deviations and comments."""

from collections.abc import Iterator

from relook.engine.values import replace_fields
from relook.workflows.core.check_result import find_regressed_checks
from relook.workflows.editing.check_history import list_check_results
from relook.workflows.editing.commits import CommitResult, find_new_commit, get_head_checkpoint
from relook.workflows.modes.ultimate.approvals import request_approval
from relook.workflows.modes.ultimate.comments import (
    DEFECT,
    HEDGE,
    REARCHITECTURE,
    ReviewComment,
    TrackedComment,
    list_unapplied_comments,
    record_comments,
    record_dispositions,
)
from relook.workflows.modes.ultimate.config import UltimateRun
from relook.workflows.modes.ultimate.evidence import (
    EvidenceRecord,
    list_failed_evidence,
    record_evidence,
)
from relook.workflows.modes.ultimate.implementation_jobs import EditPassResult, StepProgress
from relook.workflows.modes.ultimate.plan_history import Phase, record_decisions
from relook.workflows.modes.ultimate.records import IdentifiedRecord

CODE_HEDGE_ORIGIN = "implementation"


class EditPass(IdentifiedRecord, name="ultimate.edit-pass"):
    phase: Phase
    summary: str
    commit: str | None  # None if it changed nothing.
    files: tuple[str, ...] = ()
    steps: tuple[StepProgress, ...] = ()
    warnings: tuple[str, ...] = ()  # Any of them limits the verdict to SHIP-WITH-NOTES.
    is_rebuild: bool = False
    has_regression: bool = False  # It made a check or a claim's command fail.


def has_code_changes(run: UltimateRun) -> bool:
    """Return whether the run's latest tree differs from the one that it started from."""
    return get_head_checkpoint(run).tree != run.plan.target.head_tree


def get_step_progress(run: UltimateRun) -> tuple[StepProgress, ...]:
    """Return the status of each step, from the latest pass that reported any."""
    for edit_pass in reversed(run.list_records(EditPass)):
        if edit_pass.steps:
            return edit_pass.steps
    return ()


def list_unbuilt_steps(run: UltimateRun) -> list[StepProgress]:
    return [progress for progress in get_step_progress(run) if progress.is_unbuilt]


def has_pending_steps(run: UltimateRun) -> bool:
    """Return whether the author paused the build for the audit of a large deviation."""
    return any(progress.status == "pending" for progress in get_step_progress(run))


def record_edit_pass(run: UltimateRun, result: EditPassResult, phase: Phase) -> None:
    """Accept the current state's commit, if any, and save everything that `result` reports."""
    commit = find_new_commit(run)
    has_regression = _record_commit_and_evidence(run, result, commit)
    edit_pass = EditPass(
        id=str(len(run.list_records(EditPass)) + 1),
        phase=phase,
        summary=result.summary,
        commit=commit.commit if commit else None,
        files=commit.files if commit else (),
        steps=result.steps,
        warnings=tuple(_find_warnings(run, result, commit)),
        is_rebuild=phase == "implementation" and run.get_spent("rebuilds") > 0,
        has_regression=has_regression,
    )
    run.note(edit_pass)
    record_decisions(run, result.deviations, phase)
    record_dispositions(run, result.dispositions)
    if commit:
        _mark_applied_comments(run, result, phase)
    hedges = (ReviewComment(kind=HEDGE, text=text) for text in result.hedges)
    record_comments(run, hedges, CODE_HEDGE_ORIGIN)
    if result.hazard and result.hazard.strip():
        request_approval(run, f"A step outside the plan needs approval: {result.hazard}")


def _record_commit_and_evidence(
    run: UltimateRun, result: EditPassResult, commit: CommitResult | None
) -> bool:
    """Return whether `commit` makes a check or a claim's command fail that passed before it."""
    old_results = get_head_checkpoint(run).checks
    if not commit:
        record_evidence(run, result.observations, old_results, has_code_changed=False)
        return False
    passed_ids = {item.id for item in run.list_records(EvidenceRecord) if item.has_passed}
    new_results = list_check_results(run)
    run.note(commit.to_checkpoint(new_results))
    record_evidence(run, result.observations, new_results, has_code_changed=True)
    has_regressed_claim = any(item.id in passed_ids for item in list_failed_evidence(run))
    return has_regressed_claim or bool(find_regressed_checks(old_results, new_results))


def _find_warnings(
    run: UltimateRun, result: EditPassResult, commit: CommitResult | None
) -> Iterator[str]:
    if commit:
        for path, description in commit.weakened_checks.items():
            yield f"the work {description}: {path}"
    for path, reason in result.edits.excluded_paths.items():
        yield f"no commit contains {path}: {reason}"
    if not commit:
        return
    # A fix in another file may be correct, but no review follows to confirm it.
    for comment in run.list_records(TrackedComment):
        is_newly_applied = comment.id in result.applied and not comment.is_applied
        if comment.kind == DEFECT and is_newly_applied and comment.file not in commit.files:
            yield f"unconfirmed: the fix of {comment.id}, which does not edit {comment.file}"


def _mark_applied_comments(run: UltimateRun, result: EditPassResult, phase: Phase) -> None:
    for comment in list_unapplied_comments(run):
        needs_rebuild = phase == "tweak" and comment.kind == REARCHITECTURE
        if comment.id in result.applied and not needs_rebuild:
            run.note(replace_fields(comment, is_applied=True))
