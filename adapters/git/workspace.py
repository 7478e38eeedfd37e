"""A run's private repository, and the working trees of its workers.

git/              a bare repository that is never garbage-collected, so its commits need no refs
git.lock          has a shared lock from every running git process
trees/<name>/     a working tree
indexes/<name>/   the index and other state of that working tree
left-out/         archives of edits that cannot be committed
"""

import os
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path

from relook.adapters import filesystem
from relook.adapters.git import capture, diff, merge, objects, storage
from relook.adapters.git.capture import Capture
from relook.adapters.git.diff import Change
from relook.adapters.git.index import SCRATCH_DIRECTORY_PREFIX
from relook.adapters.git.objects import TreeEntry
from relook.adapters.git.paths import encode_path, encode_paths, format_path, is_within
from relook.adapters.git.result_cache import ResultCache
from relook.adapters.git.runner import Git
from relook.adapters.git.working_tree import WorkingTree

__all__ = ["Capture", "Change", "TreeEntry", "Workspace"]

_ARCHIVE_DIRECTORY_NAME = "left-out"
_STALE_FILE_PATTERNS = ("indexes/**/index.lock", "git/*.lock", f"git/{SCRATCH_DIRECTORY_PREFIX}*")


class Workspace:
    """A private repository with named working trees. It is thread-safe.

    Parameters take commits and git trees by object id, and working trees by `name`.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory.resolve()
        self.git_dir = self.directory / "git"
        self._lock_path = self.directory / "git.lock"
        self.git = Git.from_private_repository(self.git_dir, self._lock_path)
        # Git objects are immutable, and many jobs query the same commits.
        self._get_entries_by_path = lru_cache(maxsize=4)(self._read_entries_by_path)
        compare_trees = partial(diff.compare_trees, self.git)
        self._compare_trees = lru_cache(maxsize=16)(partial(compare_trees, with_patches=False))
        self._diff_trees = lru_cache(maxsize=4)(partial(compare_trees, with_patches=True))
        self._reset_cache = ResultCache[None]()
        self._modified_paths_cache = ResultCache[list[str]]()

    def create_standalone_copy(self, destination: Path) -> Workspace:
        """Return a copy at `destination` that does not depend on the user's repository."""
        copy = Workspace(destination)
        storage.create_standalone_copy(self.git_dir, copy.git_dir)
        return copy

    def remove_stale_locks(self) -> None:
        """Wait for a killed driver's git processes, then remove their lock and scratch files."""
        with filesystem.acquire_file_lock(self._lock_path):
            for pattern in _STALE_FILE_PATTERNS:
                for stale_path in list(self.directory.glob(pattern)):
                    filesystem.remove_path(stale_path)

    def list_files(self, commit: str) -> list[TreeEntry]:
        """List the files, symlinks and submodules of `commit`."""
        return list(self._get_entries_by_path(commit).values())

    def read_file(self, commit: str, path: str) -> bytes | None:
        """Return the content of `path` in `commit`, or None if it is not a regular file.

        `path` is only used as a dictionary key, so any string is safe.
        """
        (content,) = self.read_files(commit, [path])
        return content

    def read_files(self, commit: str, paths: Iterable[str]) -> Iterator[bytes | None]:
        """Yield the result of `read_file` for each of `paths`, using one git process."""
        entries = (
            self._get_entries_by_path(commit).get(posixpath.normpath(path)) for path in paths
        )
        blobs = [entry.blob if entry and entry.kind == "file" else None for entry in entries]
        contents = self.read_blobs(filter(None, blobs))
        yield from (next(contents) if blob else None for blob in blobs)
        yield from contents  # This yields nothing, but exhausting it lets git exit.

    def read_blobs(self, blobs: Iterable[str]) -> Iterator[bytes]:
        """Yield the content of each id in `blobs`, in order."""
        return objects.read_blobs(self.git, blobs)

    def get_tree_id(self, commit: str) -> str:
        return self.git.read_text("rev-parse", "--verify", f"{commit}^{{tree}}")

    def list_changes(self, old: str, new: str) -> list[Change]:
        """List the files that differ between two commits or trees, detecting renames."""
        return [change for change, _ in self._compare_trees(old, new)]

    def get_patches(self, old: str, new: str) -> dict[str, str]:
        """Return the patch from `old` to `new` for each path that has no skip reason."""
        changes = self._diff_trees(old, new)
        return {change.path: patch for change, patch in changes if not change.skip_reason}

    def format_patch(self, old: str, new: str, *, stat: bool = False) -> bytes:
        """Return the diff from `old` to `new` for `git apply`, or with `stat` its diffstat."""
        format_options = ["--stat"] if stat else ["--patch", "--binary"]
        return self.git("diff-tree", "-r", "--find-renames", *format_options, old, new)

    def find_files_with_words(self, commit: str, words: Sequence[str]) -> list[str]:
        """List the text files of `commit` that contain any of `words` as a whole word."""
        return self._search_files(commit, words, "--word-regexp")

    def find_files_with_terms(self, commit: str, terms: Sequence[str]) -> list[str]:
        """List the text files of `commit` that contain any of `terms`, in any case."""
        return self._search_files(commit, terms, "--ignore-case")

    def _search_files(self, commit: str, texts: Sequence[str], match_option: str) -> list[str]:
        patterns = [text for text in texts if text and text.isprintable()]
        if not patterns:
            return []
        options = ("-z", "-I", "--name-only", match_option, "--fixed-strings", "-f", "-")
        output = self.git.try_read_text(
            "grep", *options, commit, "--", stdin="\n".join(patterns).encode()
        )
        records = encode_path(output or "").split(b"\0")[:-1]  # Each is `<commit>:<path>`.
        return [format_path(record.partition(b":")[2]) for record in records]

    def get_tree_path(self, name: str) -> Path:
        """Return the directory of the working tree `name`, which may not exist yet."""
        return self.directory / "trees" / name

    def reset_working_tree(
        self,
        name: str,
        commit: str,
        *,
        with_git: bool = False,
        hidden: Sequence[str] = (),
        keep: Sequence[str] = (),
        leave: Sequence[str] = (),
    ) -> Path:
        """Make the working tree `name` match `commit`, and return its directory.

        Args:
            with_git: Whether to add a disposable `.git`, so that git commands work in the tree.
            hidden: Paths not to check out. A symlink that may escape the tree is always hidden.
            keep: Untracked paths to preserve, and to exclude from `capture_tree`.
            leave: Untracked paths to preserve, which are captured unless git ignores them.
        """
        tree = self._get_working_tree(name)
        with tree.acquire_lock():
            tree.holder_path.unlink(missing_ok=True)
            self._reset_cache.get_or_compute(
                tree,
                key=(commit, with_git, tuple(hidden)),
                compute=lambda: tree.reset_to_commit(
                    commit, self.list_files(commit), with_git, hidden, keep, leave
                ),
                bypass_cache=bool(keep or leave),
            )
        return tree.directory

    def set_tree_holder(self, name: str, holder: str) -> None:
        """Record that the working tree `name` has the work of `holder`, until its next reset."""
        filesystem.write_atomically(self._get_working_tree(name).holder_path, holder.encode())

    def get_tree_holder(self, name: str) -> str | None:
        """Return the holder of the working tree `name`, unless it has been reset or removed."""
        tree = self._get_working_tree(name)
        is_held = tree.holder_path.exists() and tree.directory.exists()
        return tree.holder_path.read_text() if is_held else None

    def list_modified_paths(self, name: str, commit: str) -> list[str]:
        """List the files of `commit` that differ in the working tree `name`."""
        tree = self._get_working_tree(name)
        with tree.acquire_lock():
            hidden_paths, preserved_paths = tree.read_path_sets()
            modified_paths = self._modified_paths_cache.get_or_compute(
                tree,
                key=(commit, hidden_paths),
                compute=lambda: capture.list_modified_paths(tree, commit, self.list_files(commit)),
                bypass_cache=bool(preserved_paths),
            )
        return list(modified_paths)

    def list_untracked_paths(self, name: str) -> list[str]:
        """List the outermost files and directories that were added to the working tree `name`."""
        tree = self._get_working_tree(name)
        with tree.acquire_lock():
            return [os.fsdecode(path) for path in capture.list_untracked_paths(tree, "--directory")]

    def list_ignored_paths(self, name: str, outside: Sequence[str]) -> list[str]:
        """List the ignored files of the working tree `name`, except those within `outside`.

        Files are listed individually, since their directory may later get one that is not ignored.
        """
        tree = self._get_working_tree(name)
        with tree.acquire_lock():
            paths = capture.list_untracked_paths(tree, "--ignored", "--exclude-standard")
        excluded_paths = encode_paths(outside)
        return [os.fsdecode(path) for path in paths if not is_within(path, excluded_paths)]

    def capture_tree(
        self, name: str, commit: str, *, exclude: Sequence[str] = (), adopt: Sequence[str] = ()
    ) -> Capture:
        """Store the current files of the working tree `name`, based on `commit`, as a git tree.

        Args:
            exclude: Gitignore patterns for new files to omit.
            adopt: Paths from the `keep` list of the last reset to capture as new files.
        """
        tree = self._get_working_tree(name)
        archive_directory = self.directory / _ARCHIVE_DIRECTORY_NAME
        with tree.acquire_lock():
            entries = self.list_files(commit)
            return capture.capture_tree(tree, commit, entries, exclude, adopt, archive_directory)

    def restore_paths(
        self, tree: str, source: str, is_selected: Callable[[str], bool]
    ) -> tuple[str, list[str]]:
        """Make the selected paths of `tree` match `source`.

        Returns the id of the new tree, and the paths that changed.
        """
        return merge.restore_paths(self.git, tree, source, is_selected)

    def merge_trees(self, base: str, ours: str, theirs: str) -> tuple[str, list[str]]:
        """Apply the changes from `base` to `theirs` on top of `ours`.

        Returns the id of the new tree, and the paths that conflict.
        """
        result = merge.merge_trees(self.git, base, ours, theirs)
        return result.tree, list(map(format_path, result.conflicting_paths))

    def create_commit(self, tree: str, parent: str | None, message: str, timestamp: float) -> str:
        """Commit `tree` at the Unix time `timestamp`, and return the commit id.

        The id depends only on the arguments, so the call is safe to repeat after a crash.
        """
        return objects.create_commit(self.git, tree, parent, message, timestamp)

    def list_commits(self, base: str, head: str) -> list[tuple[str, str]]:
        """List the id and message of each commit in `base..head`, oldest first."""
        options = ("-z", "--reverse", "--topo-order", "--format=%H%n%B")
        records = self.git.read_records("log", *options, f"{base}..{head}", "--")
        entries = (record.decode(errors="replace").partition("\n") for record in records)
        return [(commit, message.strip()) for commit, _, message in entries]

    def _read_entries_by_path(self, commit: str) -> dict[str, TreeEntry]:
        return {entry.path: entry for entry in objects.list_files(self.git, commit)}

    def _get_working_tree(self, name: str) -> WorkingTree:
        return WorkingTree(self.get_tree_path(name), self.directory / "indexes" / name, self.git)
