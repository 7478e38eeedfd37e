"""Detect a worker's changes to a working tree, and store them as a git tree."""

import io
import tarfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from relook.adapters import filesystem
from relook.adapters.git import skip_rules
from relook.adapters.git.conversion import filter_edited_paths
from relook.adapters.git.index import add_to_index, create_scratch_index, remove_from_index
from relook.adapters.git.objects import TreeEntry
from relook.adapters.git.paths import encode_path, encode_paths, format_path, is_within
from relook.adapters.git.runner import Git
from relook.adapters.git.temporary_files import (
    TEMPORARY_FILE,
    select_scratch_scripts,
    select_temporary_files,
)
from relook.adapters.git.working_tree import WorkingTree
from relook.engine.values import Value


class Capture(Value):
    """The git tree that was captured, and the reason for each changed path that it omits."""

    tree: str
    excluded_paths: dict[str, str]


def list_modified_paths(
    tree: WorkingTree, commit: str, entries: Collection[TreeEntry]
) -> list[str]:
    """List the files of `commit`, given as `entries`, that differ in `tree` and are not hidden."""
    hidden_paths, preserved_paths = tree.read_path_sets()
    if not filesystem.is_real_directory(tree.directory):
        return [entry.path for entry in entries if not is_within(entry.raw_path, hidden_paths)]
    with _compare_with_commit(tree, commit, preserved_paths) as (_, modified_paths):
        return [format_path(path) for path in modified_paths if not is_within(path, hidden_paths)]


def list_untracked_paths(tree: WorkingTree, *options: str) -> list[bytes]:
    """List the paths that the last reset did not check out. `options` are for `git ls-files`."""
    if not filesystem.is_real_directory(tree.directory):
        return []
    paths = tree.create_git(tree.index_path).read_records("ls-files", "-z", "--others", *options)
    return [path.rstrip(b"/") for path in paths]


def capture_tree(
    tree: WorkingTree,
    commit: str,
    entries: Collection[TreeEntry],
    exclude: Sequence[str],
    adopt: Sequence[str],
    archive_directory: Path,
) -> Capture:
    """Store the files of `tree` as a git tree. See `Workspace.capture_tree`.

    `entries` are the files of `commit`. Edits inside a submodule go to `archive_directory`.
    """
    if not filesystem.is_real_directory(tree.directory):
        # Treat this as an accident, and not as a request to delete every file.
        original_tree = tree.repository_git.read_text("rev-parse", f"{commit}^{{tree}}")
        reason = "the worker deleted its working tree"
        return Capture(tree=original_tree, excluded_paths={".": reason})

    hidden_paths, preserved_paths = tree.read_path_sets()
    preserved_paths -= encode_paths(adopt)
    with _compare_with_commit(tree, commit, preserved_paths) as (git, modified_paths):
        new_paths, excluded_paths = _find_new_files(git, exclude, preserved_paths)
        temporary_paths = select_temporary_files(new_paths, {entry.raw_path for entry in entries})
        temporary_paths |= select_scratch_scripts(git, new_paths)
        excluded_paths |= dict.fromkeys(map(format_path, sorted(temporary_paths)), TEMPORARY_FILE)
        changed_paths = modified_paths + [path for path in new_paths if path not in temporary_paths]
        existing_paths = {
            path for path in changed_paths if filesystem.contains_file(tree.directory, path)
        }
        hidden_changes = {path for path in changed_paths if is_within(path, hidden_paths)}
        remove_from_index(git, set(modified_paths) - existing_paths - hidden_changes)
        add_to_index(git, sorted(existing_paths - hidden_changes))
        tree_id = git.read_text("write-tree")

    for path in sorted(existing_paths & hidden_changes):
        excluded_paths[format_path(path)] = "hidden from workers"
    for entry in entries:
        if entry.kind == "submodule" and (
            archive := _archive_submodule(tree.directory, entry.raw_path, archive_directory)
        ):
            excluded_paths[entry.path] = f"inside a submodule; the edit is saved in {archive}"
    return Capture(tree=tree_id, excluded_paths=excluded_paths)


@contextmanager
def _compare_with_commit(
    tree: WorkingTree, commit: str, preserved_paths: set[bytes]
) -> Iterator[tuple[Git, list[bytes]]]:
    """Yield a git runner with a scratch index at `commit`, and the tracked paths that differ."""
    tree.restore_read_permissions(preserved_paths)
    with create_scratch_index(tree.repository_git.cwd, copy_of=tree.index_path) as index_path:
        git = tree.create_git(index_path).add_config("core.fsync=objects")  # Not the scratch index.
        git("read-tree", "--reset", commit)
        paths = git.read_records("diff", "-z", "--name-only", "--ignore-submodules=all")
        if paths and tree.conversion.is_enabled:
            paths = filter_edited_paths(git, paths, index_path.parent / "checkout")
        yield git, paths


def _find_new_files(
    git: Git, exclude: Sequence[str], preserved_paths: set[bytes]
) -> tuple[list[bytes], dict[str, str]]:
    """Return the untracked files to capture, and a skip reason for each rejected path."""
    patterns = (*skip_rules.CACHE_PATTERNS, *exclude)
    options = (b"--exclude=" + encode_path(pattern) for pattern in patterns)
    untracked_paths = git.read_records("ls-files", "-z", "--others", "--exclude-standard", *options)
    return skip_rules.filter_untracked_paths(
        git.cwd, (path for path in untracked_paths if not is_within(path, preserved_paths))
    )


def _archive_submodule(root: Path, submodule: bytes, archive_directory: Path) -> Path | None:
    """Save any files in a submodule's directory as a tar file, and return its path.

    A reset leaves that directory empty, so a worker wrote whatever it contains.
    """
    directory = filesystem.join_path(root, submodule)
    if (
        not filesystem.is_real_directory(directory)
        or filesystem.has_symlink_parent(root, submodule)
        or not any(directory.iterdir())
    ):
        return None
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        tar.add(directory, arcname=directory.relative_to(root))
    content = buffer.getvalue()
    archive_path = archive_directory / f"{sha256(content).hexdigest()[:12]}.tar"
    filesystem.write_atomically(archive_path, content)
    return archive_path
