"""Connects a run to a cluster: its providers, its executor, and the cleanup after it."""

import math
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from relook.adapters.cluster.messages import (
    RunManifest,
    decode_message,
    encode_message,
)
from relook.adapters.cluster.placement import CLUSTER_DIRECTORY_NAME
from relook.adapters.cluster.settings import ClusterSettings
from relook.adapters.cluster.trees import validate_self_contained
from relook.adapters.environments.inventory import find_dependency_paths
from relook.adapters.executors.messages import CheckRequest, CommandRequest
from relook.adapters.filesystem import write_atomically
from relook.adapters.git import bundles, shared_refs
from relook.adapters.process.attempt_directory import AttemptDirectory
from relook.adapters.providers.remote import OfferedProviders, RemoteProvider
from relook.application.cluster import require_cluster_extra
from relook.application.cluster.config import (
    ClusterConfig,
    load_cluster_config,
    make_missing_config_error,
)
from relook.application.settings import load_user_config
from relook.application.state_directory import StateDirectory, compute_digest
from relook.engine.errors import InfrastructureError, InvalidRequestError, RelookError
from relook.engine.failures import Failure, Kind
from relook.engine.run import Run
from relook.engine.values import Value
from relook.workflows.core.context import AnyContext
lazy from relook.adapters.cluster import connection, remote_attempt
lazy from relook.adapters.cluster.code_upload import delete_run_objects
lazy from relook.adapters.cluster.executor import ClusterExecutor
lazy from relook.adapters.cluster.object_store import ObjectStore

_RECORD_PATH = f"{CLUSTER_DIRECTORY_NAME}/run.json"  # In the run directory.
# The surplus waits in Temporal, so that a free slot does not wait for a round trip to the driver.
_ATTEMPTS_PER_SLOT = 1.5


class ClusterRecord(Value):
    """What `cancel` and `gc` need to find the run in its cluster."""

    run_id: str
    config_path: str | None
    history_path: str


