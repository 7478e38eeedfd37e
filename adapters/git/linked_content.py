"""Checks out what a commit only refers to: its submodules, and the content of its Git LFS files.

Both come from the user's repository, which is only read, so no network is needed. In a workspace:

submodules/<id>/git/              the private repository of the submodule at one path
submodules/<id>/indexes/<name>/   the state of its checkout in the working tree <name>
"""

import hashlib
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from relook.adapters import filesystem
from relook.adapters.git import capture, objects, storage
from relook.adapters.git.conversion import list_attribute_files
from relook.adapters.git.lfs import FILTER_ATTRIBUTE, LfsStore
from relook.adapters.git.objects import TreeEntry
from relook.adapters.git.paths import encode_paths, is_within
from relook.adapters.git.runner import Git, find_repository_root
from relook.adapters.git.skip_rules import CACHE_PATTERNS
from relook.adapters.git.worker_objects import get_worker_object_directory
from relook.adapters.git.working_tree import WorkingTree
from relook.adapters.git.workspace import Workspace
from relook.engine.errors import InfrastructureError

_SUBMODULES_DIRECTORY_NAME = "submodules"
_CHECKED_OUT_FILE_NAME = "commit"  # In a state directory: the commit of the last complete reset.


@dataclass(frozen=True)
class _Checkout:
    """One commit of the project or of a submodule, and its location in the working tree."""

    git: Git  # Its private repository.
    commit: str
    entries: Collection[TreeEntry]
    prefix: bytes  # Empty, or the submodule's path with a trailing slash.
    user_git: Git | None  # The user's repository, if it exists.

    def list_submodules(self) -> list[TreeEntry]:
        return [entry for entry in self.entries if entry.kind == "submodule"]


