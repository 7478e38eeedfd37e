"""Evaluates the `.gitattributes` files of a commit."""

from collections.abc import Collection, Iterable
from itertools import batched

from relook.adapters.git import objects
from relook.adapters.git.index import create_scratch_index, set_index_entries
from relook.adapters.git.objects import FileVersion, TreeEntry
from relook.adapters.git.paths import encode_path, format_path
from relook.adapters.git.runner import Git, join_records

_FALSE_VALUES = (b"unset", b"false")


def read_boolean_attributes(
    git: Git, entries: Iterable[TreeEntry], paths: Iterable[str], names: Collection[str]
) -> dict[str, dict[str, bool]]:
    """Return the value of each of `names` that is specified for each of `paths`, by path.

    Only the `.gitattributes` files among `entries` are consulted.
    """
    attribute_files = [
        entry
        for entry in entries
        if entry.kind == "file" and entry.path.rpartition("/")[2] == ".gitattributes"
    ]
    content = b"".join(objects.read_blobs(git, (entry.blob for entry in attribute_files)))
    if not any(name.encode() in content for name in names):
        return {}
    versions = {
        entry.raw_path: FileVersion(objects.REGULAR_MODE, entry.blob) for entry in attribute_files
    }
    # `git check-attr --source` would need git 2.40.
    with create_scratch_index(git.cwd) as index_path:
        git = git.add_config(GIT_INDEX_FILE=index_path)
        set_index_entries(git, versions)
        records = join_records(map(encode_path, paths))
        output = git("check-attr", "--cached", "-z", "--stdin", *names, stdin=records)
    attributes: dict[str, dict[str, bool]] = {}
    for path, name, value in batched(output.split(b"\0")[:-1], 3, strict=True):
        if value != b"unspecified":
            attributes.setdefault(format_path(path), {})[name.decode()] = value not in _FALSE_VALUES
    return attributes