class ClusterSession:
    """A connection, with the hosts that answered when it was opened."""

    def __init__(
        self,
        cluster: connection.ClusterConnection,
        config: ClusterConfig,
        user_config_path: Path | None,
        state_directory: StateDirectory,
    ) -> None:
        self._cluster, self._config, self._state_directory = cluster, config, state_directory
        self._find_dependency_paths = cache(find_dependency_paths)
        self._hosts = cluster.list_hosts()
        self._slots = connection.list_available_slots(self._hosts)
        self._hint = connection.describe_unusable_hosts(self._hosts)
        if not self._slots:
            raise InfrastructureError(
                f"the cluster at {config.settings.address} has no host that accepts work; start"
                f" `relook worker` on one{self._hint}",
                code="no-host",
            )
        offers = [slots.provider for slots in self._slots if slots.provider]
        configured = load_user_config(user_config_path).providers
        self.providers = OfferedProviders(offers, configured, self._hint)

    def compute_worker_count(self) -> int:
        """Return the number of concurrent attempts that keeps every slot in use."""
        return math.ceil(_ATTEMPTS_PER_SLOT * sum(slots.slot_count for slots in self._slots))

    def validate_run(self, context: AnyContext, *, requires_checks: bool) -> None:
        """Raise, before any call is paid for, if the hosts cannot do what a local run would."""
        config = context.config
        if not all(isinstance(provider, RemoteProvider) for provider in context.providers.values()):
            raise InvalidRequestError(
                "an adapter file defines commands, which only a host's own config may do; define"
                " them there as providers, and name those with --slots",
                code="conflicting-options",
            )
        confined_hosts = [
            host.name for host in self._hosts if host.slots and not host.allows_unconfined
        ]
        if config.unconfined and confined_hosts:
            raise InfrastructureError(
                f"the host {confined_hosts[0]} was not started with --allow-unconfined",
                code="host-forbids-unconfined",
            )
        if requires_checks:
            self._validate_check(context, config.target.head)

    def _validate_command(
        self, context: AnyContext, request: CheckRequest | CommandRequest
    ) -> None:
        """Raise unless a host can run `request`. An optional one raises `Failure`."""
        if isinstance(request, CommandRequest):
            self._validate_checks_offered()
            return
        try:
            self._validate_check(context, request.commit)
        except RelookError as error:
            if request.is_optional:
                raise Failure(Kind.MISSING_PROGRAM, str(error)) from error
            raise

    def _validate_check(self, context: AnyContext, commit: str) -> None:
        """Raise unless a host can check `commit` with the dependencies that it would have here."""
        config = context.config
        validate_self_contained(context.workspace, commit)
        if not config.setup and (paths := self._find_dependency_paths(Path(config.target.root))):
            raise InvalidRequestError(
                f"the checks would use {paths[0]} from your checkout, which hosts do not receive;"
                " add a `setup` command to relook.toml that installs the dependencies",
                code="cluster-needs-setup",
            )
        self._validate_checks_offered()

    def _validate_checks_offered(self) -> None:
        if all(slots.provider for slots in self._slots):
            raise InfrastructureError(
                f"no host offers checks; start `relook worker --checks 1` on one{self._hint}",
                code="no-host",
            )

    def create_executor(self, run: Run[Any], context: AnyContext) -> ClusterExecutor:
        config, workspace = context.config, context.workspace
        command_lines = [*config.checks, config.setup or ""]
        git_files = shared_refs.read_shared_files(workspace, config.target, command_lines)
        history_path = self._get_history_path(run, git_files.get("shallow", b""))
        record = ClusterRecord(
            # A run's id is unique only among one user's runs.
            run_id=f"{run.id}-{int(config.started_at * 1000):x}",
            config_path=str(self._config.path) if self._config.path else None,
            history_path=str(history_path),
        )
        write_atomically(context.run_path / _RECORD_PATH, encode_message(record).encode())
        manifest = RunManifest(
            target=config.target,
            checks=config.checks,
            has_setup=bool(config.setup),
            is_unconfined=config.unconfined,
            git_files={name: content.decode("latin-1") for name, content in git_files.items()},
        )
        capabilities = {
            slots.provider.name: slots.capability for slots in self._slots if slots.provider
        }
        return ClusterExecutor(
            self._cluster,
            record.run_id,
            context.run_path,
            workspace,
            manifest,
            capabilities,
            history_path,
            validate_command=partial(self._validate_command, context),
        )

    def _get_history_path(self, run: Run[Any], shallow_boundary: bytes) -> Path:
        """Runs share uploaded history only if a commit reaches the same objects in each of them."""
        root = run.plan.target.root
        owner = run.id if bundles.is_partial_clone(Path(root)) else ""
        name = compute_digest(repr([self._config.settings.store, root, shallow_boundary, owner]))
        return self._state_directory.path / "cluster" / "history" / name

    def charge_late_usage(self, run: Run[Any], run_path: Path) -> None:
        """Count the cost of each call that ended after its host was declared lost."""
        for row in run.list_attempts():
            has_usage = (row.input_tokens, row.output_tokens, row.cost_usd) != (None, None, None)
            if row.failure != Kind.INTERRUPTED or has_usage or not row.provider:
                continue
            route = remote_attempt.read_route(AttemptDirectory.from_run_directory(run_path, row.id))
            with suppress(InfrastructureError):  # A failing store must not cost the run's report.
                store = self._cluster.store
                if outcome := route and remote_attempt.read_stored_outcome(store, route.dispatch):
                    run.store.add_late_usage(row.id, row.provider, outcome.usage)
        run.store.commit_transaction()


@contextmanager
def open_cluster_session(
    config_path: Path | None, state_directory: StateDirectory
) -> Iterator[ClusterSession]:
    config = load_cluster_config(config_path, state_directory)
    with connection.open_connection(config.settings) as cluster:
        yield ClusterSession(cluster, config, config_path, state_directory)


def cancel_remote_attempts(run_path: Path, attempt_ids: Sequence[str]) -> None:
    """Return once each attempt has ended or its host is absent. The caller holds the run's lock."""
    directories = [AttemptDirectory.from_run_directory(run_path, item) for item in attempt_ids]
    with connection.open_connection(_load_settings(_read_record(run_path))) as cluster:
        futures = []
        for directory in directories:
            if route := remote_attempt.read_route(directory):
                directory.cancel_marker.touch()
                attempt = remote_attempt.RemoteAttempt(cluster, directory, route)
                futures.append(cluster.start_task(attempt.wait_for_outcome()))
        for future in futures:
            future.result()


def remove_remote_objects(run_path: Path) -> None:
    """Delete the objects of a finished run from the store, and then the run's record of them."""
    if (run_path / _RECORD_PATH).exists():
        record = _read_record(run_path)
        settings = _load_settings(record)
        delete_run_objects(ObjectStore(settings), record.run_id, Path(record.history_path))
    shutil.rmtree(run_path / CLUSTER_DIRECTORY_NAME)


def _read_record(run_path: Path) -> ClusterRecord:
    return decode_message(ClusterRecord, (run_path / _RECORD_PATH).read_bytes())


def _load_settings(record: ClusterRecord) -> ClusterSettings:
    require_cluster_extra()
    config_path = Path(record.config_path) if record.config_path else None
    if settings := load_user_config(config_path).cluster:
        return settings
    raise make_missing_config_error()
