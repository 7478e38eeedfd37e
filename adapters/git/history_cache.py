"""A cached pack of a repository's older history, which its runs share through hard links.

An entry has exactly the objects that its tips reach. It is used only while the run's commit and
tags still reach every tip, so it never exposes an amended commit or a deleted tag.
"""

import shutil
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import platformdirs

from relook.adapters import filesystem
from relook.adapters.git import storage
from relook.adapters.git.runner import Git, join_lines

MIN_COMMIT_COUNT = 500  # A shorter first-parent history is cheap to pack for each run.
RECENT_COMMIT_COUNT = 100  # These may still be rewritten, so they are not cached.
MAX_AGE_SECONDS = 30 * 24 * 3600
_TIPS_FILE_NAME = "tips"  # It is written last, so an entry without it is incomplete.


def get_history_cache_directory() -> Path:
    return platformdirs.user_cache_path("relook") / "history"


def link_cached_history(git: Git, commit: str, object_directory: Path) -> list[str]:
    """Link a pack of the tags and older ancestors of `commit` into `object_directory`.

    Returns the ids of the pack's tips, or an empty list if the history is short or shallow.
    Raises `GitError` if an object is missing, and `OSError` if the cache is not writable.
    """
    ancestors = git.read_text("rev-list", "--first-parent", commit, "--").split()
    if len(ancestors) < MIN_COMMIT_COUNT or (git.cwd / "shallow").exists():
        return []
    tags = git.read_text("for-each-ref", "--format=%(objectname)", "refs/tags").split()
    cache_directory = get_history_cache_directory()
    cache_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    remove_expired_entries()
    entry = cache_directory / ancestors[-1]  # The root commit identifies the repository.
    with filesystem.acquire_file_lock(entry.with_suffix(".lock")):
        tips = _read_tips(entry)
        if not tips or not {*ancestors, *tags}.issuperset(tips):
            tips = [ancestors[RECENT_COMMIT_COUNT], *tags]
            _write_entry(git, entry, tips)
        storage.link_objects(entry, object_directory)
    return tips


def remove_expired_entries() -> None:
    """Remove the entries that were written more than `MAX_AGE_SECONDS` ago."""
    for entry in get_history_cache_directory().glob("*/"):
        if _is_expired(entry):
            with filesystem.acquire_file_lock(entry.with_suffix(".lock")):
                shutil.rmtree(entry, ignore_errors=True)


def write_pack(git: Git, revisions: Iterable[str], directory: Path, *options: str) -> None:
    """Write the objects that `revisions` select to a durable pack in `directory`."""
    directory.mkdir(parents=True, exist_ok=True)
    # Git renames its temporary files to `directory`, so they must be on that file system.
    git.add_config(
        GIT_OBJECT_DIRECTORY=directory.parent, GIT_ALTERNATE_OBJECT_DIRECTORIES="objects"
    )(
        *("pack-objects", "--quiet", "--revs", "--non-empty", *options),
        *("--delta-base-offset", "--window=0", "--compression=1", str(directory / "pack")),
        stdin=join_lines(revisions),
    )
    filesystem.sync_path(directory)


def _is_expired(entry: Path) -> bool:
    try:
        return time.time() - entry.stat().st_mtime > MAX_AGE_SECONDS
    except FileNotFoundError:  # Another run has removed it.
        return False


def _read_tips(entry: Path) -> list[str]:
    path = entry / _TIPS_FILE_NAME
    return path.read_text().split() if path.exists() and any(entry.glob("pack/*.idx")) else []


def _write_entry(git: Git, entry: Path, tips: Sequence[str]) -> None:
    (entry / _TIPS_FILE_NAME).unlink(missing_ok=True)
    filesystem.remove_path(entry)
    write_pack(git, tips, entry / "pack")
    filesystem.write_atomically(entry / _TIPS_FILE_NAME, "\n".join(tips).encode())
