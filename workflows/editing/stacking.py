"""Stacks independent commits on one parent, and runs the checks once, on the top of the stack."""

from collections.abc import Sequence
from typing import override

from relook.engine.jobs import Effect
from relook.engine.values import Value, replace_fields
from relook.workflows.core.context import JobContext
from relook.workflows.core.run_config import RunConfig
from relook.workflows.core.text import format_count
from relook.workflows.editing.checks import Check, create_check_jobs
from relook.workflows.editing.commits import CommitResult, CreateCommit, enable_rewrite_commits


class DraftCommit(Value):
    """A commit that the run has not accepted, with the `job` that made it."""

    job: CreateCommit
    result: CommitResult


class StackEntry(Value):
    """The outcome for one draft. With neither field, the stack already had its changes."""

    stacked: DraftCommit | None = None
    conflicting_paths: tuple[str, ...] = ()


class StackCommits(Effect[JobContext[RunConfig], tuple[StackEntry, ...]], name="stack-commits"):
    """Rebases `drafts` on `parent` in order, and queues `checks`. A conflicting one is omitted.

    Its result has one entry for each draft.
    """

    parent: str
    drafts: tuple[DraftCommit, ...]
    checks: tuple[str, ...]

    @property
    @override
    def label(self) -> str:
        return f"integrate {format_count(len(self.drafts), 'commit')}"

    @override
    def perform(self, context: JobContext[RunConfig]) -> tuple[StackEntry, ...]:
        entries, top_commit = [], self.parent
        for draft in self.drafts:
            entry = _rebase_draft(context, draft, top_commit)
            entries.append(entry)
            if entry.stacked:
                top_commit = entry.stacked.result.commit
        return tuple(entries)

    @override
    def then(self, result: tuple[StackEntry, ...]) -> Sequence[Check]:
        """A formatter's rewrite amends a single commit. A larger stack gets one more commit."""
        match [entry.stacked for entry in result if entry.stacked]:
            case [only]:
                return replace_fields(only.job, checks=self.checks).then(only.result)
            case [*_, top]:
                jobs = create_check_jobs(top.result.commit, self.checks)
                return enable_rewrite_commits(
                    [replace_fields(job, parent=self.parent) for job in jobs]
                )
        return ()


def _rebase_draft(context: JobContext[RunConfig], draft: DraftCommit, parent: str) -> StackEntry:
    if draft.job.parent == parent:
        return StackEntry(stacked=draft)
    tree, conflicting_paths = context.workspace.merge_trees(
        base=draft.job.parent, ours=parent, theirs=draft.result.commit
    )
    if conflicting_paths:
        return StackEntry(conflicting_paths=tuple(conflicting_paths))
    job = replace_fields(draft.job, tree=tree, parent=parent)
    result = job.perform(context)
    return StackEntry(stacked=DraftCommit(job=job, result=result) if result else None)
