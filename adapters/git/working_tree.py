"""A directory in which workers run, and its reset to the exact content of one commit."""

import json
import os
import stat
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path

from relook.adapters import filesystem
from relook.adapters.git import case_folding, objects, storage
from relook.adapters.git.conversion import Conversion, list_attribute_files
from relook.adapters.git.index import create_scratch_index
from relook.adapters.git.objects import TreeEntry
from relook.adapters.git.paths import encode_paths, is_within
from relook.adapters.git.runner import Git, join_records
from relook.adapters.git.worker_objects import export_history

_OWNER_READ_WRITE = stat.S_IRUSR | stat.S_IWUSR

# Files in the state directory. Stored runs depend on these names.
_INDEX_FILE_NAME = "index"
_LOCK_FILE_NAME = "mutex"
_HOLDER_FILE_NAME = "holder"
_PATH_SETS_FILE_NAME = "paths.json"
_CONVERSION_DIRECTORY_NAME = "conversion"


@dataclass(frozen=True)
class WorkingTree:
    """A checkout of a private repository. Its index is outside the directory that workers see."""

    directory: Path
    state_directory: Path
    repository_git: Git

    @property
    def index_path(self) -> Path:
        return self.state_directory / _INDEX_FILE_NAME

    @property
    def holder_path(self) -> Path:
        return self.state_directory / _HOLDER_FILE_NAME

    @property
    def conversion(self) -> Conversion:
        return Conversion(self.state_directory / _CONVERSION_DIRECTORY_NAME, self.repository_git)

    def acquire_lock(self) -> AbstractContextManager[None]:
        return filesystem.acquire_file_lock(self.state_directory / _LOCK_FILE_NAME)

    def create_git(self, index_path: Path) -> Git:
        """Return a git runner for this directory that uses the index at `index_path`."""
        git = self.conversion.bind_git(self.repository_git).bind_work_tree(self.directory)
        return git.add_config(GIT_INDEX_FILE=index_path)

    def reset_to_commit(
        self,
        commit: str,
        entries: Collection[TreeEntry],
        with_git: bool,
        hidden: Sequence[str],
        keep: Sequence[str],
        leave: Sequence[str],
    ) -> None:
        """Check out `commit`, whose files are `entries`. See `Workspace.reset_working_tree`.

        Only files that differ are written, so concurrent readers are not disturbed.
        """
        hidden_paths = encode_paths(hidden) | _find_escaping_symlinks(self.repository_git, entries)
        if case_folding.is_case_insensitive(self.state_directory / _LOCK_FILE_NAME):
            paths = [entry.raw_path for entry in entries]
            hidden_paths |= case_folding.find_ambiguous_paths(paths, hidden_paths)
        visible = [entry for entry in entries if not is_within(entry.raw_path, hidden_paths)]
        files = {entry.raw_path for entry in visible if entry.kind != "submodule"}
        submodules = {entry.raw_path for entry in visible if entry.kind == "submodule"}
        preserved_paths = encode_paths(keep) - files
        self._write_path_sets(hidden_paths, preserved_paths)

        filesystem.ensure_directory(self.directory)
        skipped_paths = preserved_paths | (encode_paths(leave) - files)
        if with_git:
            skipped_paths.add(b".git")
        attribute_files = list_attribute_files(visible) if with_git else []
        self.conversion.select_attributes(attribute_files if with_git else None, self.index_path)
        # Git prefers the tree's attribute files to the index's, and a worker may have edited them.
        stale_files = {file.raw_path for file in attribute_files if self.conversion.is_enabled}
        _remove_unexpected_paths(self.directory, files - stale_files, submodules, skipped_paths)

        git = self.create_git(self.index_path)
        git("read-tree", "--reset", commit)
        records = join_records(sorted(files | submodules))
        git("checkout-index", "-f", "-u", "-z", "--stdin", stdin=records)
        if with_git:
            absent_paths = {entry.raw_path for entry in entries} - files - submodules
            self._write_git_directory(commit, absent_paths)

    def read_path_sets(self) -> tuple[set[bytes], set[bytes]]:
        """Return the hidden paths and the preserved (`keep`) paths of the last reset."""
        content = (self.state_directory / _PATH_SETS_FILE_NAME).read_bytes()
        hidden_paths, preserved_paths = json.loads(content)
        return encode_paths(hidden_paths), encode_paths(preserved_paths)

    def restore_read_permissions(self, skipped_paths: set[bytes]) -> None:
        """Make every file outside `skipped_paths` readable, in case a worker changed its mode."""
        filesystem.ensure_directory(self.directory)
        for _, entry in _walk_directory(self.directory, skipped_paths | {b".git"}):
            mode = entry.stat(follow_symlinks=False).st_mode
            if stat.S_ISREG(mode) and not mode & stat.S_IRUSR:
                os.chmod(entry, mode | stat.S_IRUSR)

    def _write_path_sets(self, hidden_paths: set[bytes], preserved_paths: set[bytes]) -> None:
        path_lists = [
            sorted(path.decode(errors="surrogateescape") for path in paths)
            for paths in (hidden_paths, preserved_paths)
        ]
        content = json.dumps(path_lists).encode()
        filesystem.write_atomically(self.state_directory / _PATH_SETS_FILE_NAME, content)

    def _write_git_directory(self, commit: str, absent_paths: set[bytes]) -> None:
        """Write a disposable `.git` for workers, detached at `commit`. relook never reads it."""
        git_dir, source_git_dir = self.directory / ".git", self.repository_git.cwd
        object_directory = export_history(self.repository_git, commit)
        alternate = os.path.relpath(object_directory, self.directory.resolve() / ".git/objects")
        with create_scratch_index(source_git_dir, copy_of=self.index_path) as index_path:
            if absent_paths:  # Otherwise `git status` would list them as deleted.
                arguments = ("update-index", "--skip-worktree", "-z", "--stdin")
                self.create_git(index_path)(*arguments, stdin=join_records(absent_paths))
            files = self.conversion.build_metadata_files() | {
                "HEAD": f"{commit}\n".encode(),
                "index": index_path.read_bytes(),
                storage.ALTERNATES_PATH: os.fsencode(alternate),
            }

        filesystem.ensure_directory(git_dir)
        _remove_unexpected_paths(git_dir, encode_paths(files), {b"refs"}, set())
        (git_dir / "refs").mkdir(exist_ok=True)
        for name, content in files.items():
            if (git_dir / name).is_symlink():
                (git_dir / name).unlink()
            filesystem.write_atomically(git_dir / name, content, durably=False)

        # The copy must not be newer than the original: see `create_scratch_index`.
        index_mtime_ns = self.index_path.stat().st_mtime_ns
        if (git_dir / "index").stat().st_mtime_ns > index_mtime_ns:
            os.utime(git_dir / "index", ns=(index_mtime_ns, index_mtime_ns))


