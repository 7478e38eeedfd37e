"""Locates the review cache, and decides whether a run uses it."""

import os
from contextlib import suppress
from pathlib import Path

from relook.adapters.cache.store import CACHE_DIRECTORY_VARIABLE, CacheStore
from relook.application.state_directory import StateDirectory
from relook.engine.errors import InvalidRequestError
lazy from relook.application.options import CacheOptions, RunOptions


def open_cache_store(state_directory: StateDirectory) -> CacheStore:
    """Return the store in `RELOOK_CACHE_DIR`, or else the one in the state directory."""
    path = os.environ.get(CACHE_DIRECTORY_VARIABLE) or state_directory.path / "cache"
    return CacheStore(Path(path).expanduser().resolve())


def select_cache_directory(
    state_directory: StateDirectory, options: RunOptions, repository: Path
) -> str | None:
    """Return the directory of the cache for a run with `options`, or None if it uses none."""
    if not isinstance(options, CacheOptions) or options.no_cache or options.new:
        return None
    directory = open_cache_store(state_directory).directory
    is_in_state_directory = directory.is_relative_to(state_directory.path)
    if directory.is_relative_to(repository) and not is_in_state_directory:
        raise InvalidRequestError(
            f"{CACHE_DIRECTORY_VARIABLE} is inside the reviewed {repository}, where a change could"
            " forge its entries; set it to a directory outside, or add --no-cache",
            code="cache-in-repository",
        )
    return str(directory)


def prepare_cache_directories(state_directory: StateDirectory, run_cache: str | None) -> list[Path]:
    """Return the caches that a run's commands must not reach, even if the run itself uses none.

    `run_cache` is the run's own. It is created here, since a sandbox denies only existing paths.
    """
    directories = {open_cache_store(state_directory).directory}
    if run_cache:
        directories.add(Path(run_cache))
        with suppress(OSError):  # The run continues without storing anything.
            Path(run_cache).mkdir(mode=0o700, parents=True, exist_ok=True)
    return sorted(filter(os.path.isdir, directories))
