"""Build a repository that has only the changes of an evaluation, and none of their history."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from relook.adapters.git import objects, storage
from relook.adapters.git.merge import update_tree
from relook.adapters.git.objects import FileVersion
from relook.adapters.git.repository import Repository
from relook.adapters.git.runner import join_lines
from relook.adapters.git.workspace import Workspace
from relook.engine.errors import InvalidRequestError

_AUTHOR_NAME = "author"  # Prompts omit the messages of relook's own commits.
_COPIED_METADATA_PATHS = ("config", "info/attributes")


class LogEntry(NamedTuple):
    commit: str
    parent: str
    subject: str


class IsolatedChange(NamedTuple):
    """Two commits that share no history with their source. `base` has no parent."""

    base: str
    head: str


def create_source_workspace(directory: Path, repository: Repository | None) -> Workspace:
    """Return a workspace that reads the objects of `repository`, which is never written."""
    workspace = Workspace(directory)
    storage.create_repository(workspace.git_dir, repository.git if repository else None)
    return workspace


def create_empty_workspace(directory: Path, template: Workspace) -> Workspace:
    """Return a workspace with the object format of `template`, but no object, ref or alternate."""
    workspace = Workspace(directory)
    metadata = storage.read_metadata_files(template.git_dir)
    files = {name: metadata[name] for name in _COPIED_METADATA_PATHS}
    storage.write_git_directory(workspace.git_dir, files, durably=False)
    return workspace


def list_log_entries(workspace: Workspace, head: str, max_count: int) -> list[LogEntry]:
    """List the last `max_count` commits of `head` that have exactly one parent, newest first."""
    options = ("-z", "--min-parents=1", "--no-merges", f"--max-count={max_count}")
    records = workspace.git.read_records("log", *options, "--format=%H %P %s", head, "--")
    return [LogEntry(*record.decode(errors="replace").split(" ", 2)) for record in records]


def find_merged_base(repository: Repository, head: str, branch: str) -> str | None:
    """Return the commit into which `head` was merged on its way to `branch`, if there is one."""
    options = ("--ancestry-path", "--merges", "--reverse", "--parents")
    output = repository.git.read_text("rev-list", *options, f"{head}..{branch}", "--")
    merges = (line.split() for line in output.splitlines())
    return next((parent for _, parent, *merged in merges if head in merged), None)


def validate_objects(workspace: Workspace, *commits: str) -> None:
    """Raise `InvalidRequestError` if a partial clone lacks a file of `commits`."""
    if storage.has_missing_objects(workspace.git, *commits):
        raise InvalidRequestError(
            "This partial clone is missing objects that the evaluation needs. "
            "Fetch them with: git fetch --refetch --no-filter",
            code="partial-clone",
        )


def replace_files(workspace: Workspace, commit: str, contents: Mapping[bytes, bytes]) -> str:
    """Return the id of the tree of `commit`, with new `contents` for some of its files."""
    versions = {}
    for record in workspace.git.read_records("ls-tree", "-z", commit, "--", *contents):
        metadata, _, path = record.partition(b"\t")
        blob = objects.write_blob(workspace.git, contents[path])
        versions[path] = FileVersion(metadata.split()[0].decode(), blob)
    return update_tree(workspace.git, commit, versions)


def isolate_change(
    workspace: Workspace, base_tree: str, head_tree: str, messages: Sequence[str] = ()
) -> IsolatedChange:
    """Commit the two trees with a fixed date. A reviewer is shown `messages`, oldest first."""
    base = workspace.create_commit(base_tree, None, "Base", 0)
    head = workspace.create_commit(head_tree, base, "Change", 0)
    for message in messages:
        head = objects.create_commit(workspace.git, head_tree, head, message, 0, _AUTHOR_NAME)
    return IsolatedChange(base, head)


def copy_commits(source: Workspace, destination: Workspace, commits: Iterable[str]) -> None:
    """Copy the objects that are reachable from `commits`, as one pack."""
    pack_prefix = destination.git_dir / "objects" / "pack" / "pack"
    request = join_lines(commits)
    source.git("pack-objects", "--quiet", "--revs", "--window=0", str(pack_prefix), stdin=request)


def write_empty_tree(workspace: Workspace) -> str:
    """Store the tree without files, and return its id."""
    return workspace.git.read_text("mktree")
