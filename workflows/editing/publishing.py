"""Ends a run that may have made commits: publishes its branch, and compares the user's checkout."""

import tempfile
from pathlib import Path
from typing import Any, override

from relook.adapters.git.repository import Repository
from relook.adapters.git.runner import find_repository_root
from relook.adapters.git.target import pin_change
from relook.engine.errors import InfrastructureError, InvalidRequestError
from relook.engine.jobs import AnyJob, Effect
from relook.engine.run import RunView
from relook.workflows.core.context import JobContext
from relook.workflows.core.run_config import RunConfig
from relook.workflows.editing.commits import find_result_commit


class PublishBranch(Effect[JobContext[RunConfig], str | None], name="publish"):
    """Creates `branch` in the user's repository. Its result is the name, or None outside git."""

    commit: str
    branch: str

    @override
    def perform(self, context: JobContext[RunConfig]) -> str | None:
        if not (root := find_repository_root(Path(context.config.target.root))):
            return None
        return Repository(root).publish_branch(context.workspace, self.commit, self.branch)


class DetectDrift(Effect[JobContext[RunConfig], bool], name="drift"):
    """Its result is whether the user's checkout is known to differ from the reviewed target."""

    @override
    def perform(self, context: JobContext[RunConfig]) -> bool:
        target = context.config.target
        if target.kind not in ("commits", "dirty"):
            return False
        with tempfile.TemporaryDirectory(dir=context.run_path) as directory:
            staging_path, root = Path(directory, "current"), Path(target.root)
            try:
                current = pin_change(staging_path, root, None, "HEAD", dirty=True)
            except InvalidRequestError, InfrastructureError:
                return False  # An unfinished merge, for example, is no reason to stop the run.
        return current.head_tree != target.head_tree


def create_branch_jobs(run: RunView[Any]) -> list[PublishBranch]:
    """Return the job that publishes the run's commits, or no job if it has made none."""
    commit = find_result_commit(run)
    return [PublishBranch(commit=commit, branch=f"relook/{run.id}")] if commit else []


def create_publish_jobs(run: RunView[Any]) -> list[AnyJob]:
    """Return the jobs of a terminal state."""
    return [*create_branch_jobs(run), DetectDrift()]


def get_published_branch(run: RunView[Any]) -> str | None:
    return next(reversed(run.list_results(PublishBranch, all_states=True)), None)
