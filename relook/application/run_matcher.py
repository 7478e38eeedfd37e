"""Decides whether a request continues an existing run, or needs a new one."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from relook.application.dismissing import has_outdated_dismissals
from relook.application.options import RunOptions
from relook.application.run_identity import (
    compute_identity,
    read_stored_identity,
    refresh_identities,
)
from relook.application.run_index import RunIndex
from relook.application.state_directory import StateDirectory
from relook.application.stored_run import open_run
from relook.engine.errors import InvalidRequestError
from relook.engine.run_directory import RunDirectory
from relook.engine.status import Status, read_status
from relook.workflows.core.mode import Mode
from relook.workflows.core.roles import ProviderSelection, validate_role_assignments
from relook.workflows.core.run_config import RunConfig
from relook.workflows.reporting.model import Report


@dataclass(kw_only=True)
class RunMatcher[ConfigT: RunConfig]:
    """Compares the stored runs of `mode` with the `config` and `options` of one request."""

    state_directory: StateDirectory
    index: RunIndex
    mode: Mode[ConfigT, Report]
    config: ConfigT
    options: RunOptions
    selections: Mapping[str, ProviderSelection]
    repeats_after_dismissal: bool
    notes: list[str] = field(default_factory=list, init=False)  # The differences that it found.

    def find_run(self) -> RunDirectory | None:
        """Return the run to continue, or None. The caller holds the lock of `index`.

        Raises:
            InvalidRequestError: If `options.rundir` has anything but a matching run, or an
                unfinished run conflicts with `options`.
        """
        if self.options.rundir:
            return self._find_run_in(RunDirectory(self.options.rundir.resolve()))
        if self.options.new:
            return None
        identity = compute_identity(self.mode, self.config)
        refresh_identities(self.state_directory, self.index, self.mode.name)
        latest = self.index.find_latest_entry(self.mode.name)
        if latest and latest.identity != identity:
            self.notes.append(f"the target or task differs from that of run {latest.run_id}")
        if not (match := self.index.find_latest_entry(self.mode.name, identity)):
            return None
        run_directory = self.state_directory.get_run_directory(match.run_id)
        return run_directory if self._can_continue(run_directory) else None

    def _find_run_in(self, run_directory: RunDirectory) -> RunDirectory | None:
        """Return None if the directory is unused. Raise if it has anything but a matching run."""
        if not run_directory.exists():
            if not run_directory.lock.exists() and any(run_directory.path.glob("*")):
                raise InvalidRequestError(
                    f"{run_directory.path} contains something that is not a run; name an empty"
                    " directory",
                    code="rundir-not-empty",
                )
            return None
        status = read_status(run_directory)
        if self.options.new:
            cause, code = "--new needs an empty directory", "rundir-not-empty"
        elif status["mode"] != self.mode.name or not self._has_same_identity(run_directory):
            task = f"{status['mode']}: {status['target']}"
            cause, code = f"its target or task ({task}) differs from this one", "target-changed"
        elif not self._can_continue(run_directory):
            cause = (
                "it cannot be continued: it was refused, or its files, providers or cache differ"
            )
            code = "run-not-resumable"
        else:
            return run_directory
        raise InvalidRequestError(
            f"{run_directory.path} contains run {status['id']}, and {cause}; name another --rundir",
            code=code,
        )

    def _has_same_identity(self, run_directory: RunDirectory) -> bool:
        return read_stored_identity(run_directory) == compute_identity(self.mode, self.config)

    def _can_continue(self, run_directory: RunDirectory) -> bool:
        """Return False if a new run should replace this one, and raise if the user must choose."""
        status = read_status(run_directory)
        with open_run(run_directory) as (_, run):
            stored_config: ConfigT = run.plan
        is_finished = status["status"] == Status.FINISHED
        has_tree_changed = stored_config.target.head_tree != self.config.target.head_tree
        is_stale = has_tree_changed and (is_finished or self.mode.needs_current_tree(self.config))
        is_cache_refused = stored_config.cache_directory and not self.config.cache_directory
        if status["status"] == Status.REFUSED or is_stale or is_cache_refused:
            return False
        may_be_outdated = is_finished and self.repeats_after_dismissal
        if may_be_outdated and has_outdated_dismissals(run_directory, self.config.dismissed_claims):
            self.notes.append(f"the dismissals have changed since run {status['id']}")
            return False
        try:
            self._validate_resume(stored_config)
        except InvalidRequestError:
            # In these cases, a new run mixes no results of different providers.
            has_never_started = status["status"] == Status.STOPPED and not status["state"]
            if is_finished or has_never_started:
                return False
            raise
        return True

    def _validate_resume(self, stored_config: ConfigT) -> None:
        validate_role_assignments(stored_config.role_assignments, self.selections)
        if stored_config.unconfined != self.config.unconfined:
            preposition = "with" if stored_config.unconfined else "without"
            raise InvalidRequestError(
                f"this run started {preposition} --unconfined; do the same, or add --new",
                code="confinement-changed",
            )
        if self.config.uses_cluster and not stored_config.uses_cluster:
            raise InvalidRequestError(
                "this run started without --cluster; do the same, or add --new",
                code="cluster-changed",
            )
        self.notes += self.mode.validate_resume(stored_config, self.config)
