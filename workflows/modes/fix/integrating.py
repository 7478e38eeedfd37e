"""The `integrate` state, which stacks the first drafts on the head and checks the top commit.

A stack that regresses no check becomes the head. Otherwise the state is entered again with half of
the suspects, until one is left: the first draft that fails on top of all accepted ones. Of two
fixes that fail only together, that is the later one.
"""

from collections.abc import Sequence

from relook.engine.values import replace_fields
from relook.workflows.core.check_result import CheckResult, find_regressed_checks
from relook.workflows.editing.check_history import list_check_results
from relook.workflows.editing.checks import Check, list_check_commands
from relook.workflows.editing.commits import apply_rewrites, get_head_checkpoint
from relook.workflows.editing.stacking import StackCommits
from relook.workflows.modes.fix.config import FixRun
from relook.workflows.modes.fix.fix_queue import (
    Draft,
    FixConflict,
    FixQueue,
    RegressedFix,
    get_queue,
    update_queue,
)
from relook.workflows.modes.fix.fixing import (
    accept_fix,
    escalate_unchecked_edits,
    park_regressed,
    park_unchanged,
    reject_repeated_tree,
)


def create_integration_jobs(run: FixRun) -> list[StackCommits]:
    queue = get_queue(run)
    job = StackCommits(
        parent=get_head_checkpoint(run).commit,
        drafts=tuple(draft.commit for draft in queue.drafts[: _choose_stack_size(queue)]),
        checks=list_check_commands(run.plan),
    )
    return [job]


def record_integration(run: FixRun) -> None:
    """Accept the stack, or make its drafts the suspects. Then judge a single suspect."""
    queue = get_queue(run)
    stack, redundant_drafts, later_drafts = _partition_drafts(run, queue.drafts)
    results = _list_stack_check_results(run)
    if regressed_checks := find_regressed_checks(get_head_checkpoint(run).checks, results):
        commit = regressed_checks[0].commit
        run.note(RegressedFix(commit=commit, regressed_checks=tuple(regressed_checks)))
        drafts = (*stack, *redundant_drafts, *later_drafts)
        update_queue(run, drafts=drafts, suspect_count=len(stack))
    else:
        _accept_stack(run, stack, results)
        for draft in redundant_drafts:
            park_unchanged(run, draft.finding_id, draft.edit)
        # A formatter's rewrite changes the head, so earlier results no longer apply.
        head_commit = get_head_checkpoint(run).commit
        is_bisecting = queue.suspect_count and later_drafts[0].commit.job.parent == head_commit
        suspect_count = queue.suspect_count - len(stack) if is_bisecting else 0
        update_queue(run, drafts=later_drafts, suspect_count=suspect_count)
        escalate_unchecked_edits(run)
    if has_regressed_fix(run):
        _judge_regressed_fix(run)


def has_regressed_fix(run: FixRun) -> bool:
    """Return whether the first draft is known to regress a check on top of the head."""
    return get_queue(run).suspect_count == 1


def _choose_stack_size(queue: FixQueue) -> int:
    if queue.suspect_count:
        return queue.suspect_count // 2
    if queue.drafts[0].is_retry:  # It is more likely to fail than the others.
        return 1
    if queue.regression_count < 2:
        return len(queue.drafts)
    # With many bad fixes, bisections of large stacks cost more than one check run for each fix.
    return max(1, len(queue.batch) >> (queue.regression_count - 1))


def _partition_drafts(
    run: FixRun, drafts: Sequence[Draft]
) -> tuple[list[Draft], list[Draft], tuple[Draft, ...]]:
    """Return the stacked `drafts`, those that added nothing to the stack, and those after it.

    A draft that conflicts is dropped. Its finding is still open, so a later batch has it again.
    """
    (entries,) = run.list_results(StackCommits)
    stack, redundant_drafts = [], []
    for draft, entry in zip(drafts, entries, strict=False):
        if entry.stacked:
            stack.append(replace_fields(draft, commit=entry.stacked))
        elif entry.conflicting_paths:
            run.note(FixConflict(finding_id=draft.finding_id, paths=entry.conflicting_paths))
        else:
            redundant_drafts.append(draft)
    return stack, redundant_drafts, tuple(drafts[len(entries) :])


def _list_stack_check_results(run: FixRun) -> list[CheckResult]:
    """Return the results of the checks. One whose attempts all failed has not passed."""
    missing_results = [
        CheckResult(
            command=command, commit=job.commit, status="killed", exit_code=None, output=str(failure)
        )
        for job, failure in run.list_failures(Check)
        for command in job.commands
    ]
    return [*list_check_results(run), *missing_results]


def _accept_stack(run: FixRun, stack: Sequence[Draft], results: Sequence[CheckResult]) -> None:
    """Accept each draft of `stack`, and what a formatter among the checks rewrote."""
    if len(stack) == 1:
        (draft,) = stack
        if not (commit := apply_rewrites(run, draft.commit.result)):
            park_unchanged(run, draft.finding_id, draft.edit)
        elif not reject_repeated_tree(run, draft.finding_id, commit):
            accept_fix(run, draft, commit, results)
        return
    for draft in stack:
        accept_fix(run, draft, draft.commit.result, results)
    if formatting_commit := apply_rewrites(run, None):
        run.note(formatting_commit.to_checkpoint(results))


def _judge_regressed_fix(run: FixRun) -> None:
    """Leave the first draft in the queue if the fixer gets a retry, and otherwise drop it."""
    queue = get_queue(run)
    draft, *later_drafts = queue.drafts
    if draft.is_retry:
        park_regressed(run, draft, run.noted(RegressedFix).regressed_checks[0])
    else:
        update_queue(run, regression_count=queue.regression_count + 1)
    if draft.is_retry or run.get_remaining("fixes") < 1:
        update_queue(run, drafts=tuple(later_drafts), suspect_count=0)
