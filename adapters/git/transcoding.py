"""Derives a commit whose UTF-16 and UTF-32 files are in UTF-8, for workers that only read."""

from collections.abc import Sequence

from relook.adapters.git import objects
from relook.adapters.git.encodings import convert_to_utf8
from relook.adapters.git.index import create_scratch_index, set_index_entries
from relook.adapters.git.objects import FileVersion, TreeEntry
from relook.adapters.git.paths import encode_path
from relook.adapters.git.runner import Git


def list_binary_files(git: Git, commit: str, entries: Sequence[TreeEntry]) -> list[TreeEntry]:
    """Return those `entries` of `commit` that are non-empty files, and binary according to git."""
    output = git.try_read_text("grep", "-z", "-I", "--name-only", "-e", "", commit, "--")
    records = encode_path(output or "").split(b"\0")  # Each is `<commit>:<path>`.
    text_paths = {record.partition(b":")[2] for record in records}
    return [
        entry
        for entry in entries
        if entry.size and not entry.skip_reason and entry.raw_path not in text_paths
    ]


def create_utf8_commit(git: Git, commit: str, files: Sequence[TreeEntry]) -> str:
    """Return a child of `commit` with `files` in UTF-8, or `commit` if none needs a conversion.

    The id depends only on the arguments.
    """
    versions = {}
    contents = objects.read_blobs(git, (file.blob for file in files))
    for file, content in zip(files, contents, strict=True):
        if (converted := convert_to_utf8(content)) != content:
            blob = objects.write_blob(git, converted)
            versions[file.raw_path] = FileVersion(objects.REGULAR_MODE, blob)
    if not versions:
        return commit
    with create_scratch_index(git.cwd) as index_path:
        index_git = git.add_config(GIT_INDEX_FILE=index_path)
        index_git("read-tree", commit)
        set_index_entries(index_git, versions)
        tree = index_git.read_text("write-tree")
    return objects.create_commit(git, tree, commit, "Convert text files to UTF-8", 0)
