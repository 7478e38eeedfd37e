"""Store the user's current files in a workspace, without writing to the user's repository."""

import os
import re
import tempfile
import threading
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from fnmatch import translate
from itertools import batched, islice
from pathlib import Path
from typing import override

from relook.adapters import filesystem
from relook.adapters.git import objects, skip_rules, storage
from relook.adapters.git.index import add_to_index, create_scratch_index, set_index_entries
from relook.adapters.git.objects import FileVersion
from relook.adapters.git.paths import format_path
from relook.adapters.git.runner import Git, join_records
from relook.adapters.git.workspace import Workspace
from relook.engine.errors import InvalidRequestError

MAX_FILE_COUNT = 200_000
# In bytes. Checks need an edited lock file, but reading a database dump would take minutes.
MAX_EDITED_FILE_SIZE_BYTES = 100 << 20
_PACK_FILE_COUNT = 8000
_IMPORT_BLOB_COMMAND = b"blob\nmark :1\ndata %d\n%s\nget-mark :1\n"
_CACHE_NAME = re.compile("|".join(map(translate, skip_rules.CACHE_PATTERNS)).encode())


class Snapshot:
    """A scratch index of the user's directory `git.cwd`, to which all paths are relative."""

    def __init__(self, git: Git) -> None:
        self.git = git
        self.skip_reasons: dict[str, str] = {}  # By path.

    def list_indexed_paths(self) -> list[bytes]:
        return self.git.read_records("ls-files", "-z")

    def validate_no_conflicts(self) -> None:
        if self.git("ls-files", "--unmerged"):
            raise InvalidRequestError(
                "The index has unresolved conflicts. Resolve them, or abort the merge or rebase.",
                code="unresolved-conflicts",
            )

    def add_checkout(self) -> None:
        """Add the staged, unstaged and untracked changes of the checkout.

        Raises `InvalidRequestError` if the index has conflicts, or there are too many files.
        """
        self.validate_no_conflicts()
        tracked_paths, untracked_paths = self.list_indexed_paths(), self._list_untracked_paths()
        _validate_file_count(self.git.cwd, len(tracked_paths) + len(untracked_paths))
        if tracked_paths:
            self._skip_oversized_edits()
            self.git("add", "--update", ".")
        self.add_untracked_paths(untracked_paths)

    def add_untracked_paths(self, paths: Iterable[bytes]) -> None:
        """Add each of `paths`, or record in `skip_reasons` why it is excluded."""
        accepted_paths, skip_reasons = skip_rules.filter_untracked_paths(self.git.cwd, paths)
        self.skip_reasons |= skip_reasons
        root_prefix = bytes(self.git.cwd) + b"/"
        readable_paths = []
        for path in dict.fromkeys(accepted_paths):
            if reason := _find_skip_reason(root_prefix + path):
                self.skip_reasons[format_path(path)] = reason
            else:
                readable_paths.append(path)
        self._add_files(readable_paths)

    def write_tree(self, prefix: bytes = b"") -> str:
        """Write the index, or its subdirectory `prefix`, as a git tree and return the id."""
        return self.git.read_text("write-tree", b"--prefix=" + prefix)

    def _list_untracked_paths(self) -> list[bytes]:
        options = (f"--exclude={pattern}" for pattern in skip_rules.CACHE_PATTERNS)
        return self.git.read_records("ls-files", "-z", "--others", "--exclude-standard", *options)

    def _add_files(self, paths: list[bytes]) -> None:
        add_to_index(self.git, paths)

    def _skip_oversized_edits(self) -> None:
        if paths := list_oversized_edits(self.git):
            records = join_records(paths)
            self.git("update-index", "--assume-unchanged", "-z", "--stdin", stdin=records)
            limit_mib = MAX_EDITED_FILE_SIZE_BYTES >> 20
            reason = f"over {limit_mib} MiB, so any unstaged edits to it are excluded"
            self.skip_reasons |= dict.fromkeys(map(format_path, paths), reason)


class _UnfilteredSnapshot(Snapshot):
    """A snapshot without git filters. It writes packs, which is much faster than loose objects."""

    _read_lock = threading.Lock()  # Concurrent file reads would contend for the GIL.

    @override
    def _add_files(self, paths: list[bytes]) -> None:
        batches = batched(paths, _PACK_FILE_COUNT, strict=False)
        with ThreadPoolExecutor(2) as pool:  # One batch is read while git imports another.
            packs = pool.map(self._write_pack, batches)
            versions = [version for pack_versions in packs for version in pack_versions]
        set_index_entries(self.git, dict(zip(paths, versions, strict=True)))

    def _write_pack(self, paths: Iterable[bytes]) -> list[FileVersion]:
        """Store the files at `paths` with `git fast-import`, and return their versions in order."""
        root_prefix = bytes(self.git.cwd) + b"/"
        modes = []
        with tempfile.TemporaryFile() as commands:
            with self._read_lock:
                for path in paths:
                    content, mode = filesystem.read_file(root_prefix + path)
                    modes.append(objects.get_git_mode(mode))
                    commands.write(_IMPORT_BLOB_COMMAND % (len(content), content))
            commands.seek(0)
            # Most snapshots are discarded. `create_standalone_copy` syncs the packs of the rest.
            git = self.git.add_config("pack.compression=0", "core.fsync=none")
            with git.open_stream("fast-import", "--quiet", "--depth=0", stdin=commands) as output:
                blobs = output.read().decode().split()
        return list(map(FileVersion, modes, blobs, strict=True))


