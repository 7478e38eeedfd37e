"""Frees the disk space that finished runs do not need."""

from collections.abc import Sequence
from pathlib import Path

from relook.adapters.cluster.placement import CLUSTER_DIRECTORY_NAME
from relook.adapters.environments.tree_storage import remove_storage
from relook.adapters.executors.conversations import list_records
from relook.adapters.filesystem import remove_path
from relook.adapters.git.history_cache import remove_expired_entries
from relook.application.client_context import ClientContext
from relook.application.retrying import can_reopen_run
from relook.application.run_status import TERMINAL_STATUSES
from relook.application.stored_run import open_run, read_report
from relook.engine.errors import InfrastructureError, InvalidRequestError
from relook.engine.run_directory import RunDirectory
from relook.engine.status import read_status
from relook.workflows.core.context import WORKSPACE_DIRECTORY_NAME
lazy from relook.application.cluster.runs import remove_remote_objects


def remove_workspaces(
    context: ClientContext, run_directories: Sequence[RunDirectory], *, dry_run: bool
) -> dict[Path, list[Path]]:
    """Return the removed paths by run directory. A run that fails causes a warning."""
    paths_by_run = {}
    for run_directory in run_directories:
        try:
            if paths := _remove_workspace(run_directory, dry_run=dry_run):
                paths_by_run[run_directory.path] = paths
        except (InvalidRequestError, InfrastructureError) as error:
            context.send_warning(error)
    if not dry_run:
        remove_expired_entries()
    return paths_by_run


def _remove_workspace(run_directory: RunDirectory, *, dry_run: bool) -> list[Path]:
    is_over = read_status(run_directory)["status"] in TERMINAL_STATUSES
    if not is_over:
        return []
    other_paths = _remove_transcripts(run_directory, dry_run=dry_run)
    other_paths += _remove_cluster_objects(run_directory, dry_run=dry_run)
    if not (run_directory.path / WORKSPACE_DIRECTORY_NAME).exists():
        return other_paths
    with run_directory.acquire_lock():
        paths = [path for path in _list_removable_paths(run_directory) if path.exists()]
        if not dry_run:
            remove_storage(run_directory.path)
            for path in paths:
                remove_path(path)
    return [*paths, *other_paths]


def _remove_cluster_objects(run_directory: RunDirectory, *, dry_run: bool) -> list[Path]:
    """Remove the run's objects from a cluster's store. The returned directory describes them."""
    path = run_directory.path / CLUSTER_DIRECTORY_NAME
    if not path.exists():
        return []
    if not dry_run:
        with run_directory.acquire_lock():
            remove_remote_objects(run_directory.path)
    return [path]


def _remove_transcripts(run_directory: RunDirectory, *, dry_run: bool) -> list[Path]:
    """Remove the transcripts that the run's workers left, mostly in the agents' own directories."""
    removed_paths = []
    for record in list_records(run_directory.path):
        paths = record.list_transcript_paths()
        if paths and not dry_run:
            record.remove_transcript()
        removed_paths += [path for path in paths if dry_run or not path.exists()]
    return removed_paths


def _list_removable_paths(run_directory: RunDirectory) -> list[Path]:
    report, status = read_report(run_directory)
    environments_path = run_directory.path / "environments"
    workspace_path = run_directory.path / WORKSPACE_DIRECTORY_NAME
    has_unapplied_commits = report.head and status.get("applied") != report.head
    with open_run(run_directory) as (_, run):
        can_retry = can_reopen_run(run_directory.path, run)
    if can_retry or has_unapplied_commits or (workspace_path / "left-out").exists():
        # The workspace has the only copy of these changes, and of the commits that a retry needs.
        return [environments_path, workspace_path / "trees", workspace_path / "indexes"]
    return [environments_path, workspace_path]
