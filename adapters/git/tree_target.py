"""Pin a whole directory as a `tree` target, and compare such a target with a base.

Each `pin_*` function has the same contract as those in `target`.
"""

import os
from collections.abc import Collection
from pathlib import Path

from relook.adapters import filesystem
from relook.adapters.git import snapshot
from relook.adapters.git.diff import list_diff_entries
from relook.adapters.git.merge_base import resolve_merge_base
from relook.adapters.git.paths import format_path
from relook.adapters.git.repository import Repository
from relook.adapters.git.runner import find_repository_root
from relook.adapters.git.target import Target, TargetBuilder, require_repository
from relook.adapters.git.workspace import Workspace
from relook.engine.errors import InvalidRequestError


def pin_tree(staging_directory: Path, root: Path, also: Collection[str] = ()) -> Target:
    """Pin the current files of `root` as both base and head.

    `root` may be a checkout, a subdirectory of one, or outside git. The files and directories in
    `also` are included even if git ignores them.
    """
    root = root.resolve()
    if not root.is_dir():
        raise InvalidRequestError(
            f"{root} is not a directory. Specify the directory that contains the code.",
            code="not-a-directory",
        )
    repository_root = find_repository_root(root)
    repository = Repository(repository_root) if repository_root else None
    builder = TargetBuilder(staging_directory, root, repository)
    tree = None
    if repository_root:
        with snapshot.open_checkout_snapshot(builder.workspace, root) as files:
            files.add_checkout()
            _add_ignored_paths(files, also)
            # A subdirectory that git ignores entirely is treated as if it were outside git.
            if root == repository_root or files.list_indexed_paths():
                prefix = snapshot.get_path_prefix(root, repository_root)
                builder.withhold_secrets(files, builder.user_head, prefix)
                tree = files.write_tree(prefix)
    if tree is None:
        with snapshot.open_directory_snapshot(builder.workspace, root) as files:
            files.add_untracked_paths(snapshot.list_directory_files(root))
            builder.withhold_secrets(files, None)
            tree = files.write_tree()
    builder.skip_reasons = files.skip_reasons

    parent = builder.user_head if root == repository_root else None
    head = builder.create_commit(tree, parent, "Working copy")
    label = f"the working copy of {root.name}"
    return builder.build_target(
        "tree", label, base=head, head=head, config_commit=builder.user_head
    )


def pin_committed_tree(staging_directory: Path, root: Path, ref: str) -> Target:
    """Pin the files that `root`, a checkout or a subdirectory of one, has in the commit `ref`."""
    root = root.resolve()
    repository = require_repository(root)
    commit = repository.resolve_commit(ref)
    builder = TargetBuilder(staging_directory, root, repository)
    if not (tree := _find_subtree(builder.workspace, commit, root, repository)):
        raise InvalidRequestError(
            f"{ref} does not contain the directory {root}.", code="not-a-directory"
        )
    head = builder.create_commit(tree, commit if root == repository.root else None, "Subdirectory")
    return builder.build_target(
        "tree", f"{ref} of {root.name}", base=head, head=head, config_commit=builder.user_head
    )


def list_changed_paths(
    workspace: Workspace, target: Target, base: str, ref: str = "HEAD"
) -> tuple[str, ...]:
    """List the files of a `tree` target that differ from the merge base of `ref` and `base`."""
    if not (old_tree := find_base_tree(workspace, target, base, ref)):
        return tuple(entry.path for entry in workspace.list_files(target.head))
    entries = list_diff_entries(workspace.git, old_tree, target.head)
    return tuple(format_path(entry.path) for entry in entries if entry.new.exists)


def find_base_tree(
    workspace: Workspace, target: Target, base: str, ref: str = "HEAD"
) -> str | None:
    """Return the tree of a `tree` target's root in the merge base of `ref` and `base`, if any."""
    root = Path(target.root)
    if not (repository_root := find_repository_root(root)):
        raise InvalidRequestError(
            f"{root} is not in a git repository, so it cannot be compared with {base}.",
            code="not-a-repository",
        )
    repository = Repository(repository_root)
    head = repository.resolve_commit(ref)
    merge_base, _ = resolve_merge_base(repository, head, base, dirty=True)
    return _find_subtree(workspace, merge_base, root, repository)


def _find_subtree(
    workspace: Workspace, commit: str, root: Path, repository: Repository
) -> str | None:
    """Return the id of the tree that `commit` has at the directory `root`, if any."""
    revision = commit.encode() + b":" + snapshot.get_path_prefix(root, repository.root)
    return workspace.git.try_read_text("rev-parse", "--quiet", "--verify", revision)


def _add_ignored_paths(files: snapshot.Snapshot, paths: Collection[str]) -> None:
    """Add the files at or below `paths` to the snapshot, regardless of gitignore rules."""
    root = files.git.cwd
    start_paths = [
        path.rstrip(b"/")
        for path in map(os.fsencode, paths)
        if filesystem.exists_without_symlink(root, path)
    ]
    if start_paths:
        all_paths = set(snapshot.list_directory_files(root, start_paths))
        files.add_untracked_paths(sorted(all_paths.difference(files.list_indexed_paths())))
