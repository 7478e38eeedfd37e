"""Applies a commit's `.gitattributes` conversions, such as `eol=crlf` or LFS, in one tree.

The private repository overrides every attribute, so that its diffs and readers' trees have the
committed bytes. A tree in which commands run must match a clean checkout instead. An override can
be lifted only in another git directory, so such a tree gets one, which shares the object store.
"""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from relook.adapters import filesystem
from relook.adapters.git import objects, storage
from relook.adapters.git.lfs import FILTER_ATTRIBUTE, LfsStore
from relook.adapters.git.objects import TreeEntry
from relook.adapters.git.runner import Git, join_records

# Any filter but LFS is a command in the user's config, which the private repository does not read.
_ATTRIBUTES = b"* -filter !diff\n"
_LFS_ATTRIBUTES = b"* !diff\n"
_LFS_SIGNATURE_PREFIX = b"lfs "
_CONVERSION_PATTERN = re.compile(rb"\s(?:eol=crlf|working-tree-encoding=|ident\b)")


@dataclass(frozen=True)
class Conversion:
    """The conversion state of one working tree, which is stored in `git_dir`."""

    git_dir: Path
    repository_git: Git

    @property
    def is_enabled(self) -> bool:
        return bool(self._read_signature())

    def bind_git(self, git: Git) -> Git:
        """Return a copy of `git` that applies the conversions, if there are any."""
        if not self.is_enabled:
            return git
        object_directory = self.repository_git.cwd / "objects"
        git = git.add_config(GIT_DIR=self.git_dir, GIT_OBJECT_DIRECTORY=object_directory)
        if not self._read_signature().startswith(_LFS_SIGNATURE_PREFIX):
            return git
        # The command in the config file is stale if the run has moved since the last reset.
        command = LfsStore(self.repository_git).build_filter_command()
        return git.add_config(f"filter.lfs.process={command}")

    def build_metadata_files(self) -> dict[str, bytes]:
        """Return the non-object files of a git directory that applies the same conversions."""
        return self._build_metadata_files(self._read_signature())

    def select_attributes(
        self, attribute_files: Collection[TreeEntry] | None, index_path: Path
    ) -> None:
        """Enable the conversions that `attribute_files` or the config specify. None disables all.

        After a change, the index at `index_path` is deleted, so that every file is written again.
        """
        signature = b"" if attribute_files is None else self._compute_signature(attribute_files)
        if signature:
            files = self._build_metadata_files(signature)
            storage.write_git_directory(self.git_dir, files, durably=True)
        if signature != self._read_signature():
            index_path.unlink(missing_ok=True)
            filesystem.write_atomically(self._signature_path, signature)

    @property
    def _signature_path(self) -> Path:
        return self.git_dir / "attribute-files"

    def _read_signature(self) -> bytes:
        return self._signature_path.read_bytes() if self._signature_path.exists() else b""

    def _build_metadata_files(self, signature: bytes) -> dict[str, bytes]:
        files = storage.read_metadata_files(self.repository_git.cwd)
        if signature.startswith(_LFS_SIGNATURE_PREFIX):
            command = os.fsencode(LfsStore(self.repository_git).build_filter_command())
            value = command.replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
            files["config"] += b'[filter "lfs"]\nrequired = true\nprocess = "%s"\n' % value
            files["info/attributes"] = _LFS_ATTRIBUTES
        elif signature:
            files["info/attributes"] = _ATTRIBUTES
        return files

    def _compute_signature(self, attribute_files: Collection[TreeEntry]) -> bytes:
        """Return the ids and paths of `attribute_files`, or nothing if they convert no file."""
        blobs = (file.blob for file in attribute_files)
        attributes = b"\n".join(objects.read_blobs(self.repository_git, blobs))
        signature = b"\0".join(file.blob.encode() + file.raw_path for file in attribute_files)
        object_count = LfsStore(self.repository_git).count_objects()
        if object_count and FILTER_ATTRIBUTE in attributes:
            # A file that was checked out as a pointer is written again when its content arrives.
            return b"%s%d %s" % (_LFS_SIGNATURE_PREFIX, object_count, signature)
        if storage.has_crlf_config(self.repository_git.cwd):
            return b"crlf " + signature
        return signature if _CONVERSION_PATTERN.search(attributes) else b""


def list_attribute_files(entries: Collection[TreeEntry]) -> list[TreeEntry]:
    return [
        entry
        for entry in entries
        if entry.kind == "file" and entry.raw_path.rpartition(b"/")[2] == b".gitattributes"
    ]


def filter_edited_paths(git: Git, paths: list[bytes], scratch_directory: Path) -> list[bytes]:
    """Return those of `paths` whose file differs from a new checkout in `scratch_directory`.

    Git also lists an untouched file as modified if it was committed without its conversion.
    """
    prefix_option = b"--prefix=" + bytes(scratch_directory) + b"/"
    git("checkout-index", prefix_option, "-z", "--stdin", stdin=join_records(paths))
    return [
        path
        for path in paths
        if _read_version(git.cwd, path) != _read_version(scratch_directory, path)
    ]


def _read_version(root: Path, path: bytes) -> tuple[bytes, str] | None:
    """Return the content and git mode of the file at `path`, or None if there is none."""
    if not filesystem.contains_file(root, path):
        return None
    content, mode = filesystem.read_file(bytes(filesystem.join_path(root, path)))
    return content, objects.get_git_mode(mode)
