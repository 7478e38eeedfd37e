"""Pin the target of a review to immutable commits, before a run exists.

The same input gives the same ids. Each `pin_*` function creates a workspace in `staging_directory`
that reads the user's objects through git alternates, and raises `InvalidRequestError` for a target
that cannot be reviewed.
"""

import glob
import os
from pathlib import Path
from typing import Literal

from relook.adapters import filesystem
from relook.adapters.git import skip_rules, snapshot, storage, uncommitted_secrets
from relook.adapters.git.index import remove_from_index
from relook.adapters.git.merge_base import resolve_merge_base
from relook.adapters.git.paths import format_path, is_within
from relook.adapters.git.repository import Repository
from relook.adapters.git.runner import find_repository_root
from relook.adapters.git.workspace import Workspace
from relook.engine.errors import InvalidRequestError
from relook.engine.values import Value

TargetKind = Literal["commits", "dirty", "files", "tree"]

_FILE_REF_PREFIX = "file:"
_MAX_PATHS_SHOWN = 5


class Target(Value):
    """The change under review, from commit `base` to commit `head`. Runs store these fields."""

    kind: TargetKind
    root: str  # The user's directory.
    label: str  # A description for the user.
    base: str
    head: str
    base_tree: str
    head_tree: str
    config_commit: str | None  # The commit whose relook.toml applies.
    skipped: dict[str, str]  # The skip reason for each path that the trees omit.
    notes: tuple[str, ...]  # Warnings for the user.
    # For each path, the lines on which `head` has a marker instead of an uncommitted secret.
    redacted_lines: dict[str, tuple[int, ...]] = {}
    base_label: str | None = None  # The revision whose merge base with `head` is `base`.


class TargetBuilder:
    """Creates a staging workspace, and collects the skip reasons and notes of its `Target`."""

    def __init__(self, staging_directory: Path, root: Path, repository: Repository | None) -> None:
        self.root = root
        self.workspace = Workspace(staging_directory)
        self.user_head = repository.get_head() if repository else None
        self.skip_reasons: dict[str, str] = {}
        self._base_label: str | None = None
        self._notes: list[str] = []
        self._repository = repository
        self._withheld = uncommitted_secrets.WithheldSecrets()
        storage.create_repository(self.workspace.git_dir, repository.git if repository else None)

    def create_commit(self, tree: str, parent: str | None, message: str) -> str:
        """Commit `tree` and return the id, or return `parent` if it already has that tree.

        The commit gets the timestamp of `parent`, so that its id does not depend on the clock.
        """
        if parent is None:
            return self.workspace.create_commit(tree, None, message, 0)
        output = self.workspace.git.read_text("log", "-1", "--format=%T %ct", parent)
        parent_tree, timestamp = output.split()
        if tree == parent_tree:
            return parent
        return self.workspace.create_commit(tree, parent, message, int(timestamp))

    def resolve_base(
        self, repository: Repository, head: str | None, base: str | None, dirty: bool
    ) -> tuple[str, str]:
        """Like `resolve_merge_base`, but also before the first commit, where the base is empty."""
        if head and not (base and base == repository.get_empty_tree()):
            merge_base, label = resolve_merge_base(repository, head, base, dirty)
            self._base_label = format_path(os.fsencode(label))
            return merge_base, label
        return self.create_commit(self.workspace.git.read_text("mktree"), None, "Empty"), "nothing"

    def withhold_secrets(
        self, files: snapshot.Snapshot, head: str | None, prefix: bytes = b""
    ) -> None:
        """Remove the secrets that commit `head` does not have from `files`, which is complete."""
        self._withheld = uncommitted_secrets.withhold_secrets(files.git, head, prefix)
        files.skip_reasons |= self._withheld.skip_reasons
        if paths := sorted(self._withheld.redacted_lines):
            listed_paths = ", ".join(paths[:_MAX_PATHS_SHOWN])
            suffix = " and other files" if len(paths) > _MAX_PATHS_SHOWN else ""
            self._notes.append(
                f"Workers and checks see a marker instead of each secret in {listed_paths}{suffix}."
                " To exempt a line, add the comment gitleaks:allow to it."
            )

    def _remove_secret_objects(self, *commits: str) -> None:
        """Make the blobs with uncommitted secrets unreadable, since workers can list objects."""
        git, repository, blobs = self.workspace.git, self._repository, self._withheld.blobs
        if repository and uncommitted_secrets.has_stored_secrets(
            repository.git, self.user_head, blobs
        ):
            all_commits = [*commits, *filter(None, [self.user_head])]
            uncommitted_secrets.detach_from_user_objects(git, all_commits, repository.git)
        elif blobs:
            uncommitted_secrets.prune_own_objects(git, commits, self.user_head)

    def warn_of_uncommitted_changes(self, repository: Repository, consequence: str) -> None:
        """Add a note that ends in `consequence` if the checkout has uncommitted changes."""
        status_arguments = ("status", "--porcelain", "-unormal", "--ignore-submodules=dirty")
        if snapshot.list_oversized_edits(repository.git):  # `git status` would read those files.
            self._notes.append(f"You may have uncommitted work, which {consequence}.")
        elif repository.git(*status_arguments):
            self._notes.append(f"You have uncommitted work, which {consequence}.")

    def build_target(
        self, kind: TargetKind, label: str, *, base: str, head: str, config_commit: str | None
    ) -> Target:
        if storage.has_missing_objects(self.workspace.git, base, head):
            raise InvalidRequestError(
                "This partial clone is missing objects that the review needs. "
                "Fetch them with: git fetch --refetch --no-filter",
                code="partial-clone",
            )
        self._remove_secret_objects(base, head)
        output = self.workspace.git.read_text("rev-parse", f"{base}^{{tree}}", f"{head}^{{tree}}")
        base_tree, head_tree = output.split()
        return Target(
            kind=kind,
            root=str(self.root),
            label=format_path(os.fsencode(label)),
            base=base,
            head=head,
            base_tree=base_tree,
            head_tree=head_tree,
            config_commit=config_commit,
            skipped=dict(sorted(self.skip_reasons.items())),
            notes=tuple(self._notes),
            base_label=self._base_label,
            redacted_lines=self._withheld.redacted_lines,
        )


