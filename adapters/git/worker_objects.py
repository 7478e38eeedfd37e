"""The object directory from which the `.git` of a working tree borrows.

A private repository has hard links to all of the user's objects, including stashes and dangling
blobs. This directory has only the history of the refs and of the commits that were checked out. It
is filled on first use, so a run that starts no command never pays for the traversal.
"""

from contextlib import suppress
from pathlib import Path

from relook.adapters import filesystem
from relook.adapters.git.history_cache import link_cached_history, write_pack
from relook.adapters.git.runner import Git, GitError

WORKER_OBJECTS_PATH = "indexes/.objects"  # Beside the git directory. `gc` removes its parent.
_EXPORTED_COMMITS_PATH = "info/exported-commits"


def get_worker_object_directory(git_dir: Path) -> Path:
    return git_dir.parent / WORKER_OBJECTS_PATH


def export_history(git: Git, commit: str) -> Path:
    """Add what `commit` and the refs of `git` reach to the object directory, and return it."""
    directory = get_worker_object_directory(git.cwd)
    record_path = directory / _EXPORTED_COMMITS_PATH
    with filesystem.acquire_file_lock(directory.with_suffix(".lock")):
        exported_commits = record_path.read_text().split() if record_path.exists() else []
        if commit in exported_commits:
            return directory
        tips, excluded_tips = [commit], exported_commits
        if not exported_commits:
            tips += git.read_text("for-each-ref", "--format=%(objectname)").split()
            directory.mkdir(exist_ok=True)
            # A partial clone lacks objects, and a home directory may be read-only.
            with suppress(GitError, OSError):
                excluded_tips = link_cached_history(git, commit, directory)
        revisions = [*tips, *(f"^{tip}" for tip in excluded_tips)]
        write_pack(git, revisions, directory / "pack", "--missing=allow-any")
        filesystem.write_atomically(record_path, "\n".join([*exported_commits, commit]).encode())
    return directory
