"""Create commits on the user's branch, with rollback and with recovery after a crash.

The reflog tells these commits from the user's own: each entry names the run's commit.
"""

import re
import subprocess
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

lazy import psutil

from relook.adapters.git import storage
from relook.adapters.git.apply_journal import JOURNAL_DIRECTORY_NAME, ApplyJournal, CommitStep
from relook.adapters.git.diff import DiffEntry, list_diff_entries
from relook.adapters.git.index import add_to_index
from relook.adapters.git.paths import format_path
from relook.adapters.git.repository import Repository
from relook.adapters.git.runner import Git, GitError, get_clean_environment, join_records
from relook.adapters.git.user_files import FileWrite, UserFileWriter
from relook.engine.errors import InvalidRequestError

_REFLOG_ACTION = "relook apply"
_REFLOG_ENTRY = re.compile(rf"^(\w+) {_REFLOG_ACTION} (\w+):", re.MULTILINE)
_MAX_REFLOG_ENTRY_COUNT = 1000
_POLL_INTERVAL_SECONDS = 0.05
_OPERATIONS_BY_MARKER = frozendict(
    {
        "MERGE_HEAD": "merge",
        "rebase-merge": "rebase",
        "rebase-apply": "rebase",
        "CHERRY_PICK_HEAD": "cherry-pick",
        "REVERT_HEAD": "revert",
    }
)
_STDIN_PATHSPEC_OPTIONS = ("--pathspec-from-file=-", "--pathspec-file-nul")


