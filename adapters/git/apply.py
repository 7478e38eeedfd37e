"""Apply a run's commits to the user's checkout: all of them, or none."""

import fcntl
import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from relook.adapters.git import snapshot, storage
from relook.adapters.git.commit_convention import (
    detect_convention,
    has_user_signoff,
    read_commit_message_hook,
)
from relook.adapters.git.diff import list_diff_entries
from relook.adapters.git.index import add_to_index, remove_from_index
from relook.adapters.git.merge import merge_trees
from relook.adapters.git.paths import format_path
from relook.adapters.git.repository import Repository
from relook.adapters.git.rollback import roll_back_on_error
from relook.adapters.git.runner import Git, find_repository_root
from relook.adapters.git.target import Target
from relook.adapters.git.user_commits import (
    UserCommitter,
    describe_rollback,
    format_paths,
    validate_no_local_edits,
)
from relook.adapters.git.user_files import FileWrite, UserFileWriter
from relook.adapters.git.workspace import Workspace
from relook.engine.errors import InvalidRequestError

COMMIT_TIMEOUT_SECONDS = 300.0  # For each commit, including the user's hooks and signing program.
_ALREADY_APPLIED_MESSAGE = "Your checkout already contains these changes."


class _Commit(NamedTuple):
    id: str
    message: str

    @property
    def parent(self) -> str:
        return f"{self.id}^"


def apply_commits(
    workspace: Workspace, target: Target, head: str, timeout_seconds: float = COMMIT_TIMEOUT_SECONDS
) -> str:
    """Apply the commits in `target.head..head`, and return a summary for the user.

    For a `commits` target, each becomes a commit by the user, which may take `timeout_seconds`. For
    any other target, only files are edited. Commits that were applied earlier are skipped.

    Raises `InvalidRequestError`, after a rollback, if they cannot all be applied. An edit that is
    made meanwhile is preserved. After a crash, a second call applies the remaining commits.
    """
    root = Path(target.root)
    if workspace.get_tree_id(head) == target.head_tree:
        return "The run changed nothing, so there is nothing to apply."
    repository_root = find_repository_root(root)
    if not root.is_dir() or (target.kind == "commits" and repository_root != root):
        raise InvalidRequestError(
            f"There is no checkout at {root}. Restore it to that path, then apply again.",
            code="checkout-not-found",
        )
    with _lock_checkout(root), tempfile.TemporaryDirectory(prefix="relook-apply-") as directory:
        merge_workspace = Workspace(Path(directory))  # Reads the run's objects and the user's.
        user_git = Git.from_checkout(root) if repository_root else None
        storage.create_repository(
            merge_workspace.git_dir, user_git, [workspace.git_dir / "objects"]
        )
        commits = [_Commit(*fields) for fields in workspace.list_commits(target.head, head)]
        if target.kind == "commits":
            return _apply_as_commits(merge_workspace, target, commits, timeout_seconds)
        return _apply_as_file_edits(merge_workspace, target, commits, repository_root)


def _apply_as_file_edits(
    workspace: Workspace, target: Target, commits: list[_Commit], repository_root: Path | None
) -> str:
    """Merge `commits` into the user's files, without changing their index or refs.

    It needs no journal: after a crash, a file that was already written merges without a change.
    """
    root, git = Path(target.root), workspace.git
    prefix = snapshot.get_path_prefix(root, repository_root)
    changed_paths = _collect_changed_paths(git, target.head, commits)
    open_snapshot = (
        snapshot.open_checkout_snapshot if repository_root else snapshot.open_directory_snapshot
    )
    with open_snapshot(workspace, root) as files:
        writer = UserFileWriter(files.git, prefix)
        writer.remove_temporary_files(changed_paths)
        old_files = writer.read_files(changed_paths)  # First, so that any later edit is detected.
        # `ours` is the reviewed tree, with the user's current version of each changed path.
        files.git("read-tree", "--empty")
        files.git("read-tree", b"--prefix=" + prefix, target.head)
        existing_paths = {path for path, file in old_files.items() if file}
        remove_from_index(files.git, changed_paths - existing_paths)
        add_to_index(files.git, existing_paths)
        ours = files.write_tree(prefix)

        if not (pending_commits := _list_pending_commits(git, target.head, ours, commits)):
            return _ALREADY_APPLIED_MESSAGE
        merged_tree = _merge_or_raise(git, pending_commits[0].parent, ours, commits[-1].id)
        entries = list_diff_entries(git, ours, merged_tree)
        undo_log: list[FileWrite] = []
        with roll_back_on_error(lambda: describe_rollback(writer.revert_writes(undo_log))):
            writer.apply_writes(writer.plan_writes(entries, old_files), undo_log)
    file_count = _format_count(len(entries), "file")
    return f"Changed {file_count} in your working copy. Nothing was staged."


