"""Compare two git trees."""

import re
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from relook.adapters.git import objects, skip_rules
from relook.adapters.git.encodings import convert_to_utf8
from relook.adapters.git.notebooks import NOTEBOOK_SUFFIX, compare_notebooks
from relook.adapters.git.objects import FileVersion
from relook.adapters.git.paths import format_path
from relook.adapters.git.runner import Git
from relook.engine.values import Value

ChangeStatus = Literal["added", "modified", "deleted", "renamed"]

_STATUSES_BY_LETTER: frozendict[str, ChangeStatus] = frozendict(A="added", D="deleted", R="renamed")
# A file up to this size is reviewed by its diff, if that is within `MAX_FILE_SIZE_BYTES`.
MAX_COMPARED_FILE_SIZE_BYTES = 100 << 20
_PATCH_START = re.compile(rb"(?<=\n)(?=diff --git )")


class Change(Value):
    """A summary of how one file changed."""

    path: str
    status: ChangeStatus
    old_path: str | None = None  # Set for a rename.
    added: int = 0  # In lines.
    removed: int = 0  # In lines.
    skip_reason: str | None = None  # Set if the file cannot be reviewed.


class DiffEntry(NamedTuple):
    """One record of `git diff-tree --raw`."""

    status_letter: str
    old_path: bytes
    path: bytes
    old: FileVersion
    new: FileVersion

    @property
    def latest_version(self) -> FileVersion:
        """The new version, or the old one if the file was deleted."""
        return self.new if self.new.exists else self.old


class _LineCounts(NamedTuple):
    added: int
    removed: int


def list_diff_entries(git: Git, old: str, new: str) -> list[DiffEntry]:
    """List the paths that differ between two trees. A rename is a deletion and an addition."""
    fields = git.read_records("diff-tree", "-r", "-z", "--raw", old, new)
    return _pop_diff_entries(deque(fields))


def compare_trees(git: Git, old: str, new: str, *, with_patches: bool) -> list[tuple[Change, str]]:
    """Return each change from `old` to `new` with its patch, detecting renames.

    Without `with_patches`, git is not asked for the patches.
    """
    # Git treats a file above this threshold as binary, and so does not spend time on its diff.
    git = git.add_config(f"core.bigFileThreshold={skip_rules.MAX_FILE_SIZE_BYTES}")
    format_options = ["--raw", "--numstat", *(["--patch"] if with_patches else [])]
    output = git("diff-tree", "-r", "-z", "--find-renames", *format_options, old, new)
    summary, _, patch_text = output.partition(b"\0\0")
    fields = deque(summary.split(b"\0"))
    entries = _pop_diff_entries(fields)
    patches = iter(_PATCH_START.split(patch_text))
    versions = (version for entry in entries for version in (entry.old, entry.new))
    blob_sizes = objects.get_blob_sizes(
        git, {version.blob for version in versions if version.exists and version.kind == "file"}
    )
    lfs_pointers = _find_lfs_pointers(git, entries, blob_sizes)

    changes = []
    for entry in entries:
        version = entry.latest_version
        line_counts = _pop_line_counts(fields)
        patch = next(patches, b"")
        if entry.status_letter == "T":  # Git prints a type change as a deletion and an addition.
            patch += next(patches, b"")
        skip_reason = objects.find_skip_reason(entry.path, version.kind, size_bytes=0)
        if not skip_reason and version.blob in lfs_pointers:
            skip_reason = objects.LFS_POINTER
        if not skip_reason and (cell_hunks := _compare_as_notebooks(git, entry, blob_sizes)):
            line_counts = _LineCounts(cell_hunks.count(b"\n+"), cell_hunks.count(b"\n-"))
            patch = _format_patch_header(entry) + cell_hunks
        elif line_counts is None and not skip_reason:
            hunks, skip_reason = _compare_as_text(git, entry, blob_sizes)
            line_counts = _LineCounts(hunks.count(b"\n+"), hunks.count(b"\n-"))
            patch = _format_patch_header(entry) + hunks
        change = _build_change(entry, line_counts, skip_reason)
        changes.append((change, patch.decode(errors="replace")))
    return changes


def _pop_diff_entries(fields: deque[bytes]) -> list[DiffEntry]:
    """Remove and parse the `--raw` records at the start of `fields`."""
    entries = []
    while fields and fields[0].startswith(b":"):
        old_mode, new_mode, old_blob, new_blob, status = fields.popleft()[1:].decode().split()
        old_path = fields.popleft()
        path = fields.popleft() if status[0] == "R" else old_path
        old, new = FileVersion(old_mode, old_blob), FileVersion(new_mode, new_blob)
        entries.append(DiffEntry(status[0], old_path, path, old, new))
    return entries