class UserCommitter:
    """Commits with the user's identity, hooks and signing. Each commit has `timeout_seconds`."""

    def __init__(
        self, repository: Repository, writer: UserFileWriter, timeout_seconds: float
    ) -> None:
        self._repository = repository
        self._git = repository.git
        self._writer = writer
        self._timeout_seconds = timeout_seconds
        self._branch = repository.get_branch()
        (self._journal_directory,) = storage.locate_git_paths(self._git, JOURNAL_DIRECTORY_NAME)
        self._journal = ApplyJournal(self._journal_directory)
        self._steps: list[CommitStep] = []

    def prepare_checkout(self) -> None:
        """Revert the uncommitted writes of an `apply` that crashed. Its commits remain.

        Raises `InvalidRequestError` if a git operation is in progress.
        """
        if step := self._journal.load_step():
            self._wait_for_orphaned_commit()
        _validate_no_operation_in_progress(self._repository)
        if step and self._git.try_read_text("rev-parse", "-q", "--verify", f"{step.parent}^0"):
            self._writer.remove_temporary_files(step.paths)
            self._revert_step(step, self._find_user_staged_paths(step))
        self._journal.clear_step()

    def create_commit(
        self, source: str, parent: str, entries: Sequence[DiffEntry], message: str, *, signoff: bool
    ) -> None:
        """Commit `entries`, the changes of the run's commit `source`, on top of `parent`."""
        # A later edit fails the validation or the compare-and-swap, so the read must come first.
        old_files = self._writer.read_files(entry.path for entry in entries)
        validate_no_local_edits(self._repository, set(old_files))
        if not self._is_head_at(parent):
            raise InvalidRequestError(
                "HEAD moved while the changes were being applied. Apply again.",
                code="concurrent-edit",
            )
        writes = self._writer.plan_writes(entries, old_files)
        step = CommitStep(source, parent, [entry.new.blob for entry in entries], writes)
        self._journal.save_step(step)
        undo_log: list[FileWrite] = []
        self._steps.append(step._replace(writes=undo_log))
        self._writer.apply_writes(writes, undo_log)
        add_to_index(self._git, (write.path for write in writes if write.new))
        _commit_as_user(self._repository, step, message, self._timeout_seconds, signoff=signoff)
        # With `--only`, a hook stages its edits in a temporary index, so the real index is stale.
        self._reset_index_entries(step.paths - self._find_user_staged_paths(step))
        self._journal.clear_step()

    def roll_back(self) -> str:
        """Undo each `create_commit`, as far as that loses no edit, and describe the result."""
        unreverted_paths: set[bytes] = set()
        has_remaining_commits = False
        for step in reversed(self._steps):
            self._journal.save_step(step)
            user_staged_paths = self._find_user_staged_paths(step)
            has_remaining_commits = not self._drop_commits(step)
            if has_remaining_commits and step.source in self.find_applied_commits():
                self._reset_index_entries(step.paths - user_staged_paths)
                break
            unreverted_paths.update(self._revert_step(step, user_staged_paths))
        self._journal.clear_step()
        return describe_rollback(unreverted_paths, has_remaining_commits=has_remaining_commits)

    def find_applied_commits(self) -> set[str]:
        """Return the ids of the run's commits that were recreated as an ancestor of HEAD."""
        if not (sources := self._read_reflog()):
            return set()
        unreachable_commits = self._git.read_text("rev-list", *sources, "^HEAD", "--").split()
        return {sources[commit] for commit in sources.keys() - unreachable_commits}

    def _read_reflog(self) -> dict[str, str]:
        """Map each commit that `apply` created to the run's commit that it recreates."""
        options = ("--walk-reflogs", "--no-show-signature", f"-{_MAX_REFLOG_ENTRY_COUNT}")
        reflog = self._git.read_text("log", *options, "--format=%H %gs", "HEAD", "--")
        return dict(_REFLOG_ENTRY.findall(reflog))

    def _is_head_at(self, commit: str) -> bool:
        repository = self._repository
        return repository.get_branch() == self._branch and repository.get_head() == commit

    def _drop_commits(self, step: CommitStep) -> bool:
        """Reset HEAD to `step.parent` and return True, unless the user has moved it."""
        head = self._repository.resolve_commit("HEAD")
        if head == step.parent:
            return True
        commits = self._git.read_text("rev-list", f"{step.parent}..{head}", "--").split()
        sources = self._read_reflog()
        if {sources.get(commit) for commit in commits} != {step.source}:
            return False
        if not self._is_head_at(head):
            return False
        self._git("update-ref", "-m", f"{_REFLOG_ACTION}: rolled back", "HEAD", step.parent, head)
        return True

    def _revert_step(self, step: CommitStep, user_staged_paths: set[bytes]) -> list[bytes]:
        """Revert the writes that no commit contains, and return the paths where that failed."""
        head = self._repository.resolve_commit("HEAD")
        committed_paths = {entry.path for entry in list_diff_entries(self._git, step.parent, head)}
        self._reset_index_entries(step.paths - user_staged_paths)
        writes = [write for write in step.writes if write.path not in committed_paths]
        return self._writer.revert_writes(writes)

    def _find_user_staged_paths(self, step: CommitStep) -> set[bytes]:
        """Return the paths of `step` whose staged content exists nowhere but in the index."""
        paths = step.paths.intersection(
            record[3:] for record in _read_status(self._git) if b" " not in record[:2]
        )
        if not paths:
            return set()
        records = self._git.read_records("ls-files", "-z", "--stage", "--", *paths)
        entries = (record.split(b"\t", 1) for record in records)
        return {path for fields, path in entries if fields.split()[1].decode() not in step.blobs}

    def _reset_index_entries(self, paths: set[bytes]) -> None:
        if paths:  # Without a pathspec, git would reset the whole index.
            self._git("reset", "-q", *_STDIN_PATHSPEC_OPTIONS, "HEAD", stdin=join_records(paths))

    def _wait_for_orphaned_commit(self) -> None:
        """Wait for the `git commit` of a killed `apply`, or remove its locks if it died too."""
        git_directory = self._journal_directory.parent
        deadline = time.monotonic() + self._timeout_seconds
        # `git commit --only` holds this lock, named after its pid, together with `index.lock`.
        for lock_path in git_directory.glob("next-index-*.lock"):
            pid = int(lock_path.name.removeprefix("next-index-").partition(".")[0])
            while lock_path.exists() and _is_process_running(pid):
                if time.monotonic() > deadline:
                    return
                time.sleep(_POLL_INTERVAL_SECONDS)
            index_lock_path = git_directory / "index.lock"
            # An `index.lock` that is newer belongs to another process.
            with suppress(FileNotFoundError):
                if index_lock_path.stat().st_mtime <= lock_path.stat().st_mtime:
                    index_lock_path.unlink()
            lock_path.unlink(missing_ok=True)