def _apply_as_commits(
    workspace: Workspace, target: Target, commits: list[_Commit], timeout_seconds: float
) -> str:
    """Recreate each of `commits` on the user's HEAD, with their identity, hooks and signing."""
    repository, git = Repository(Path(target.root)), workspace.git
    writer = UserFileWriter(
        repository.git.add_config(GIT_OBJECT_DIRECTORY=workspace.git_dir / "objects")
    )
    committer = UserCommitter(repository, writer, timeout_seconds)
    committer.prepare_checkout()
    original_head = repository.resolve_commit("HEAD")
    branch = repository.get_branch() or "the detached HEAD"
    applied_ids = committer.find_applied_commits()
    pending_commits = _list_pending_commits(git, target.head, original_head, commits, applied_ids)
    if not pending_commits:
        return _ALREADY_APPLIED_MESSAGE
    is_first_apply = len(pending_commits) == len(commits)
    if is_first_apply and not _contains_reviewed_change(git, target, original_head):
        raise InvalidRequestError(
            f"The reviewed change ({target.label}) is not on {branch}. "
            "Switch to the branch that contains it, then apply again.",
            code="change-not-on-branch",
        )
    dry_run_tree = original_head  # Detect any conflict before the first write.
    for commit in pending_commits:
        dry_run_tree = _merge_or_raise(git, commit.parent, dry_run_tree, commit.id)
    changed_paths = _collect_changed_paths(git, pending_commits[0].parent, pending_commits)
    validate_no_local_edits(repository, changed_paths)
    paths = sorted(map(format_path, changed_paths))
    hook_text = read_commit_message_hook(repository.root)
    convention = detect_convention(git, target.base, target.head, paths, hook_text)
    signoff = has_user_signoff(git, target.base, target.head, repository.root)

    commit_count = 0
    with roll_back_on_error(committer.roll_back):
        for commit in pending_commits:
            ours = repository.resolve_commit("HEAD")  # A hook may have reformatted the last commit.
            merged_tree = _merge_or_raise(git, commit.parent, ours, commit.id)
            if entries := list_diff_entries(git, ours, merged_tree):
                message = convention.format_message(commit.message)
                committer.create_commit(commit.id, ours, entries, message, signoff=signoff)
                commit_count += 1
    return f"Made {_format_count(commit_count, 'commit')} on {branch}."


@contextmanager
def _lock_checkout(root: Path) -> Iterator[None]:
    """Exclude any other `apply` from the directory `root`, without creating a file in it."""
    descriptor = os.open(root, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InvalidRequestError(
                f"Another `relook apply` is changing {root}. Apply again when it has exited.",
                code="apply-in-progress",
            ) from None
        except OSError:
            pass  # NFS cannot lock a directory.
        yield
    finally:
        os.close(descriptor)


def _list_pending_commits(
    git: Git, base: str, ours: str, commits: list[_Commit], applied_ids: Collection[str] = ()
) -> list[_Commit]:
    """List the `commits` after the last one whose changes since `base` are already in `ours`.

    A commit in `applied_ids` may conflict with `ours`, since a hook may have reformatted it.
    """
    for applied_count in range(len(commits), 0, -1):
        commit = commits[applied_count - 1]
        result = merge_trees(git, base, ours, commit.id)
        if not result.changed_paths and (not result.conflicting_paths or commit.id in applied_ids):
            return commits[applied_count:]
    return commits


def _contains_reviewed_change(git: Git, target: Target, ours: str) -> bool:
    """Return whether `ours` has any file of the reviewed change, even if rebased or squashed."""
    if git.try_read_text("merge-base", "--is-ancestor", target.head, ours) is not None:
        return True
    reviewed_entries = list_diff_entries(git, target.base, target.head)
    result = merge_trees(git, target.base, ours, target.head)
    missing_count = len(result.changed_paths) + len(result.conflicting_paths)
    return not reviewed_entries or missing_count < len(reviewed_entries)


def _merge_or_raise(git: Git, base: str, ours: str, theirs: str) -> str:
    """Return the id of the merged tree. Raises `InvalidRequestError` on a conflict."""
    result = merge_trees(git, base, ours, theirs)
    if result.conflicting_paths:
        raise InvalidRequestError(
            f"The run's changes conflict with yours in {format_paths(result.conflicting_paths)}. "
            "Merge them manually, or start a new review of your current files.",
            code="merge-conflict",
        )
    return result.tree


def _collect_changed_paths(git: Git, base: str, commits: list[_Commit]) -> set[bytes]:
    """Return the paths that differ between `base` and any of `commits`."""
    return {entry.path for commit in commits for entry in list_diff_entries(git, base, commit.id)}


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