@contextmanager
def open_checkout_snapshot(
    workspace: Workspace, root: Path, user_index_path: Path | None = None
) -> Iterator[Snapshot]:
    """Yield a snapshot that starts from the user's index, with their filters and line endings."""
    user_git = Git.from_checkout(root)
    if user_index_path is None:
        (user_index_path,) = storage.locate_git_paths(user_git, "index")
    with create_scratch_index(workspace.git_dir, copy_of=user_index_path) as index_path:
        yield Snapshot(
            user_git.add_config(
                "core.fsyncMethod=batch",
                f"lfs.storage={index_path.parent}",  # Otherwise LFS writes in the user's `.git`.
                GIT_INDEX_FILE=index_path,
                GIT_OBJECT_DIRECTORY=workspace.git_dir / "objects",
            )
        )


@contextmanager
def open_directory_snapshot(workspace: Workspace, root: Path) -> Iterator[Snapshot]:
    """Yield an empty snapshot of `root` that stores files without any conversion."""
    with create_scratch_index(workspace.git_dir) as index_path:
        git = workspace.git.bind_work_tree(root)
        yield _UnfilteredSnapshot(
            git.add_config("core.fsyncMethod=batch", GIT_INDEX_FILE=index_path)
        )


def list_oversized_edits(git: Git) -> list[bytes]:
    """List the tracked files over the size limit whose metadata differs from the index."""
    return [
        path
        for path in git.read_records("diff-files", "-z", "--name-only", "--relative")
        if filesystem.contains_file(git.cwd, path)
        and filesystem.join_path(git.cwd, path).lstat().st_size > MAX_EDITED_FILE_SIZE_BYTES
    ]


def get_path_prefix(directory: Path, repository_root: Path | None) -> bytes:
    """Return the path of `directory` in its repository with a trailing slash, or else `b""`."""
    if repository_root is None or repository_root == directory:
        return b""
    return bytes(directory.relative_to(repository_root)) + b"/"


def list_directory_files(root: Path, start_paths: Collection[bytes] = (b"",)) -> list[bytes]:
    """List the files at or below `start_paths` in `root`, sorted, without consulting git.

    A dependency directory or nested repository is not traversed, and is listed with a trailing
    slash. Raises `InvalidRequestError` if there are too many files.
    """
    all_paths = (path for start_path in start_paths for path in _iter_files(root, start_path))
    paths = list(islice(all_paths, MAX_FILE_COUNT + 1))
    _validate_file_count(root, len(paths))
    return sorted(set(paths))


def _iter_files(root: Path, path: bytes) -> Iterator[bytes]:
    directory = filesystem.join_path(root, path)
    if not filesystem.is_real_directory(directory) or not os.access(directory, os.R_OK | os.X_OK):
        yield path
    elif path and (skip_rules.is_dependency_directory(directory) or (directory / ".git").exists()):
        yield path + b"/"
    else:
        prefix = os.path.join(path, b"")
        for entry in list(os.scandir(bytes(directory))):
            if entry.name.lower() == b".git" or _CACHE_NAME.match(entry.name):
                continue
            child_path = prefix + entry.name
            if entry.is_dir(follow_symlinks=False):
                yield from _iter_files(root, child_path)
            elif entry.is_file(follow_symlinks=False) or entry.is_symlink():
                yield child_path


def _find_skip_reason(absolute_path: bytes) -> str | None:
    if not os.access(absolute_path, os.R_OK) and not os.path.islink(absolute_path):
        return skip_rules.UNREADABLE
    is_too_large = os.lstat(absolute_path).st_size > skip_rules.MAX_FILE_SIZE_BYTES
    return skip_rules.TOO_LARGE if is_too_large else None


def _validate_file_count(root: Path, file_count: int) -> None:
    if file_count > MAX_FILE_COUNT:
        raise InvalidRequestError(
            f"{root} contains more than {MAX_FILE_COUNT:,} files. "
            "Add generated files to .gitignore, or review a smaller scope: "
            "a commit, or a subdirectory as the `root` of a panel's --job.",
            code="too-many-files",
        )