def describe_rollback(
    unreverted_paths: Iterable[bytes], *, has_remaining_commits: bool = False
) -> str:
    """Return the state of the checkout after a rollback, as text for the user."""
    sentences = []
    if has_remaining_commits:
        sentences.append("HEAD was moved meanwhile, so no commit was removed.")
    if paths := format_paths(unreverted_paths):
        sentences.append(
            "These files were edited meanwhile, by you or by a hook, and were left as they are, "
            f"with the run's changes: {paths}."
        )
    return " ".join(sentences) or "Nothing was applied."


def format_paths(paths: Iterable[bytes]) -> str:
    return ", ".join(sorted(map(format_path, paths)))


def validate_no_local_edits(repository: Repository, paths: set[bytes]) -> None:
    """Raise `InvalidRequestError` if any of `paths` may differ from HEAD."""
    git = repository.git
    edited_paths = {record[3:] for record in _read_status(git)}
    # `git status` omits files marked assume-unchanged or skip-worktree, whose tag is not `H`.
    index_records = git.read_records("ls-files", "-z", "-v")
    unchecked_paths = {record[2:] for record in index_records if record[:1] != b"H"}
    if affected_paths := paths & (edited_paths | unchecked_paths):
        raise InvalidRequestError(
            "These files have uncommitted changes, or are marked assume-unchanged or "
            f"skip-worktree: {format_paths(affected_paths)}. "
            "Commit or stash the changes, then apply again.",
            code="uncommitted-changes",
        )


def _validate_no_operation_in_progress(repository: Repository) -> None:
    *marker_paths, lock_path = storage.locate_git_paths(
        repository.git, *_OPERATIONS_BY_MARKER, "index.lock"
    )
    for marker_path, operation in zip(marker_paths, _OPERATIONS_BY_MARKER.values(), strict=True):
        if marker_path.exists():
            raise InvalidRequestError(
                f"A {operation} is in progress. Finish or abort it, then apply again.",
                code="git-operation-in-progress",
            )
    if lock_path.exists():
        raise InvalidRequestError(
            f"Another git process holds {lock_path}. Wait for it to exit, or delete "
            "that file if none is running, then apply again.",
            code="index-locked",
        )


def _commit_as_user(
    repository: Repository, step: CommitStep, message: str, timeout_seconds: float, *, signoff: bool
) -> None:
    """Commit only the paths of `step`, with the user's own git config and environment."""
    user_git = Git(repository.root, get_clean_environment()).add_config(
        "core.logAllRefUpdates=true",
        GIT_LITERAL_PATHSPECS="0",
        GIT_REFLOG_ACTION=f"{_REFLOG_ACTION} {step.source}",
    )
    pathspecs = join_records(b":(literal)" + path for path in step.paths)
    with tempfile.NamedTemporaryFile() as message_file:
        Path(message_file.name).write_bytes(message.encode() + b"\n")
        options = ("--quiet", "--only", "--cleanup=whitespace", f"--file={message_file.name}")
        signoff_options = ("--signoff",) if signoff else ()
        arguments = ("commit", *options, *signoff_options, *_STDIN_PATHSPEC_OPTIONS)
        try:
            user_git(*arguments, stdin=pathspecs, timeout_seconds=timeout_seconds)
        except GitError as error:
            raise InvalidRequestError(
                f"`git commit` failed. Fix this error, then apply again:\n{error.detail}",
                code="commit-failed",
            ) from None
        except subprocess.TimeoutExpired:
            raise InvalidRequestError(
                f"`git commit` timed out after {timeout_seconds:g} seconds. A hook or the signing "
                "program may be waiting for input: unlock your key, then apply again.",
                code="commit-timeout",
            ) from None


def _read_status(git: Git) -> list[bytes]:
    return git.read_records("status", "-z", "--porcelain", "--no-renames", "-uno")


def _is_process_running(pid: int) -> bool:
    try:
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