def _find_escaping_symlinks(git: Git, entries: Collection[TreeEntry]) -> set[bytes]:
    """Return the paths of the symlinks in `entries` that may resolve outside the tree."""
    symlinks = [entry for entry in entries if entry.kind == "symlink"]
    targets = objects.read_blobs(git, (symlink.blob for symlink in symlinks))
    return {
        symlink.raw_path
        for symlink, target in zip(symlinks, targets, strict=True)
        if _can_escape_tree(symlink.raw_path, target)
    }


def _can_escape_tree(symlink_path: bytes, target: bytes) -> bool:
    """Return whether a symlink to `target` may resolve outside the tree.

    A safe target is relative, has `..` only at its start, and ascends no higher than the root. Any
    chain of such symlinks is safe too.
    """
    components = [component for component in target.split(b"/") if component not in (b"", b".")]
    remainder = list(dropwhile(lambda component: component == b"..", components))
    ascends_above_root = len(components) - len(remainder) > symlink_path.count(b"/")
    return target.startswith(b"/") or ascends_above_root or b".." in remainder


def _walk_directory(
    root: Path, skipped_paths: set[bytes]
) -> Iterator[tuple[bytes, os.DirEntry[bytes]]]:
    """Yield each relative path and entry below `root`, parents first, except `skipped_paths`.

    A directory is made accessible and traversed, unless the caller removes it when it is yielded.
    """
    pending_prefixes = [b""]
    while pending_prefixes:
        prefix = pending_prefixes.pop()
        for entry in list(os.scandir(bytes(root) + b"/" + prefix)):
            if (path := prefix + entry.name) not in skipped_paths:
                yield path, entry
                if entry.is_dir(follow_symlinks=False) and os.path.lexists(entry):
                    filesystem.ensure_directory(filesystem.join_path(root, path))
                    pending_prefixes.append(path + b"/")


def _remove_unexpected_paths(
    root: Path, files: set[bytes], directories: set[bytes], skipped_paths: set[bytes]
) -> None:
    """Remove everything below `root` except `files`, `directories` and `skipped_paths`.

    One of `files` is removed too if it is not reusable, so that the checkout writes it again.
    """
    directories = directories | filesystem.collect_parents(files | directories | skipped_paths)
    for path, entry in _walk_directory(root, skipped_paths):
        if entry.is_dir(follow_symlinks=False):
            is_expected = path in directories
        else:
            is_expected = path in files and _is_reusable_file(entry.stat(follow_symlinks=False))
        if not is_expected:
            filesystem.remove_path(filesystem.join_path(root, path))


def _is_reusable_file(status: os.stat_result) -> bool:
    """Return False for a change that git ignores: a missing permission, or a second hard link."""
    if stat.S_ISLNK(status.st_mode):
        return True
    is_read_write = status.st_mode & _OWNER_READ_WRITE == _OWNER_READ_WRITE
    return stat.S_ISREG(status.st_mode) and is_read_write and status.st_nlink == 1
