"""Create and update git index files."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from relook.adapters.git.objects import FileVersion
from relook.adapters.git.runner import Git, join_records

SCRATCH_DIRECTORY_PREFIX = "scratch-"


@contextmanager
def create_scratch_index(directory: Path, copy_of: Path | None = None) -> Iterator[Path]:
    """Yield the path of a temporary index below `directory`, copied from `copy_of` if it exists."""
    with tempfile.TemporaryDirectory(prefix=SCRATCH_DIRECTORY_PREFIX, dir=directory) as scratch:
        index_path = Path(scratch, "index")
        if copy_of and copy_of.exists():
            # Git needs the index's mtime to detect a file that was edited in that same second.
            shutil.copy2(copy_of, index_path)
        yield index_path


def add_to_index(git: Git, paths: Iterable[bytes]) -> None:
    """Stage the work tree's files at `paths`, replacing any conflicting directory entries."""
    if records := join_records(paths):
        git("update-index", "--add", "--replace", "-z", "--stdin", stdin=records)


def set_index_entries(git: Git, versions: Mapping[bytes, FileVersion]) -> None:
    """Set each path in `versions` to its mode and blob. An absent version removes the entry."""
    records = (
        f"{version.mode} {version.blob}\t".encode() + path for path, version in versions.items()
    )
    git("update-index", "-z", "--index-info", stdin=join_records(records))


def remove_from_index(git: Git, paths: Iterable[bytes]) -> None:
    if records := join_records(paths):
        git("update-index", "--force-remove", "-z", "--stdin", stdin=records)
