"""Selects the refs that leave the user's machine with a run's code."""

import os
import re
from collections.abc import Iterable, Mapping

from relook.adapters.git import storage
from relook.adapters.git.repository import COMMON_DEFAULT_BRANCHES
from relook.adapters.git.target import Target
from relook.adapters.git.workspace import Workspace

_PACKED_REFS_NAME = "packed-refs"
_SYMREF_PREFIX = b"ref: "
# In a revision, these characters and `..` end the name of a ref.
_NAME_SEPARATOR = re.compile(r"""[\s'"`;|&<>()=~^:]+|\.\.+|@\{""")
_BRANCH_OR_TAG = re.compile(r"refs/(?:heads|tags|remotes/[^/]+)/(.+)")


def read_shared_files(
    workspace: Workspace, target: Target, command_lines: Iterable[str]
) -> dict[str, bytes]:
    """Return the metadata files of `workspace`, without the refs that the run does not need.

    It needs the refs in the history of `target.head`, the base and default branches, and those that
    one of `command_lines` names. Any other ref may have unrelated, unpublished commits.
    """
    files = storage.read_metadata_files(workspace.git_dir)
    if not files.get(_PACKED_REFS_NAME):
        return files
    merged_refs = set(
        workspace.git("for-each-ref", "--format=%(refname)", f"--merged={target.head}").splitlines()
    )
    needed_names = set(COMMON_DEFAULT_BRANCHES)
    for text in (target.base_label or "", *command_lines):
        needed_names.update(_NAME_SEPARATOR.split(text))
    for name, content in files.items():
        if name.startswith("refs/"):  # A remote's HEAD, which names its default branch.
            needed_names.add(_get_short_name(os.fsdecode(content.removeprefix(_SYMREF_PREFIX))))

    def is_needed(line: bytes) -> bool:
        ref = line.split()[1]
        return ref in merged_refs or not needed_names.isdisjoint(_list_names(os.fsdecode(ref)))

    lines = files[_PACKED_REFS_NAME].splitlines(keepends=True)
    return files | {_PACKED_REFS_NAME: b"".join(line for line in lines if is_needed(line))}


def list_ref_tips(files: Mapping[str, bytes]) -> list[str]:
    """Return the object id of each ref in the metadata `files` of a private repository."""
    return [line.split()[0].decode() for line in files.get(_PACKED_REFS_NAME, b"").splitlines()]


def _get_short_name(ref: str) -> str:
    """Return `ref` without its namespace and its remote."""
    match = _BRANCH_OR_TAG.match(ref)
    return match[1] if match else ref


def _list_names(ref: str) -> list[str]:
    """For `refs/remotes/origin/a`, return it, `remotes/origin/a`, `origin/a` and `a`."""
    return [ref, ref.split("/", 1)[-1], ref.split("/", 2)[-1], _get_short_name(ref)]
