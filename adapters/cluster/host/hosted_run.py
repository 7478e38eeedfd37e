"""A host's copy of one run: its code, working trees and attempts.

Besides the directories of a local run, it has:

messages/<digest>       orders and manifests
records/<attempt>/      the dispatch of each attempt, and its outcome once that is uploaded
bundles/<digest>        a marker for each imported bundle
series/<tree>           the id of the latest check in each working tree
setups/<attempt>        a marker for each `setup` that has run here
"""

import os
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from relook.adapters.cluster.host.directory import HostDirectory
from relook.adapters.cluster.host.policy import HostPolicy
from relook.adapters.cluster.messages import (
    ObjectReference,
    RunManifest,
    SetupStep,
    WorkOrder,
    decode_message,
)
from relook.adapters.cluster.object_store import ObjectStore
from relook.adapters.environments.environment import CandidateEnvironment
from relook.adapters.executors.local import LocalExecutor
from relook.adapters.executors.messages import (
    AgentRequest,
    AttemptRequest,
    CheckRequest,
    get_tree_name,
)
from relook.adapters.executors.project_trees import ProjectTrees
from relook.adapters.filesystem import remove_path, sync_path, write_atomically
from relook.adapters.git import bundles, storage
from relook.adapters.git.workspace import Workspace
from relook.adapters.process.launcher import LocalLauncher
from relook.adapters.providers.registry import create_provider
from relook.engine.values import Value, replace_fields

RECORDS_DIRECTORY_NAME = "records"


class HostedRun:
    """Thread-safe. Its methods block."""

    def __init__(
        self, run_id: str, directory: HostDirectory, store: ObjectStore, policy: HostPolicy
    ) -> None:
        self.path = directory.runs_path / run_id
        (self.path / "work").mkdir(mode=0o700, parents=True, exist_ok=True)
        self.workspace = Workspace(self.path / "work")
        self.workspace.remove_stale_locks()  # A killed daemon may have left some.
        self.launcher = LocalLauncher(self.path)
        self._directory, self._store, self._policy = directory, store, policy
        self._lock = threading.Lock()
        self._trees_by_manifest: dict[ObjectReference, tuple[ProjectTrees, RunManifest]] = {}

    def load_order(self, reference: ObjectReference) -> WorkOrder:
        """Return the order at `reference`, once it is validated and its code is present."""
        order = self._load_message(WorkOrder, reference)
        manifest = self._load_message(RunManifest, order.manifest)
        self._policy.validate_order(order, manifest)
        with self._lock:
            is_new_manifest = order.manifest not in self._trees_by_manifest
            if is_new_manifest:
                files = manifest.decode_git_files()
                storage.write_git_directory(self.workspace.git_dir, files, durably=True)
            for bundle in order.bundles:
                self._import_bundle(bundle)
            if is_new_manifest:
                self._trees_by_manifest[order.manifest] = self._create_trees(manifest), manifest
        return order

    def submit_request(
        self, attempt_id: str, request: AttemptRequest, order: WorkOrder
    ) -> LocalExecutor:
        """Launch or adopt `request`, with the host's own provider and sandbox."""
        (trees, manifest), policy = self._trees_by_manifest[order.manifest], self._policy
        providers = {}
        if isinstance(request, AgentRequest):
            provider = create_provider(request.provider, request.model, policy.providers)
            providers[request.role_name] = provider
        else:
            request = self._relocate_commands(request, Path(manifest.target.root))
        executor = LocalExecutor(
            trees, providers, policy.sandbox.pass_env, forge_tokens=policy.withheld_tokens
        )
        if isinstance(request, CheckRequest) and not self.launcher.has_started(attempt_id):
            write_atomically(self._get_series_path(request), attempt_id.encode())
        executor.submit_attempt(attempt_id, request)
        return executor

    def has_series_tree(self, attempt_id: str, order: WorkOrder) -> bool:
        """Return False for a check that continues a series whose tree is not as it was left."""
        request = order.request
        if not isinstance(request, CheckRequest) or request.is_first:
            return True
        path = self._get_series_path(request)
        return path.exists() and path.read_text() in (order.previous_attempt_id, attempt_id)

    def has_run_setup(self, setup: SetupStep) -> bool:
        return (self.path / "setups" / setup.attempt_id).exists()

    def record_setup(self, attempt_id: str) -> None:
        write_atomically(self.path / "setups" / attempt_id, b"")

    def _get_series_path(self, request: CheckRequest) -> Path:
        return self.path / "series" / request.tree_name

    def _load_message[MessageT: Value](
        self, message_type: type[MessageT], reference: ObjectReference
    ) -> MessageT:
        path = self.path / "messages" / reference.digest
        if not path.exists():
            self._store.download_file(reference, path)
        return decode_message(message_type, path.read_bytes())

    def _create_trees(self, manifest: RunManifest) -> ProjectTrees:
        # The driver's path may exist here too, with anything in it.
        target = replace_fields(manifest.target, root=str(self._directory.source_path))
        return ProjectTrees(
            self.path,
            self.workspace,
            target,
            None if manifest.is_unconfined else self._policy.sandbox,
            has_setup=manifest.has_setup,
            checks=manifest.checks,
            trusts_commands=False,
        )

    def _relocate_commands[RequestT: AttemptRequest](
        self, request: RequestT, checkout_root: Path
    ) -> RequestT:
        """Replace the path of the user's checkout with that of the tree, as a local run does."""
        assert not isinstance(request, AgentRequest)
        tree_path = self.workspace.get_tree_path(get_tree_name(request))
        relocate = CandidateEnvironment(checkout_root, tree_path, self.path).relocate_command
        changes: dict[str, object] = {"command": relocate(request.command)}
        if isinstance(request, CheckRequest):
            commands = tuple(map(relocate, request.import_checked_commands))
            changes["import_checked_commands"] = commands
        return replace_fields(request, **changes)

    def _import_bundle(self, bundle: ObjectReference) -> None:
        marker_path = self.path / "bundles" / bundle.digest
        if marker_path.exists():
            return
        cache_path = self._directory.packs_path / bundle.digest
        pack_directory = self.workspace.git_dir / "objects/pack"
        try:
            os.utime(cache_path)
            for path in sorted(cache_path.iterdir(), reverse=True):  # The index is last.
                with suppress(FileExistsError):
                    os.link(path, pack_directory / path.name)
        except FileNotFoundError:
            self._download_bundle(bundle, cache_path)
        sync_path(pack_directory)
        write_atomically(marker_path, b"")

    def _download_bundle(self, bundle: ObjectReference, cache_path: Path) -> None:
        staging_path = Path(tempfile.mkdtemp(dir=self.path))
        try:
            self._store.download_file(bundle, bundle_path := staging_path / "bundle")
            for path in bundles.import_bundle(self.workspace.git, bundle_path):
                os.link(path, staging_path / path.name)
            bundle_path.unlink()
            with suppress(OSError):  # Another run has cached it meanwhile.
                staging_path.rename(cache_path)
        finally:
            remove_path(staging_path)
