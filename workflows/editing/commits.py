"""Commits a worker's edits, and tracks the commits that a run has accepted."""

from collections.abc import Sequence
from typing import Any, override

from relook.engine.jobs import Effect
from relook.engine.run import RunView
from relook.engine.values import Record, Value, replace_fields
from relook.workflows.core.check_result import CheckResult
from relook.workflows.core.context import JobContext
from relook.workflows.core.run_config import RunConfig
from relook.workflows.core.text import escape_control_characters, format_one_line
from relook.workflows.editing.checks import (
    Check,
    CommitRewrite,
    RewritePolicy,
    create_check_jobs,
    list_last_series_results,
)
lazy from relook.workflows.editing.base_comparison import (
    find_net_weakened_checks,
    list_reverted_paths,
)
lazy from relook.workflows.editing.commit_messages import apply_commit_convention

MAX_SUBJECT_LENGTH = 72
MAX_BODY_LENGTH = 4000


class Checkpoint(Record, name="checkpoint"):
    """A commit that the run has accepted. An editor's tree is reset to the latest one."""

    commit: str
    tree: str
    files: tuple[str, ...] = ()  # The files that it changed.
    checks: tuple[CheckResult, ...] = ()

    @property
    @override
    def key(self) -> str:
        return self.commit

    @property
    def failing_checks(self) -> tuple[CheckResult, ...]:
        return tuple(result for result in self.checks if not result.passed)


class CommitResult(Value):
    commit: str
    tree: str
    files: tuple[str, ...]
    weakened_checks: dict[str, str]  # Path to how the commit weakens the checks there.
    reverted_paths: tuple[str, ...] = ()  # The files in which it undoes the whole reviewed change.

    def to_checkpoint(self, checks: Sequence[CheckResult]) -> Checkpoint:
        return Checkpoint(
            commit=self.commit, tree=self.tree, files=self.files, checks=tuple(checks)
        )


class CreateCommit(Effect[JobContext[RunConfig], CommitResult | None], name="commit"):
    """Commits `tree` and queues `checks` on it. Its result is None if `tree` equals `parent`'s."""

    tree: str
    parent: str
    message: str
    checks: tuple[str, ...]
    target_paths: tuple[str, ...] = ()  # The files that the editor was asked to change.

    @override
    def perform(self, context: JobContext[RunConfig]) -> CommitResult | None:
        workspace, date = context.workspace, context.config.started_at
        if not (changes := workspace.list_changes(self.parent, self.tree)):
            return None
        files = tuple(change.path for change in changes)
        message = apply_commit_convention(context, self.message, files)
        return CommitResult(
            commit=workspace.create_commit(self.tree, self.parent, message, date),
            tree=self.tree,
            files=files,
            weakened_checks=find_net_weakened_checks(
                context, self.parent, self.tree, self.target_paths
            ),
            reverted_paths=list_reverted_paths(context, self.tree, files),
        )

    @override
    def then(self, result: CommitResult | None) -> Sequence[Check]:
        if not result:
            return ()
        policy = RewritePolicy(
            original_commit=result.commit,
            parent=self.parent,
            message=self.message,
            commands=self.checks,
        )
        return [
            replace_fields(job, parent=self.parent, rewrite_policy=policy)
            for job in create_check_jobs(result.commit, self.checks)
        ]


def enable_rewrite_commits(
    jobs: Sequence[Check], frozen_patterns: Sequence[str] = ()
) -> list[Check]:
    """Return `jobs`, set to put the files that a check rewrites in a new child commit."""
    message = format_commit_message("Apply the checks' formatting", "A check rewrote these files.")
    return [
        replace_fields(
            job,
            rewrite_policy=RewritePolicy(
                original_commit=job.commit,
                parent=job.commit,
                message=message,
                commands=job.commands,
                frozen_patterns=tuple(frozen_patterns),
                compared_commit=job.parent,
            ),
        )
        for job in jobs
    ]


def format_commit_message(subject: str, *paragraphs: str) -> str:
    """The body is indented, so that a worker's text cannot be parsed as a trailer or a patch."""
    body = escape_control_characters("\n\n".join(filter(None, paragraphs))[:MAX_BODY_LENGTH])
    indented_body = "\n".join(f"  {line}".rstrip() for line in body.split("\n"))
    return f"{format_one_line(subject, MAX_SUBJECT_LENGTH)}\n\n{indented_body}\n"


def find_new_commit(run: RunView[Any]) -> CommitResult | None:
    """Return the current state's commit, with any rewrite that is kept, or None if it has none."""
    return apply_rewrites(run, next(iter(run.list_results(CreateCommit)), None))


def apply_rewrites(run: RunView[Any], edit_commit: CommitResult | None) -> CommitResult | None:
    """Return the commit with the rewrites that the current state kept, or else `edit_commit`.

    The result is None if the rewrites revert the whole edit.
    """
    if not (rewrites := run.list_results(CommitRewrite)):
        return edit_commit
    if not (rewrite := rewrites[-1]):
        return None
    if run.jobs(Check)[-1].commit != rewrite.commit:  # A command was not idempotent.
        return edit_commit
    # A rewrite is only kept if it weakens nothing, so the edit alone decides that.
    weakened_checks = edit_commit.weakened_checks if edit_commit else {}
    return CommitResult(**dict(rewrite), weakened_checks=weakened_checks)


def get_head_checkpoint(run: RunView[Any]) -> Checkpoint:
    """Return the latest accepted commit, which at first is the target's head."""
    if checkpoints := run.list_records(Checkpoint):
        return checkpoints[-1]
    return Checkpoint(commit=run.plan.target.head, tree=run.plan.target.head_tree)


def find_result_commit(run: RunView[Any]) -> str | None:
    """Return the last commit that the run made and accepted, or None."""
    commit = get_head_checkpoint(run).commit
    return commit if commit != run.plan.target.head else None


def record_baseline_checks(run: RunView[Any]) -> None:
    """Save the current state's check results for the head, or for a commit with a rewrite."""
    results = tuple(list_last_series_results(run))
    if rewrite_commit := find_new_commit(run):
        run.note(rewrite_commit.to_checkpoint(results))
    else:
        run.note(replace_fields(get_head_checkpoint(run), checks=results))