def _pop_line_counts(fields: deque[bytes]) -> _LineCounts | None:
    """Remove and parse one `--numstat` record. Return None if git reports a binary file."""
    added, removed, path = fields.popleft().split(b"\t", 2)
    if not path:  # The two paths of a rename follow.
        fields.popleft()
        fields.popleft()
    return None if added == b"-" else _LineCounts(int(added), int(removed))


def _find_lfs_pointers(
    git: Git, entries: Sequence[DiffEntry], blob_sizes: Mapping[str, int]
) -> set[str]:
    """Return the ids of the latest versions of `entries` that are Git LFS pointers."""
    blobs = [
        entry.latest_version.blob
        for entry in entries
        if blob_sizes.get(entry.latest_version.blob, 0) in objects.LFS_POINTER_SIZES_BYTES
    ]
    reasons = map(objects.find_content_skip_reason, objects.read_blobs(git, blobs))
    return {
        blob for blob, reason in zip(blobs, reasons, strict=True) if reason == objects.LFS_POINTER
    }


def _compare_as_notebooks(
    git: Git, entry: DiffEntry, blob_sizes: Mapping[str, int]
) -> bytes | None:
    """Return the hunks between the source cells of `entry`, or None if it is not a notebook."""
    versions = (entry.old, entry.new)
    if not entry.path.endswith(NOTEBOOK_SUFFIX.encode()) or any(
        blob_sizes.get(version.blob, 0) > MAX_COMPARED_FILE_SIZE_BYTES or version.kind != "file"
        for version in versions
    ):
        return None
    contents = (_read_as_utf8(git, version) if version.exists else b"" for version in versions)
    hunks = (compare_notebooks(*contents) or "").encode(errors="replace")
    return hunks if len(hunks) <= skip_rules.MAX_FILE_SIZE_BYTES else None


def _compare_as_text(
    git: Git, entry: DiffEntry, blob_sizes: Mapping[str, int]
) -> tuple[bytes, str | None]:
    """Return the hunks, or else a skip reason, of an `entry` that git reports as binary.

    Git does so if either version is large, is in UTF-16, or really is binary.
    """
    limit_bytes = skip_rules.MAX_FILE_SIZE_BYTES
    old_bytes, new_bytes = blob_sizes.get(entry.old.blob, 0), blob_sizes.get(entry.new.blob, 0)
    if new_bytes > min(old_bytes + limit_bytes, MAX_COMPARED_FILE_SIZE_BYTES):
        return b"", skip_rules.TOO_LARGE
    if not entry.new.exists and old_bytes > limit_bytes:
        return b"", skip_rules.TOO_LARGE
    has_old_version = 0 < old_bytes <= MAX_COMPARED_FILE_SIZE_BYTES
    new_text = _read_as_utf8(git, entry.new) if entry.new.exists else b""
    if objects.is_binary(new_text):
        return b"", skip_rules.BINARY
    old_text = _read_as_utf8(git, entry.old) if has_old_version else b""
    if objects.is_binary(old_text):
        if not entry.new.exists:
            return b"", skip_rules.BINARY
        old_text = b""
    hunks = _compute_hunks(git, old_text, new_text)
    if len(hunks) <= limit_bytes:
        return hunks, None
    if entry.new.exists and len(new_text) <= limit_bytes:  # Show it as a new file.
        return _compute_hunks(git, b"", new_text), None
    return b"", skip_rules.TOO_LARGE


def _read_as_utf8(git: Git, version: FileVersion) -> bytes:
    return convert_to_utf8(git("cat-file", "blob", version.blob))


def _compute_hunks(git: Git, old_text: bytes, new_text: bytes) -> bytes:
    """Return the hunks from `old_text` to `new_text`, starting with a newline."""
    blobs = [objects.write_blob(git, text) for text in (old_text, new_text)]
    _, separator, hunks = git("diff", "--text", *blobs).partition(b"\n@@")
    return separator + hunks or b"\n"


def _format_patch_header(entry: DiffEntry) -> bytes:
    old_name = b"a/" + entry.old_path if entry.old.exists else b"/dev/null"
    new_name = b"b/" + entry.path if entry.new.exists else b"/dev/null"
    return b"--- %s\n+++ %s" % (old_name, new_name)


def _build_change(
    entry: DiffEntry, line_counts: _LineCounts | None, skip_reason: str | None
) -> Change:
    added_count, removed_count = line_counts or (0, 0)
    return Change(
        path=format_path(entry.path),
        status=_STATUSES_BY_LETTER.get(entry.status_letter, "modified"),
        old_path=format_path(entry.old_path) if entry.status_letter == "R" else None,
        added=added_count,
        removed=removed_count,
        skip_reason=skip_reason,
    )
