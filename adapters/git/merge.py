"""Merge git trees in the object database, without a checkout."""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from relook.adapters import filesystem
from relook.adapters.git import objects
from relook.adapters.git.diff import list_diff_entries
from relook.adapters.git.index import create_scratch_index, set_index_entries
from relook.adapters.git.objects import FileVersion
from relook.adapters.git.paths import format_path
from relook.adapters.git.runner import Git, GitError
lazy from relook.adapters.secrets.files import count_markers, restore_secrets

_MAX_CONFLICT_EXIT_CODE = 127  # `git merge-file` exits with its conflict count, capped at this.


class MergeResult(NamedTuple):
    tree: str  # Has our version of each conflicting path.
    changed_paths: list[bytes]  # The paths where `tree` differs from ours.
    conflicting_paths: list[bytes]


def merge_trees(git: Git, base: str, ours: str, theirs: str) -> MergeResult:
    """Apply the changes from `base` to `theirs` on top of `ours`, by a three-way merge.

    Where `base` has a marker for a secret of `ours`, the result has the secret. A file that would
    gain a marker is a conflict, since a marker must never replace the user's own text.
    """
    our_versions = {entry.path: entry.new for entry in list_diff_entries(git, base, ours)}
    our_files = {path for path, version in our_versions.items() if version.exists}
    our_directories = filesystem.collect_parents(our_files)
    updates, conflicting_paths = {}, []
    their_entries = list_diff_entries(git, base, theirs)
    base_versions = {entry.path: entry.old for entry in their_entries}
    for entry in their_entries:
        path = entry.path
        our_version = our_versions.get(path, entry.old)
        merged_version = _merge_versions(git, entry.old, our_version, entry.new)
        is_below_our_file = not our_files.isdisjoint(filesystem.iter_parents(path))
        has_directory_conflict = path in our_directories or is_below_our_file
        if merged_version is None or (merged_version.exists and has_directory_conflict):
            conflicting_paths.append(path)
        elif merged_version != our_version:
            updates[path] = merged_version
    replacements = {
        path: (our_versions.get(path, base_versions[path]), version)
        for path, version in updates.items()
    }
    for path in _select_paths_gaining_markers(git, replacements):
        conflicting_paths.append(path)
        del updates[path]
    return MergeResult(update_tree(git, ours, updates), list(updates), conflicting_paths)


def restore_paths(
    git: Git, tree: str, source: str, is_selected: Callable[[str], bool]
) -> tuple[str, list[str]]:
    """Make each selected path of `tree` match `source`, which may mean deleting it.

    Returns the id of the new tree, and the paths that changed.
    """
    entries = list_diff_entries(git, tree, source)
    updates = {entry.path: entry.new for entry in entries if is_selected(format_path(entry.path))}
    return update_tree(git, tree, updates), [format_path(path) for path in updates]


def _select_paths_gaining_markers(
    git: Git, replacements: Mapping[bytes, tuple[FileVersion, FileVersion]]
) -> list[bytes]:
    """Return each path whose new version, the second of its pair, has more markers than the old."""
    blobs = {
        version.blob: None
        for versions in replacements.values()
        for version in versions
        if version.exists and version.kind == "file"
    }
    counts = dict(zip(blobs, map(count_markers, objects.read_blobs(git, blobs)), strict=True))
    return [
        path
        for path, (old, new) in replacements.items()
        if counts.get(new.blob, 0) > counts.get(old.blob, 0)
    ]


def update_tree(git: Git, tree: str, updates: Mapping[bytes, FileVersion]) -> str:
    """Write a copy of `tree` with `updates`, and return its id."""
    with create_scratch_index(git.cwd) as index_path:
        git = git.add_config(GIT_INDEX_FILE=index_path)
        git("read-tree", tree)
        set_index_entries(git, updates)
        return git.read_text("write-tree")


def _merge_versions(
    git: Git, base: FileVersion, ours: FileVersion, theirs: FileVersion
) -> FileVersion | None:
    """Return the merged mode and content of one path, or None on a conflict."""
    if ours in (base, theirs):
        return theirs
    if not all(version.exists and version.kind == "file" for version in (base, ours, theirs)):
        return None
    mode = theirs.mode if ours.mode == base.mode else ours.mode
    if ours.blob in (base.blob, theirs.blob):
        return FileVersion(mode, theirs.blob)
    if theirs.blob == base.blob:
        return FileVersion(mode, ours.blob)
    merged_blob = _merge_blobs(git, base.blob, ours.blob, theirs.blob)
    return FileVersion(mode, merged_blob) if merged_blob else None


def _merge_blobs(git: Git, base: str, ours: str, theirs: str) -> str | None:
    """Merge three blobs by line and return the new blob's id, or None if binary or conflicting."""
    our_content, base_content, their_content = objects.read_blobs(git, (ours, base, theirs))
    base_content, their_content = restore_secrets(our_content, base_content, their_content)
    if (content := _merge_contents(git, base_content, our_content, their_content)) is None:
        return None
    return git.read_text("hash-object", "-w", "--stdin", stdin=content)


def _merge_contents(git: Git, base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    if ours in (base, theirs):
        return theirs
    contents = {"ours": ours, "base": base, "theirs": theirs}  # In the order of `git merge-file`.
    if any(map(objects.is_binary, contents.values())):
        return None
    with tempfile.TemporaryDirectory() as directory:
        for name, content in contents.items():
            Path(directory, name).write_bytes(content)
        try:
            return git("merge-file", "--stdout", *(f"{directory}/{name}" for name in contents))
        except GitError as error:
            if not 0 < error.exit_code <= _MAX_CONFLICT_EXIT_CODE:
                raise
            return None