class LinkedContent:
    """The submodules and LFS content for the working trees of `workspace`, from `source_root`."""

    def __init__(self, workspace: Workspace, source_root: Path) -> None:
        self._workspace = workspace
        self._source_root = source_root
        self._directory = workspace.directory / _SUBMODULES_DIRECTORY_NAME

    def list_read_paths(self) -> list[Path]:
        """List the directories that git commands in a working tree read."""
        git_dirs = [self._workspace.git_dir, *self._directory.glob("*/git")]
        return [
            *map(get_worker_object_directory, git_dirs),
            LfsStore(self._workspace.git).directory,
        ]

    def reset_working_tree(
        self,
        name: str,
        commit: str,
        *,
        hidden: Sequence[str],
        keep: Sequence[str],
        leave: Sequence[str] = (),
        is_required: bool = False,
    ) -> Path:
        """Do `Workspace.reset_working_tree` with `with_git`, and check out the linked content.

        A submodule that the user has not initialised stays empty. With `is_required`, raises
        `InfrastructureError` if the user's repository lacks any other content.
        """
        entries = self._workspace.list_files(commit)
        project = _Checkout(self._workspace.git, commit, entries, b"", self._user_git)
        submodules = self._import_content(project, encode_paths(hidden), is_required)
        paths = [os.fsdecode(submodule.prefix) for submodule in submodules]
        directory = self._workspace.reset_working_tree(
            name, commit, with_git=True, hidden=hidden, keep=keep, leave=[*leave, *paths]
        )
        self._reset_submodules(name, project, submodules, hidden, is_required)
        return directory

    def remove_unmodified_submodules(self, name: str, commit: str) -> None:
        """Empty each unedited submodule in the tree `name`, so that a capture finds only edits."""
        for entry in self._workspace.list_files(commit):
            if entry.kind == "submodule" and self._is_unmodified(name, entry, prefix=b""):
                tree = self._get_working_tree(name, entry.raw_path + b"/")
                # After a crash, a partly removed directory would appear to be edited.
                removed_path = tree.state_directory / "removed"
                filesystem.remove_path(removed_path)
                tree.directory.rename(removed_path)
                tree.directory.mkdir()
                filesystem.remove_path(removed_path)

    @cached_property
    def _user_git(self) -> Git | None:
        has_repository = self._source_root.is_dir() and find_repository_root(self._source_root)
        return Git.from_checkout(self._source_root) if has_repository else None

    def _import_content(
        self, checkout: _Checkout, hidden_paths: set[bytes], is_required: bool
    ) -> list[_Checkout]:
        """Import the objects that `checkout` refers to, and return its available submodules."""
        if _has_lfs_files(checkout):
            store = LfsStore(checkout.git)
            paths = store.import_objects(checkout.commit, checkout.entries, checkout.user_git)
            if paths and is_required:
                directory = filesystem.join_path(self._source_root, checkout.prefix)
                raise InfrastructureError(
                    f"The checks need the Git LFS content of {paths[0]}, which {directory} lacks."
                    " Run `git lfs fetch --all` there, then resume.",
                    code="lfs-content-missing",
                )
        submodules = (
            self._import_submodule(checkout, entry, is_required)
            for entry in checkout.list_submodules()
            if not is_within(checkout.prefix + entry.raw_path, hidden_paths)
        )
        return [submodule for submodule in submodules if submodule]

    def _import_submodule(
        self, parent: _Checkout, entry: TreeEntry, is_required: bool
    ) -> _Checkout | None:
        prefix, commit = parent.prefix + entry.raw_path + b"/", entry.blob
        git, user_git = self._get_repository(prefix), _find_user_submodule(parent, entry)
        imported_marker = git.cwd.parent / "imported" / commit
        with filesystem.acquire_file_lock(git.cwd.parent / "mutex"):
            if not imported_marker.exists():
                if not user_git:
                    return None
                if user_git.try_read_text("cat-file", "-e", commit) is None:
                    if not is_required:
                        return None
                    raise InfrastructureError(
                        f"The checks need commit {commit} of the submodule {os.fsdecode(prefix)}."
                        f" Run `git fetch` in {user_git.cwd}, then resume.",
                        code="submodule-commit-missing",
                    )
                staging_directory = git.cwd.with_name("staging")
                storage.create_repository(staging_directory, user_git)
                storage.create_standalone_copy(staging_directory, git.cwd)
                filesystem.remove_path(staging_directory)
                filesystem.write_atomically(imported_marker, b"")
        return _Checkout(git, commit, objects.list_files(git, commit), prefix, user_git)

    def _reset_submodules(
        self,
        name: str,
        parent: _Checkout,
        submodules: Sequence[_Checkout],
        hidden: Sequence[str],
        is_required: bool,
    ) -> None:
        parent_directory = filesystem.join_path(self._workspace.get_tree_path(name), parent.prefix)
        for submodule in submodules:
            prefix = os.fsdecode(submodule.prefix)
            children = self._import_content(submodule, encode_paths(hidden), is_required)
            child_paths = [os.fsdecode(child.prefix).removeprefix(prefix) for child in children]
            hidden_paths = [path.removeprefix(prefix) for path in hidden if path.startswith(prefix)]
            tree = self._get_working_tree(name, submodule.prefix)
            with tree.acquire_lock():
                tree.index_path.with_suffix(".lock").unlink(missing_ok=True)  # From a killed git.
                tree.reset_to_commit(
                    submodule.commit, submodule.entries, True, hidden_paths, (), child_paths
                )
                marker = tree.state_directory / _CHECKED_OUT_FILE_NAME
                filesystem.write_atomically(marker, submodule.commit.encode())
            # Otherwise `git submodule status` reports it as not initialised.
            pathspec = b":(literal)" + submodule.prefix.removeprefix(parent.prefix).rstrip(b"/")
            config_file = bytes(parent_directory / ".git/config")
            parent.git("config", "--file", config_file, "--add", "submodule.active", pathspec)
            self._reset_submodules(name, submodule, children, hidden, is_required)

    def _is_unmodified(self, name: str, entry: TreeEntry, prefix: bytes) -> bool:
        """Return whether the submodule `entry` is checked out, and has only ignored new files."""
        path = prefix + entry.raw_path
        tree = self._get_working_tree(name, path + b"/")
        marker = tree.state_directory / _CHECKED_OUT_FILE_NAME
        if (
            not marker.exists()
            or marker.read_text() != entry.blob
            or filesystem.has_symlink_parent(self._workspace.get_tree_path(name), path)
            or not filesystem.is_real_directory(tree.directory)
            or not any(tree.directory.iterdir())
        ):
            return False
        entries = objects.list_files(tree.repository_git, entry.blob)
        options = ("--exclude-standard", *(f"--exclude={item}" for item in CACHE_PATTERNS))
        with tree.acquire_lock():
            if capture.list_modified_paths(tree, entry.blob, entries):
                return False
            if capture.list_untracked_paths(tree, *options):
                return False
        return all(
            self._is_unmodified(name, child, path + b"/")
            for child in entries
            if child.kind == "submodule"
            and any(filesystem.join_path(tree.directory, child.raw_path).glob("*"))
        )

    def _get_repository(self, prefix: bytes) -> Git:
        git_dir = self._directory / hashlib.sha256(prefix).hexdigest()[:20] / "git"
        return Git.from_private_repository(git_dir, self._workspace.directory / "git.lock")

    def _get_working_tree(self, name: str, prefix: bytes) -> WorkingTree:
        git = self._get_repository(prefix)
        directory = filesystem.join_path(self._workspace.get_tree_path(name), prefix)
        return WorkingTree(directory, git.cwd.parent / "indexes" / name, git)


def _has_lfs_files(checkout: _Checkout) -> bool:
    blobs = (file.blob for file in list_attribute_files(checkout.entries))
    return FILTER_ATTRIBUTE in b"\n".join(objects.read_blobs(checkout.git, blobs))


def _find_user_submodule(parent: _Checkout, entry: TreeEntry) -> Git | None:
    """Return the user's repository for the submodule `entry`, or None if it is not initialised."""
    if not (user_git := parent.user_git):
        return None
    if filesystem.exists_without_symlink(user_git.cwd, entry.raw_path + b"/.git"):
        return Git.from_checkout(filesystem.join_path(user_git.cwd, entry.raw_path))
    # The user's checkout may be on a branch without it. Git retains the repository under its name.
    modules_file = next((file for file in parent.entries if file.path == ".gitmodules"), None)
    if not modules_file or modules_file.kind != "file":
        return None
    options = ("-z", "--blob", modules_file.blob, "--name-only", "--fixed-value", "--get-regexp")
    keys = parent.git.try_read_text("config", *options, r"^submodule\..*\.path$", entry.raw_path)
    section = (keys or "").partition("\0")[0].removesuffix(".path")
    if not section or not user_git.try_read_text("config", f"{section}.url"):
        return None
    (git_dir,) = storage.locate_git_paths(user_git, f"modules/{section.partition('.')[2]}")
    if not git_dir.is_dir():
        return None
    return Git.from_checkout(git_dir).add_config(GIT_DIR=git_dir).bind_work_tree(git_dir)