def pin_change(
    staging_directory: Path, cwd: Path, ref: str | None, base: str | None, dirty: bool
) -> Target:
    """Pin the changes of `ref` since its merge base with `base`.

    Args:
        ref: A revision, by default HEAD; or `file:PATTERN`, to review whole files.
        base: A revision, by default the repository's default branch; or the id of the empty tree,
            to include the first commit.
        dirty: Whether to include uncommitted changes.
    """
    if ref is not None and ref.startswith(_FILE_REF_PREFIX):
        if base is not None:
            raise InvalidRequestError(
                f"A file: target is reviewed whole, so it takes no base. Omit {base!r}.",
                code="base-not-allowed",
            )
        return _pin_files(staging_directory, cwd.resolve(), ref.removeprefix(_FILE_REF_PREFIX))

    repository = require_repository(cwd)
    head = repository.resolve_commit("HEAD" if ref is None else ref)
    label = ref if ref and ref != "HEAD" else repository.get_branch() or head[:12]
    builder = TargetBuilder(staging_directory, repository.root, repository)
    merge_base, base_label = builder.resolve_base(repository, head, base, dirty)
    if dirty:
        if head != builder.user_head:
            raise InvalidRequestError(
                f"--dirty applies to HEAD, and {label} is not checked out. "
                "Omit either --dirty or the ref.",
                code="ref-not-checked-out",
            )
        with snapshot.open_checkout_snapshot(builder.workspace, builder.root) as files:
            files.add_checkout()
            builder.withhold_secrets(files, head)
            head = builder.create_commit(files.write_tree(), head, "Uncommitted work")
        builder.skip_reasons = files.skip_reasons
        label += " with uncommitted work"
    elif head == builder.user_head:
        builder.warn_of_uncommitted_changes(repository, "is not reviewed; --dirty includes it")

    target = builder.build_target(
        "dirty" if dirty else "commits",
        f"{label} against {base_label}",
        base=merge_base,
        head=head,
        config_commit=merge_base,
    )
    _validate_change_size(builder.workspace, target)
    return target


def pin_staged_change(
    staging_directory: Path, cwd: Path, ref: str | None, base: str | None
) -> Target:
    """Pin the index against `base`, by default HEAD. `ref` must be the checked-out commit."""
    repository = require_repository(cwd)
    head = repository.get_head()
    if ref is not None and repository.resolve_commit(ref) != head:
        raise InvalidRequestError(
            f"--staged applies to HEAD, and {ref} is not checked out. "
            "Omit either --staged or the ref.",
            code="ref-not-checked-out",
        )
    builder = TargetBuilder(staging_directory, repository.root, repository)
    merge_base, base_label = builder.resolve_base(repository, head, base or "HEAD", dirty=True)
    branch = repository.get_branch() or (head or merge_base)[:12]
    label = f"{branch} with staged changes against {base_label}"
    index_path = _find_commit_index(repository)
    with snapshot.open_checkout_snapshot(builder.workspace, builder.root, index_path) as files:
        files.validate_no_conflicts()
        builder.withhold_secrets(files, head)
        head = builder.create_commit(files.write_tree(), head or merge_base, "Uncommitted work")
    builder.skip_reasons = files.skip_reasons
    target = builder.build_target(
        "dirty", label, base=merge_base, head=head, config_commit=merge_base
    )
    _validate_change_size(builder.workspace, target)
    return target


