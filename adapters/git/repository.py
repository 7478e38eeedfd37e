"""Query the user's repository and update its refs, without writing its files or its index."""

import os
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from relook.adapters.git import storage
from relook.adapters.git.paths import format_path
from relook.adapters.git.runner import Git, GitError, join_lines
from relook.adapters.git.workspace import Workspace
from relook.engine.errors import InvalidRequestError

COMMON_DEFAULT_BRANCHES = ("main", "master", "trunk", "develop")


class Repository:
    """The user's repository, whose checkout is at `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.git = Git.from_checkout(root)

    def get_head(self) -> str | None:
        """Return the commit id of HEAD, or None before the first commit."""
        return self.git.try_read_text("rev-parse", "--quiet", "--verify", "HEAD^{commit}")

    def get_branch(self) -> str | None:
        """Return the short name of the current branch, or None if HEAD is detached."""
        return self.git.try_read_text("symbolic-ref", "--quiet", "--short", "HEAD")

    def list_uncommitted_paths(self) -> list[str]:
        """List the files that differ from HEAD, or are untracked and not ignored."""
        options = ("--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules=dirty")
        return [format_path(record[3:]) for record in self.git.read_records("status", *options)]

    def resolve_commit(self, ref: str) -> str:
        """Return the commit id for `ref`. Raises `InvalidRequestError` if there is none."""
        if ref.startswith(("-", "^")) or "\0" in ref:
            raise InvalidRequestError(
                f"{ref!r} is not a ref. Specify a branch, a tag or a commit.", code="invalid-ref"
            )
        verify_arguments = ("rev-parse", "--quiet", "--verify")
        try:
            # In a search such as `:/text`, the `^{commit}` suffix would become part of the pattern.
            revision = self.git.read_text(*verify_arguments, ref) if ":" in ref else ref
            return self.git.read_text(*verify_arguments, f"{revision}^{{commit}}")
        except GitError:
            if ref == "HEAD":
                raise InvalidRequestError(
                    f"{self.root} has no commits yet. Commit first, or use `relook fix file:PATH`.",
                    code="no-commits",
                ) from None
            raise InvalidRequestError(
                f"{ref!r} is not a commit in {self.root}. Check the spelling, or fetch it first.",
                code="commit-not-found",
            ) from None

    def find_merge_base(self, first_commit: str, second_commit: str) -> str | None:
        return self.git.try_read_text("merge-base", first_commit, second_commit)

    def is_ignored(self, directory: Path) -> bool:
        """Return whether `directory` is a subdirectory with no tracked or unignored file."""
        arguments = ("ls-files", "--cached", "--others", "--exclude-standard")
        return directory != self.root and not self.git(*arguments, "--", bytes(directory))

    def is_shallow(self) -> bool:
        return self.git.read_text("rev-parse", "--is-shallow-repository") == "true"

    def get_empty_tree(self) -> str:
        """Return the id of the tree without files, which depends on the hash algorithm."""
        return self.git.read_text("hash-object", "-t", "tree", "--stdin")

    def find_root_commit(self) -> str | None:
        """Return the first commit of the default branch or else of HEAD, or None without one."""
        if not (tip := self.find_default_branch() or self.get_head()):
            return None
        return self.git.read_text("rev-list", "--first-parent", "--max-parents=0", tip, "--")

    def select_existing_commits(self, object_ids: Sequence[str]) -> list[str]:
        """Return those of the full `object_ids` that are commits of this repository."""
        request = join_lines(object_ids)
        # With `--missing`, a partial clone does not ask its remote for an object that it lacks.
        options = ("--no-walk=unsorted", "--ignore-missing", "--missing=allow-any", "--stdin")
        return self.git.read_text("rev-list", *options, stdin=request).split()

    def list_worktree_roots(self) -> list[Path]:
        records = self.git.read_records("worktree", "list", "--porcelain", "-z")
        prefix = b"worktree "
        paths = (record.removeprefix(prefix) for record in records if record.startswith(prefix))
        return [Path(os.fsdecode(path)) for path in paths]

    def find_default_branch(self) -> str | None:
        """Return the full ref of a remote's default branch, else of the local one, else None."""
        symref_targets = self._read_ref_fields("%(symref)", "refs/heads", "refs/remotes")
        remotes = sorted(self.git.read_text("remote").split(), key=lambda name: name != "origin")
        configured_name = self.git.try_read_text("config", "init.defaultBranch")
        branch_names = (*COMMON_DEFAULT_BRANCHES, configured_name)
        candidates = [
            f"refs/remotes/{remote}/{name}"
            for remote in remotes
            for name in ("HEAD", *branch_names)
        ]
        candidates += [f"refs/heads/{name}" for name in branch_names]
        for ref in candidates:
            if ref in symref_targets:
                return symref_targets[ref] or ref
        return None

    def publish_branch(self, workspace: Workspace, commit: str, branch: str) -> str:
        """Point `branch` at `commit` from `workspace`, and return the branch name that was used.

        If the user has moved or checked out `branch`, this uses `<branch>-2`, and so on.
        """
        self._import_objects(workspace, commit)
        tips = self._read_ref_fields("%(objectname)", "refs/heads")
        if any(f"refs/heads/{branch}".startswith(f"{ref}/") for ref in tips):
            branch = branch.replace("/", "-")  # Git cannot have both `relook` and `relook/x`.
        refs_in_use = self._collect_branches_in_use()
        for suffix in count(1):
            name = branch if suffix == 1 else f"{branch}-{suffix}"
            ref = f"refs/heads/{name}"
            published_ref = f"refs/relook/published/{name}"  # Stores the last id that relook set.
            tip = tips.get(ref)
            if tip == commit:
                break
            if ref not in refs_in_use and (tip is None or tip == self.read_ref_text(published_ref)):
                commands = [
                    "start",
                    f"update {ref} {commit} {tip}" if tip else f"create {ref} {commit}",
                    f"update {published_ref} {self._write_blob(commit)}",
                    "commit",
                ]
                transaction = "".join(f"{command}\n" for command in commands)
                self.git("update-ref", "-m", "relook", "--stdin", stdin=transaction.encode())
                break
        return name

    def swap_ref_text(self, ref: str, text: str, expected: str | None) -> bool:
        """Atomically store `text` at `ref` if its text is `expected`, and return whether it was.

        `ref` must be below `refs/relook/`. If `expected` is None, `ref` must not exist.
        """
        if not ref.startswith("refs/relook/"):
            raise ValueError(f"{ref} is outside refs/relook/")
        expected_blob = "" if expected is None else self._write_blob(expected)
        try:
            self.git("update-ref", ref, self._write_blob(text), expected_blob)
        except GitError:
            if self.read_ref_text(ref) == expected:
                raise
            return False
        return True

    def read_ref_text(self, ref: str) -> str | None:
        """Return the text of the blob that `ref` points to, or None if `ref` does not exist."""
        blob = self.git.try_read_text("rev-parse", "--quiet", "--verify", ref)
        return self.git("cat-file", "blob", blob).decode() if blob else None

    def list_refs(self, prefix: str) -> list[str]:
        """List the full names of the refs below `prefix`."""
        return [ref for ref in self._read_ref_fields("", prefix) if ref]

    def _write_blob(self, text: str) -> str:
        return self.git.read_text("hash-object", "-w", "--stdin", stdin=text.encode())

    def _read_ref_fields(self, field_format: str, *prefixes: str) -> dict[str, str]:
        """Map each ref below `prefixes` to its value of `field_format` in `git for-each-ref`."""
        format_option = f"--format=%(refname) {field_format}"
        lines = self.git.read_text("for-each-ref", format_option, *prefixes).split("\n")
        return {ref: value for ref, _, value in (line.partition(" ") for line in lines)}

    def _collect_branches_in_use(self) -> set[str]:
        """Return the full refs of the branches that any worktree has checked out or is rebasing."""
        lines = self.git.read_text("worktree", "list", "--porcelain").split("\n")
        refs = {line.removeprefix("branch ") for line in lines if line.startswith("branch ")}
        (worktrees_directory,) = storage.locate_git_paths(self.git, "worktrees")
        for git_dir in (worktrees_directory.parent, *worktrees_directory.glob("*")):
            refs |= {file.read_text().strip() for file in git_dir.glob("rebase-*/head-name")}
        return refs

    def _import_objects(self, workspace: Workspace, commit: str) -> None:
        """Copy the missing objects of `commit`. Unlike a fetch, it ignores transport settings."""
        object_directory = str(workspace.git_dir / "objects")
        escaped_directory = object_directory.replace("\\", "\\\\").replace('"', '\\"')
        source_git = self.git.add_config(GIT_ALTERNATE_OBJECT_DIRECTORIES=f'"{escaped_directory}"')
        if missing_objects := source_git("rev-list", "--objects", commit, "--not", "--all", "--"):
            pack = source_git("pack-objects", "--stdout", stdin=missing_objects)
            self.git("unpack-objects", "-q", stdin=pack)
