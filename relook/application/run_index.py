"""Finds runs without opening their stores.

The index has one empty file for each run, named `<created_ns>.<mode>.<identity>.<run_id>`.
"""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from relook.adapters.filesystem import acquire_file_lock
from relook.application.client_context import ClientContext
from relook.application.state_directory import StateDirectory
from relook.engine.errors import InvalidRequestError
from relook.engine.run_directory import RunDirectory, sync_path


class IndexEntry(NamedTuple):
    created_ns: str  # Epoch nanoseconds, padded with zeros so that file names sort by time.
    mode: str
    identity: str
    run_id: str


class RunIndex:
    """The index of one repository's runs."""

    def __init__(self, state_directory: StateDirectory, repository: Path) -> None:
        self._state_directory = state_directory
        self._path = state_directory.get_index_path(repository)

    def iterate_entries(self, mode: str = "*", identity: str = "*") -> Iterator[IndexEntry]:
        """Yield the entries of the existing runs with `mode` and `identity`, newest first."""
        for entry in self._read_entries(mode, identity):
            if self._state_directory.get_run_directory(entry.run_id).exists():
                yield entry

    def find_latest_entry(self, mode: str = "*", identity: str = "*") -> IndexEntry | None:
        return next(self.iterate_entries(mode, identity), None)

    def add_run(self, mode: str, identity: str, run_id: str, run_directory: RunDirectory) -> None:
        runs_path = self._state_directory.runs_path
        runs_path.mkdir(parents=True, exist_ok=True)
        self._path.mkdir(parents=True, exist_ok=True)
        link_path = runs_path / run_id
        if link_path != run_directory.path:
            if link_path.is_dir() and not link_path.is_symlink():
                return  # This run is a copy. The original keeps the id; the copy is named by path.
            _replace_symlink(link_path, run_directory.path)
        entry = IndexEntry(f"{self._compute_creation_time_ns():020}", mode, identity, run_id)
        self._get_entry_path(entry).touch()
        for directory in (runs_path, self._path, self._path.parent, self._state_directory.path):
            sync_path(directory)

    def set_identity(self, entry: IndexEntry, identity: str) -> None:
        self._get_entry_path(entry).rename(self._get_entry_path(entry._replace(identity=identity)))

    def acquire_lock(self) -> AbstractContextManager[None]:
        """Exclude other processes and threads, so that concurrent requests agree on one run."""
        return acquire_file_lock(self._path / "lock")

    def _compute_creation_time_ns(self) -> int:
        """Return a time after that of every entry, even if the clock has been set back."""
        entries = self._read_entries()
        latest_ns = int(entries[0].created_ns) if entries else 0
        return max(time.time_ns(), latest_ns + 1)

    def _get_entry_path(self, entry: IndexEntry) -> Path:
        return self._path / ".".join(entry)

    def _read_entries(self, mode: str = "*", identity: str = "*") -> list[IndexEntry]:
        names = (path.name for path in self._path.glob(f"*.{mode}.{identity}.*"))
        return [IndexEntry(*name.split(".")) for name in sorted(names, reverse=True)]


def _replace_symlink(link_path: Path, target_path: Path) -> None:
    """Also remove the symlink of any deleted run that had `target_path` as its directory."""
    for path in link_path.parent.iterdir():
        if path.is_symlink() and (path == link_path or path.readlink() == target_path):
            path.unlink()
    link_path.symlink_to(target_path)


def list_repository_runs(context: ClientContext) -> list[RunDirectory]:
    """Return the runs of the client's repository, newest first."""
    entries = RunIndex(context.state_directory, context.find_repository()).iterate_entries()
    return [context.state_directory.get_run_directory(entry.run_id) for entry in entries]


def find_run(context: ClientContext, reference: str | None) -> RunDirectory:
    """Return the run whose id, unique id prefix or directory is `reference`.

    An empty `reference` selects the repository's latest run. Raises `InvalidRequestError` unless
    exactly one run matches.
    """
    if not reference:
        return _find_latest_run(context)
    run_directory = RunDirectory((context.working_directory / reference).resolve())
    if run_directory.exists():
        return run_directory
    matches = context.state_directory.list_run_directories(reference.lower())
    if len(matches) > 1:
        raise InvalidRequestError(
            f"{len(matches)} run ids start with {reference!r}; give more of the id",
            code="ambiguous-run-id",
        )
    if not matches:
        raise InvalidRequestError(
            f"no run has the id or directory {reference!r}; see `relook list --all`",
            code="run-not-found",
        )
    return matches[0]


def _find_latest_run(context: ClientContext) -> RunDirectory:
    repository = context.find_repository()
    if not (entry := RunIndex(context.state_directory, repository).find_latest_entry()):
        raise InvalidRequestError(
            f"{repository} has no runs; `relook list --all` shows those of other repositories",
            code="no-runs",
        )
    return context.state_directory.get_run_directory(entry.run_id)