def _find_commit_index(repository: Repository) -> Path:
    """Return the index that `git commit` will use. With `-a`, its hook gets a temporary one."""
    (index_path,) = storage.locate_git_paths(repository.git, "index")
    hook_index_path = (repository.root / os.environ.get("GIT_INDEX_FILE", index_path)).resolve()
    is_same_repository = hook_index_path.parent == index_path.parent.resolve()
    return hook_index_path if is_same_repository else index_path


def pin_head(staging_directory: Path, cwd: Path) -> Target:
    """Pin the user's HEAD as both base and head, for a run that builds on it."""
    repository = require_repository(cwd)
    head = repository.resolve_commit("HEAD")
    builder = TargetBuilder(staging_directory, repository.root, repository)
    builder.warn_of_uncommitted_changes(repository, "this run will not see")
    label = repository.get_branch() or head[:12]
    return builder.build_target("commits", label, base=head, head=head, config_commit=head)


def _validate_change_size(workspace: Workspace, target: Target) -> None:
    options = ("-r", "-z", "--name-only")
    changed_paths = workspace.git.read_records("diff-tree", *options, target.base, target.head)
    if len(changed_paths) > snapshot.MAX_FILE_COUNT:
        raise InvalidRequestError(
            f"The change modifies more than {snapshot.MAX_FILE_COUNT:,} files."
            " Specify a later base.",
            code="too-many-files",
        )


def _pin_files(staging_directory: Path, cwd: Path, pattern: str) -> Target:
    """Pin the files that match `pattern` as additions to the rest of the working copy."""
    repository_root = find_repository_root(cwd)
    root = repository_root or cwd
    repository = Repository(repository_root) if repository_root else None
    builder = TargetBuilder(staging_directory, root, repository)
    is_literal_path = os.path.lexists(cwd / pattern)
    matches = [pattern] if is_literal_path else glob.glob(pattern, root_dir=cwd, recursive=True)
    matched_paths = {_get_relative_path(cwd / match, root) for match in matches if pattern}

    def is_selected(path: bytes) -> bool:
        return b"" in matched_paths or is_within(path, matched_paths)

    open_snapshot = (
        snapshot.open_checkout_snapshot if repository else snapshot.open_directory_snapshot
    )
    with open_snapshot(builder.workspace, root) as files:
        if not repository:
            files.add_untracked_paths(snapshot.list_directory_files(root, matched_paths))
        else:
            files.add_checkout()
            if is_literal_path:  # A file that the user names is included even if git ignores it.
                missing_paths = matched_paths.difference(files.list_indexed_paths())
                files.add_untracked_paths(
                    path for path in missing_paths if filesystem.contains_file(root, path)
                )
        builder.withhold_secrets(files, builder.user_head)
        builder.skip_reasons = {
            path: reason
            for path, reason in files.skip_reasons.items()
            if is_selected(path.encode())
        }
        selected_paths = [
            path
            for path in filter(is_selected, files.list_indexed_paths())
            if builder.skip_reasons.get(format_path(path))
            not in (skip_rules.SECRET, skip_rules.SECRET_SOURCE)
        ]
        if not selected_paths:
            details = "".join(
                f" Skipped {path}: {reason}." for path, reason in builder.skip_reasons.items()
            )
            raise InvalidRequestError(
                f"No file to review matches {pattern!r} in {cwd}.{details} Specify another path.",
                code="no-matching-files",
            )
        head_tree = files.write_tree()
        remove_from_index(files.git, selected_paths)
        base = builder.create_commit(
            files.write_tree(), builder.user_head, "Working copy, less the files under review"
        )
    head = builder.create_commit(head_tree, base, "The files under review")
    return builder.build_target(
        "files", _FILE_REF_PREFIX + pattern, base=base, head=head, config_commit=builder.user_head
    )


def _get_relative_path(path: Path, root: Path) -> bytes:
    """Return `path` relative to `root`. A symlink is resolved if its target is inside `root`."""
    for candidate in (path.resolve(), path.parent.resolve() / path.name):
        if candidate.is_relative_to(root) and ".." not in candidate.parts:
            return b"" if candidate == root else bytes(candidate.relative_to(root))
    raise InvalidRequestError(
        f"{path} is outside {root}. Run relook from a directory that contains it.",
        code="path-outside-root",
    )


def require_repository(cwd: Path) -> Repository:
    """Return the repository that contains `cwd`, or raise `InvalidRequestError`."""
    if root := find_repository_root(cwd):
        return Repository(root)
    raise InvalidRequestError(
        f"{cwd} is not in a git repository. Run relook inside one, or use `relook fix file:PATH`.",
        code="not-a-repository",
    )
