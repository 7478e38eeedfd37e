"""Loads a run's commits for its report.

The run directory stores a copy of them, since `relook gc` deletes the run's private repository.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from relook.adapters.git.workspace import Workspace
from relook.engine.run import RunView
from relook.workflows.core.context import WORKSPACE_DIRECTORY_NAME
from relook.workflows.reporting.model import Report

PATCHES_FILE_NAME = "patches.json"
MAX_DIFF_LENGTH = 100_000
SUBMITTED_CHANGE_SUBJECT = "The change that the author submitted"


class Patch(NamedTuple):
    """One commit. It is stored as a JSON array, so the order of the fields is fixed."""

    commit: str
    message: str
    diff: str
    is_truncated: bool


def load_patches(report: Report, status: Mapping[str, Any], run: RunView[Any]) -> list[Patch]:
    """Return the commits up to `report.head`, or the change in `report.submitted_range`."""
    if not (report.head or report.submitted_range):
        return []
    run_directory = Path(status["rundir"])
    workspace = Workspace(run_directory / WORKSPACE_DIRECTORY_NAME)
    if not workspace.git_dir.exists():
        return _read_stored_patches(run_directory / PATCHES_FILE_NAME)
    if report.submitted_range:
        return [_load_patch(workspace, *report.submitted_range, SUBMITTED_CHANGE_SUBJECT)]
    assert report.head
    return [
        _load_patch(workspace, f"{commit}^", commit, message)
        for commit, message in workspace.list_commits(run.plan.target.head, report.head)
    ]


def serialize_patches(patches: Sequence[Patch]) -> str:
    """Return the content of `PATCHES_FILE_NAME`."""
    return json.dumps(patches)


def _load_patch(workspace: Workspace, base: str, commit: str, message: str) -> Patch:
    diff = workspace.format_patch(base, commit).decode(errors="replace")
    return Patch(commit, message, diff[:MAX_DIFF_LENGTH], len(diff) > MAX_DIFF_LENGTH)


def _read_stored_patches(path: Path) -> list[Patch]:
    return [Patch(*fields) for fields in json.loads(path.read_bytes())] if path.exists() else []
