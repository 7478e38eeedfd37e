"""Finds the last finished review of a branch, in any worktree of its repository."""

from contextlib import suppress
from pathlib import Path

from relook.adapters.git.repository import Repository
from relook.adapters.git.runner import find_repository_root
from relook.application.run_index import RunIndex
from relook.application.run_summary import read_run_summary
from relook.application.state_directory import StateDirectory
from relook.application.stored_run import open_run
from relook.engine.errors import InvalidRequestError
from relook.engine.status import Status
from relook.workflows.modes.review.config import PreviousReview
from relook.workflows.modes.review.history import summarize_for_next_review
from relook.workflows.modes.review.mode import MODE


def find_previous_review(
    state_directory: StateDirectory, root: Path, branch: str
) -> PreviousReview | None:
    """Return what the last finished review of `branch` left open, or None if it has had none."""
    roots = {root}
    if find_repository_root(root) == root:
        roots.update(Repository(root).list_worktree_roots())
    entries = [*RunIndex(state_directory, path).iterate_entries(MODE.name) for path in roots]
    for entry in sorted(entries, reverse=True):
        run_directory = state_directory.get_run_directory(entry.run_id)
        with suppress(InvalidRequestError):  # A corrupt store must not prevent a new review.
            summary = read_run_summary(run_directory)
            # The summary is much faster to read than the store.
            if summary.status == Status.FINISHED and branch in summary.target:
                with open_run(run_directory) as (_, run):
                    if run.plan.branch == branch:
                        return summarize_for_next_review(run)
    return None
