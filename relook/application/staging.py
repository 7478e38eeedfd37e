"""Temporary directories in which a target is pinned before it has a run."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from relook.adapters.filesystem import remove_path
from relook.adapters.git.runner import find_repository_root
from relook.application.client_context import ClientContext
from relook.application.state_directory import StateDirectory
from relook.engine.errors import InvalidRequestError
from relook.workflows.core.context import WORKSPACE_DIRECTORY_NAME

MAX_STAGING_AGE_SECONDS = 24 * 3600  # No request takes this long to pin its target.


@contextmanager
def create_staging_directory(context: ClientContext) -> Iterator[Path]:
    """Yield the path for a temporary workspace. A new run copies it before it is removed."""
    if repository := find_repository_root(context.working_directory):
        validate_outside_repository(context.state_directory.path, repository)
    parent_directory = context.state_directory.staging_path
    parent_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent_directory) as directory:
        yield Path(directory) / WORKSPACE_DIRECTORY_NAME


def remove_abandoned_staging_directories(state_directory: StateDirectory) -> None:
    """Remove what processes left behind that were killed while they pinned a target."""
    for path in state_directory.staging_path.glob("*"):
        if time.time() - path.stat().st_mtime > MAX_STAGING_AGE_SECONDS:
            remove_path(path)


def validate_outside_repository(runs_path: Path, repository: Path) -> None:
    if runs_path.is_relative_to(repository):
        raise InvalidRequestError(
            f"runs would be stored in {runs_path}, inside the reviewed {repository};"
            " set RELOOK_HOME, and any --rundir, to a directory outside it",
            code="rundir-in-repository",
        )
