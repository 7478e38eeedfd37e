"""Shows the commits that a run has made, and applies them to the user's checkout."""

from relook.adapters.git.apply import apply_commits
from relook.adapters.git.workspace import Workspace
from relook.application.client_context import ClientContext
from relook.application.finalization import write_run_files
from relook.application.stored_run import build_report, open_run, open_run_for_writing, read_report
from relook.engine.errors import InvalidRequestError
from relook.engine.run_directory import RunDirectory
from relook.engine.status import Code
from relook.workflows.core.context import WORKSPACE_DIRECTORY_NAME
lazy from relook.workflows.reporting.formats import render_run_files


def read_diff(run_directory: RunDirectory, *, stat: bool) -> bytes:
    """Return the run's changes as a patch, or with `stat` as a diffstat. Empty if it has none."""
    report, _ = read_report(run_directory)
    if not report.head:
        return b""
    with open_run(run_directory) as (_, run):
        base_commit = run.plan.target.head
    return _open_workspace(run_directory).format_patch(base_commit, report.head, stat=stat)


def apply_changes(context: ClientContext, run_directory: RunDirectory) -> str:
    """Apply the run's commits to its checkout, and return a description of what was done."""
    with run_directory.acquire_lock():
        report, status = read_report(run_directory)
        if not report.head:
            return f"Run {status['id']} changed nothing, so there is nothing to apply."
        if status["code"] != Code.PASSED:
            result = status["outcome"] or status["status"]
            context.send_note(f"Run {status['id']} has not passed ({result}).")
        workspace = _open_workspace(run_directory)
        workspace.remove_stale_locks()
        with open_run_for_writing(run_directory) as (mode, run):
            description = apply_commits(workspace, run.plan.target, report.head)
            run.store.set_labels({"applied": report.head})
            run.store.commit_transaction()
            # The stored reports still advise applying the changes.
            status["applied"] = report.head
            report = build_report(mode, run, status)
            write_run_files(run_directory, render_run_files(report, status, run))
        return description


def _open_workspace(run_directory: RunDirectory) -> Workspace:
    workspace_path = run_directory.path / WORKSPACE_DIRECTORY_NAME
    if not workspace_path.exists():
        raise InvalidRequestError(
            "this run's changes were applied, and `relook gc` has removed its copy of them",
            code="workspace-removed",
        )
    return Workspace(workspace_path)
