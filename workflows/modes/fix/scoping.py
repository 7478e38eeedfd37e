"""The `pin` state, which determines the files to review before any check or worker runs."""

from typing import override

from relook.engine.jobs import Effect
from relook.workflows.core.context import JobContext
from relook.workflows.modes.fix.config import REVIEWER, FixConfig, FixRun
from relook.workflows.review.coverage import Coverage
from relook.workflows.review.scope import Scope, compute_scope


class ComputeScope(Effect[JobContext[FixConfig], Scope], name="fix.compute-scope"):
    @property
    @override
    def label(self) -> str:
        return "list the change"

    @override
    def perform(self, context: JobContext[FixConfig]) -> Scope:
        target = context.config.target
        return compute_scope(context, REVIEWER, target.base, target.head)


def create_scope_jobs(run: FixRun) -> list[ComputeScope]:
    return [ComputeScope()]


def record_scope(run: FixRun) -> None:
    """Save every file in scope as unreviewed, and save the inherited findings."""
    (scope,) = run.list_results(ComputeScope)
    coverage = Coverage(
        commit=run.plan.target.head,
        files=scope.files,
        skipped=scope.skipped,
        unreviewed_files=dict.fromkeys(scope.files, "its review has not begun"),
    )
    run.note(coverage, *run.plan.inherited)


def has_inherited_findings(run: FixRun) -> bool:
    return bool(run.plan.inherited)


def has_no_change(run: FixRun) -> bool:
    """Return whether the diff is empty and there is no inherited finding to fix."""
    target = run.plan.target
    return target.base_tree == target.head_tree and not has_inherited_findings(run)


def find_empty_scope(run: FixRun) -> str | None:
    """Return a reason if no changed file needs a review."""
    return None if run.noted(Coverage).files else "every changed file is skipped"
