"""The Git LFS content of a private repository. It comes from the user's disk, never a server."""

import hashlib
import os
import shlex
import shutil
import sys
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from relook.adapters import filesystem
from relook.adapters.git import lfs_filter, objects, storage
from relook.adapters.git.index import create_scratch_index
from relook.adapters.git.objects import TreeEntry
from relook.adapters.git.paths import format_path
from relook.adapters.git.runner import Git, join_records

FILTER_ATTRIBUTE = b"filter=lfs"


@dataclass(frozen=True)
class LfsStore:
    """The LFS objects of the private repository `git`. Commands need to read `directory`."""

    git: Git

    @property
    def directory(self) -> Path:
        return self.git.cwd / "lfs"

    def count_objects(self) -> int:
        return len(os.listdir(self._object_directory)) if self._object_directory.exists() else 0

    def build_filter_command(self) -> str:
        """Return the value for git's `filter.lfs.process`."""
        interpreter = os.path.realpath(sys.executable)  # A venv may be in the user's checkout.
        paths = map(str, (self._script_path, self._object_directory))
        return shlex.join([interpreter, "-I", "-S", *paths])

    def import_objects(
        self, commit: str, entries: Collection[TreeEntry], user_git: Git | None
    ) -> list[str]:
        """Store the content of each pointer in `entries`, which are the files of `commit`.

        Returns the paths whose content is unavailable, except those that are pointers in the user's
        checkout too. `user_git` runs in that checkout, and is None if there is none.
        """
        with filesystem.acquire_file_lock(self.directory / "mutex"):
            filesystem.write_atomically(self._script_path, Path(lfs_filter.__file__).read_bytes())
            self._object_directory.mkdir(exist_ok=True)
            object_ids = self._find_absent_objects(entries)
            if not (object_ids and user_git):
                return []
            user_store = _locate_user_store(user_git)
            missing_paths = []
            for path, object_id in object_ids.items():
                user_file = filesystem.join_path(user_git.cwd, path)
                stored_file = user_store / object_id[:2] / object_id[2:4] / object_id
                # Only the user's file has the content of an uncommitted edit.
                is_imported = any(
                    self._import_file(source, object_id) for source in (stored_file, user_file)
                )
                if not is_imported and not _is_pointer_file(user_file):
                    missing_paths.append(path)
        return self._select_filtered_paths(commit, missing_paths) if missing_paths else []

    @property
    def _object_directory(self) -> Path:
        return self.directory / "objects"

    @property
    def _script_path(self) -> Path:
        return self.directory / "filter.py"

    def _find_absent_objects(self, entries: Collection[TreeEntry]) -> dict[bytes, str]:
        """Map the path of each pointer in `entries` to its object id, if the store lacks it."""
        small_files = [
            entry
            for entry in entries
            if entry.kind == "file" and entry.size <= lfs_filter.MAX_POINTER_BYTES
        ]
        contents = objects.read_blobs(self.git, (file.blob for file in small_files))
        return {
            file.raw_path: match[1].decode()
            for file, content in zip(small_files, contents, strict=True)
            if (match := lfs_filter.POINTER.fullmatch(content))
            and not (self._object_directory / match[1].decode()).exists()
        }

    def _import_file(self, source: Path, object_id: str) -> bool:
        """Copy `source` into the store if its SHA-256 is `object_id`, and return whether it is."""
        if not (source.is_file() and os.access(source, os.R_OK)):
            return False
        temporary_path = Path(shutil.copyfile(source, self.directory / "incoming"))
        with temporary_path.open("rb") as file:
            is_expected = hashlib.file_digest(file, "sha256").hexdigest() == object_id
        if is_expected:
            filesystem.sync_path(temporary_path)
            temporary_path.replace(self._object_directory / object_id)
        temporary_path.unlink(missing_ok=True)
        return is_expected

    def _select_filtered_paths(self, commit: str, paths: list[bytes]) -> list[str]:
        """Return those of `paths` that have the attribute `filter=lfs` in `commit`."""
        with create_scratch_index(self.git.cwd) as index_path:
            # The private repository overrides the attribute, so this needs another git directory.
            files = {"config": (self.git.cwd / "config").read_bytes()}
            storage.write_git_directory(index_path.parent, files, durably=False)
            git = self.git.add_config(
                GIT_DIR=index_path.parent, GIT_OBJECT_DIRECTORY=self.git.cwd / "objects"
            )
            git("read-tree", commit)
            options = ("--cached", "-z", "--stdin", "filter")
            fields = git("check-attr", *options, stdin=join_records(paths)).split(b"\0")
        values = fields[2::3]  # Each record is a path, an attribute and its value.
        return [
            format_path(path) for path, value in zip(paths, values, strict=True) if value == b"lfs"
        ]


def _locate_user_store(user_git: Git) -> Path:
    common_directory = user_git.read_text("rev-parse", "--path-format=absolute", "--git-common-dir")
    configured_path = user_git.try_read_text("config", "--path", "lfs.storage")
    return Path(common_directory, configured_path or "lfs", "objects")


def _is_pointer_file(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return bool(lfs_filter.POINTER.fullmatch(file.read(lfs_filter.MAX_POINTER_BYTES)))
