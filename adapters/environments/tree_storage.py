"""Stores a run's working trees at a path without whitespace, if the run directory has any.

Many scripts and Makefiles leave `$PWD` unquoted, and so work only at such a path. The run directory
then has symlinks to a storage directory with the same layout, whose `owner` file names the run.
"""

import os
import re
import stat
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import platformdirs

from relook.adapters import filesystem

ENVIRONMENTS_DIRECTORY_NAME = "environments"
# In a storage directory. They must share a file system, since files are renamed between them.
_LINKED_PATHS = ("work/trees", ENVIRONMENTS_DIRECTORY_NAME)
_OWNER_FILE_NAME = "owner"
_MAX_ORPHAN_AGE_SECONDS = 7 * 24 * 3600  # Until then, the run may only have been moved.
_WHITESPACE = re.compile(r"\s")


def get_storage_path(run_path: Path) -> Path:
    """Return the real directory that contains the run's trees, which is usually `run_path`."""
    return (run_path / ENVIRONMENTS_DIRECTORY_NAME).resolve().parent


def prepare_storage(run_path: Path, trees_path: Path, source_root: Path) -> None:
    """Choose where the trees of the run in `run_path` are stored. The caller holds the run's lock.

    `trees_path` is their parent in the run directory. Existing trees stay where they are: a moved
    run keeps them, and a copy of a run gets new ones.
    """
    run_path = run_path.resolve()
    links = [trees_path, run_path / ENVIRONMENTS_DIRECTORY_NAME]
    if all(link.is_symlink() and link.is_dir() for link in links):
        storage_path = get_storage_path(run_path)
        if not (owner := _read_owner(storage_path)):
            return  # The user made these links.
        if owner == run_path or not _is_in_use(storage_path):
            filesystem.write_atomically(storage_path / _OWNER_FILE_NAME, bytes(run_path))
            return
    for link in filter(Path.is_symlink, links):
        link.unlink()
    is_needed = _WHITESPACE.search(str(run_path)) and not _WHITESPACE.search(str(source_root))
    if not is_needed or any(link.exists() for link in links):
        return
    if parent := _create_parent_directory(source_root):
        with filesystem.acquire_file_lock(parent / "mutex"):
            _remove_orphans(parent)
            storage_path = Path(tempfile.mkdtemp(prefix="run-", dir=parent))
            filesystem.write_atomically(storage_path / _OWNER_FILE_NAME, bytes(run_path))
            for path, link in zip(_LINKED_PATHS, links, strict=True):
                (storage_path / path).mkdir(parents=True)
                link.symlink_to(storage_path / path)


def remove_storage(run_path: Path) -> None:
    """Remove any storage directory that the run in `run_path` owns."""
    run_path = run_path.resolve()
    storage_path = get_storage_path(run_path)
    if storage_path != run_path and _read_owner(storage_path) == run_path:
        filesystem.remove_path(storage_path)


def _create_parent_directory(source_root: Path) -> Path | None:
    """Return a private directory for storage directories, or None if there is no usable one."""
    cache_path = platformdirs.user_cache_path("relook").resolve() / "trees"
    for path in (cache_path, Path("/var/tmp").resolve() / f"relook-trees-{os.getuid()}"):
        if _WHITESPACE.search(str(path)) or path.is_relative_to(source_root.resolve()):
            continue
        with suppress(OSError):
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = path.lstat()
            is_private = status.st_uid == os.getuid() and not status.st_mode & 0o077
            if stat.S_ISDIR(status.st_mode) and is_private:
                return path
    return None


def _remove_orphans(parent: Path) -> None:
    """Remove the storage directories in `parent` whose runs were deleted or do not link to them."""
    for storage_path in parent.glob("run-*"):
        with suppress(OSError):
            owner = _read_owner(storage_path)
            is_old = time.time() - storage_path.stat().st_mtime > _MAX_ORPHAN_AGE_SECONDS
            if not _is_in_use(storage_path) and (is_old or (owner and owner.exists())):
                filesystem.remove_path(storage_path)


def _is_in_use(storage_path: Path) -> bool:
    owner = _read_owner(storage_path)
    return owner is not None and get_storage_path(owner) == storage_path


def _read_owner(storage_path: Path) -> Path | None:
    owner_file = storage_path / _OWNER_FILE_NAME
    return Path(os.fsdecode(owner_file.read_bytes())) if owner_file.exists() else None
