"""Read and write git objects: blobs, trees and commits."""

import re
import stat
import tempfile
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from relook.adapters.git import skip_rules
from relook.adapters.git.paths import format_path, is_utf8
from relook.adapters.git.runner import FATAL_EXIT_CODE, Git, GitError

type EntryKind = Literal["file", "symlink", "submodule"]

LFS_POINTER = "stored in Git LFS"  # A skip reason.
LFS_POINTER_SIZES_BYTES = range(120, 400)

EXECUTABLE_MODE = "100755"
REGULAR_MODE = "100644"
_SYMLINK_MODE = "120000"
_SUBMODULE_MODE = "160000"
_ABSENT_MODE = "000000"
_KINDS_BY_MODE: frozendict[str, EntryKind] = frozendict(
    {_SYMLINK_MODE: "symlink", _SUBMODULE_MODE: "submodule"}
)
_BINARY_SCAN_BYTES = 8000
_LFS_POINTER_TEXT = re.compile(
    rb"version https://git-lfs\S+\n(ext-.+\n)*oid sha256:[0-9a-f]{64}\nsize \d+\n?"
)
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class FileVersion(NamedTuple):
    """The git mode and object id that a tree has at one path, which may be absent."""

    mode: str
    blob: str

    @property
    def exists(self) -> bool:
        return self.mode != _ABSENT_MODE

    @property
    def kind(self) -> EntryKind:
        return _KINDS_BY_MODE.get(self.mode, "file")


class TreeEntry(NamedTuple):
    """A file, symlink or submodule in a git tree."""

    path: str  # The printable form of `raw_path`.
    blob: str
    size: int  # In bytes; 0 for a submodule.
    kind: EntryKind
    raw_path: bytes

    @property
    def skip_reason(self) -> str | None:
        """The reason why the entry cannot be reviewed, if its metadata shows one."""
        return find_skip_reason(self.raw_path, self.kind, self.size)


def find_skip_reason(path: bytes, kind: EntryKind, size_bytes: int) -> str | None:
    """Return the reason why an entry with this metadata cannot be reviewed, or None."""
    if kind != "file":
        return skip_rules.SYMLINK if kind == "symlink" else skip_rules.SUBMODULE
    if not is_utf8(path):
        return skip_rules.NOT_UTF8
    return skip_rules.TOO_LARGE if size_bytes > skip_rules.MAX_FILE_SIZE_BYTES else None


def get_git_mode(file_mode: int) -> str:
    """Return the mode that git stores for a file whose `st_mode` is `file_mode`."""
    if stat.S_ISLNK(file_mode):
        return _SYMLINK_MODE
    return EXECUTABLE_MODE if file_mode & stat.S_IXUSR else REGULAR_MODE


def is_binary(content: bytes) -> bool:
    """Return whether `content` has a NUL byte near its start, which is git's own heuristic."""
    return content.find(0, 0, _BINARY_SCAN_BYTES) >= 0


def find_content_skip_reason(content: bytes) -> str | None:
    """Return the reason why `content`, after `convert_to_utf8`, cannot be reviewed, or None."""
    if is_binary(content):
        return skip_rules.BINARY
    return LFS_POINTER if _LFS_POINTER_TEXT.fullmatch(content) else None


def list_files(git: Git, commit: str) -> list[TreeEntry]:
    """List the entries of the tree of `commit` recursively."""
    entries = []
    for record in git.read_records("ls-tree", "-r", "-l", "-z", commit):
        metadata, _, path = record.partition(b"\t")
        mode, _, blob, size_field = metadata.decode().split()
        kind = _KINDS_BY_MODE.get(mode, "file")
        size_bytes = 0 if kind == "submodule" else int(size_field)
        entries.append(TreeEntry(format_path(path), blob, size_bytes, kind, path))
    return entries


def read_blobs(git: Git, blobs: Iterable[str]) -> Iterator[bytes]:
    """Yield the content of each id in `blobs`, in order. Raises `GitError` for a missing one."""
    if not (blobs := list(blobs)):
        return
    with tempfile.TemporaryFile() as requests:  # Pipes for both stdin and stdout could deadlock.
        requests.write("\n".join(blobs).encode())
        requests.seek(0)
        with git.open_stream("cat-file", "--batch", "--buffer", stdin=requests) as output:
            for blob in blobs:
                header = output.readline().split()  # The id, type and size.
                if len(header) != 3:
                    detail = f"cannot read object {blob}".encode()
                    raise GitError("cat-file", FATAL_EXIT_CODE, detail)
                yield output.read(int(header[2]))
                output.read(1)  # The newline after the content.


def write_blob(git: Git, content: bytes) -> str:
    """Store `content` and return its id."""
    return git.read_text("hash-object", "-w", "--stdin", stdin=content)


def get_blob_sizes(git: Git, blobs: Iterable[str]) -> dict[str, int]:
    """Return the size in bytes of each id in `blobs`."""
    output = git.read_text("cat-file", "--batch-check", stdin="\n".join(blobs).encode())
    return {blob: int(size) for blob, _, size in map(str.split, output.splitlines())}


def create_commit(
    git: Git, tree: str, parent: str | None, message: str, timestamp: float, author: str = "relook"
) -> str:
    """Commit `tree` as `author` at the Unix time `timestamp`, and return the commit id.

    Control characters in `message` are replaced with U+FFFD.
    """
    identity = {"NAME": author, "EMAIL": f"{author}@localhost", "DATE": f"@{int(timestamp)} +0000"}
    variables = {
        f"GIT_{role}_{field}": value
        for role in ("AUTHOR", "COMMITTER")
        for field, value in identity.items()
    }
    text = _CONTROL_CHARACTERS.sub("\ufffd", message.replace("\r\n", "\n")).strip() + "\n"
    parent_options = ("-p", parent) if parent else ()
    git = git.add_config(**variables)
    return git.read_text("commit-tree", *parent_options, tree, stdin=text.encode())
