"""The executor that runs attempts on the hosts of a cluster."""

import json
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from functools import cached_property
from pathlib import Path

from relook.adapters.cluster import trees
from relook.adapters.cluster.code_upload import CodeUploader
from relook.adapters.cluster.connection import ClusterConnection, list_available_slots
from relook.adapters.cluster.messages import (
    CHECKS_CAPABILITY,
    Dispatch,
    ObjectReference,
    Outcome,
    OutcomeKind,
    RunManifest,
    SetupStep,
    WorkOrder,
    decode_message,
    encode_message,
    get_run_prefix,
)
from relook.adapters.cluster.placement import (
    CLUSTER_DIRECTORY_NAME,
    read_attempt_host,
    write_attempt_host,
)
from relook.adapters.cluster.remote_attempt import (
    RemoteAttempt,
    Route,
    read_route,
    read_stored_outcome,
    write_route,
)
from relook.adapters.cluster.results import get_response_type, read_result_archive
from relook.adapters.executors.messages import (
    AgentRequest,
    AttemptRequest,
    AttemptResponse,
    CheckRequest,
    CommandRequest,
    FailureReport,
    get_tree_name,
)
from relook.adapters.filesystem import write_atomically
from relook.adapters.git.shared_refs import list_ref_tips
from relook.adapters.git.workspace import Workspace
from relook.adapters.process.attempt_directory import AttemptDirectory
from relook.adapters.process.launcher import LocalLauncher
from relook.engine.failures import DEFAULT_RECOVERY_ACTIONS, Kind, RecoveryAction
from relook.engine.ports import ExitReason, ProcessExit
from relook.engine.values import Value, replace_fields

ABANDONED_MARKER_NAME = "abandoned"  # In the directory of an attempt whose host gave no result.


class TreeRecord(Value):
    """The latest check that ran in a working tree, and the latest `setup`."""

    host: str | None = None
    attempt_id: str | None = None
    setup: SetupStep | None = None


class ClusterExecutor:
    """An `AttemptExecutor`. `capabilities` has the capability of each provider, by its name.

    `validate_command` raises a `RelookError` if the hosts cannot run its argument.

    Each attempt is used by one thread, and several attempts can run at once.
    """

    def __init__(
        self,
        connection: ClusterConnection,
        run_id: str,
        run_path: Path,
        workspace: Workspace,
        manifest: RunManifest,
        capabilities: Mapping[str, str],
        history_path: Path,
        *,
        validate_command: Callable[[CheckRequest | CommandRequest], None],
    ) -> None:
        self._validate_command = validate_command
        self._connection, self._store = connection, connection.store
        self._run_id, self._run_path, self._workspace = run_id, run_path, workspace
        self._manifest, self._capabilities = manifest, capabilities
        ref_tips = list_ref_tips(manifest.decode_git_files())
        self._uploader = CodeUploader(
            self._store, workspace, run_id, run_path, history_path, ref_tips
        )
        self._get_directory = LocalLauncher(run_path).folder
        self._attempts: dict[str, tuple[AttemptRequest, Future[Outcome]]] = {}
        (run_path / CLUSTER_DIRECTORY_NAME).mkdir(exist_ok=True)

    def submit_attempt(self, attempt_id: str, request: AttemptRequest) -> None:
        directory = self._get_directory(attempt_id)
        route = read_route(directory)
        future: Future[Outcome] = Future()
        if route is None and directory.cancel_marker.exists():
            future.set_result(Outcome(kind=OutcomeKind.CANCELLED))
        elif route and (outcome := read_stored_outcome(self._store, route.dispatch)):
            # After a day, Temporal and the host may both have deleted their record of the attempt.
            write_attempt_host(directory, outcome.host or "")
            future.set_result(outcome)
        else:
            if route is None and not isinstance(request, AgentRequest):
                self._validate_command(request)
            _write_inputs(directory, request)
            order = self._upload_order(request)  # Again after a restart, as objects can expire.
            route = route or self._choose_route(attempt_id, request, order)
            route = replace_fields(route, dispatch=replace_fields(route.dispatch, order=order))
            write_route(directory, route)
            attempt = RemoteAttempt(self._connection, directory, route)
            future = self._connection.start_task(attempt.wait_for_outcome())
        self._attempts[attempt_id] = request, future

    def poll_attempt(self, attempt_id: str, timeout_seconds: float) -> AttemptResponse | None:
        request, future = self._attempts[attempt_id]
        if not wait([future], timeout_seconds).done:
            return None
        del self._attempts[attempt_id]
        outcome, directory = future.result(), self._get_directory(attempt_id)
        if outcome.result is None:
            (directory.path / ABANDONED_MARKER_NAME).touch()
            return _build_interrupted_response(request, outcome)
        with tempfile.TemporaryDirectory(dir=directory.path) as temporary_directory:
            archive_path = Path(temporary_directory, "result.tar.gz")
            self._store.download_file(outcome.result, archive_path)
            response = read_result_archive(archive_path, request, directory, self._workspace)
        if isinstance(request, CheckRequest):
            self._record_check(attempt_id, request, response, outcome.host)
        return replace_fields(response, failure=self._attribute_failure(request, response, outcome))

    def cancel_attempt(self, attempt_id: str) -> None:
        self._get_directory(attempt_id).cancel_marker.touch()

    @cached_property
    def _manifest_reference(self) -> ObjectReference:
        return self._upload_message(self._manifest)

    def _upload_message(self, message: Value) -> ObjectReference:
        prefix = f"{get_run_prefix(self._run_id)}/orders"
        return self._store.upload_bytes(prefix, encode_message(message).encode())

    def _upload_order(self, request: AttemptRequest) -> ObjectReference:
        target, setup_tree = self._manifest.target, trees.find_setup_tree(request)
        order = WorkOrder(
            request=request,
            manifest=self._manifest_reference,
            bundles=self._uploader.upload_commits([target.base, target.head, request.commit]),
            previous_attempt_id=self._read_tree_record(get_tree_name(request)).attempt_id,
            setup=self._read_tree_record(setup_tree).setup if setup_tree else None,
        )
        return self._upload_message(order)

    def _choose_route(
        self, attempt_id: str, request: AttemptRequest, order: ObjectReference
    ) -> Route:
        provider = request.provider if isinstance(request, AgentRequest) else None
        dispatch = Dispatch(
            run_id=self._run_id,
            attempt_id=attempt_id,
            capability=self._capabilities[provider] if provider else CHECKS_CAPABILITY,
            order=order,
            submitted_at=time.time(),
            provider=provider,
            max_call_count=self._connection.settings.caps.get(provider or ""),
        )
        host = None
        if isinstance(request, CheckRequest) and not request.is_first:
            host = self._read_tree_record(request.tree_name).host  # It has the series' tree.
        elif isinstance(request, AgentRequest) and request.interrupted_attempt_id:
            host = self._find_transcript_host(request.interrupted_attempt_id)
        return Route(dispatch=dispatch, host=host)

    def _find_transcript_host(self, interrupted_attempt_id: str) -> str | None:
        directory = AttemptDirectory.from_run_directory(self._run_path, interrupted_attempt_id)
        if (directory.path / ABANDONED_MARKER_NAME).exists():
            return None
        return read_attempt_host(self._run_path, interrupted_attempt_id)

    def _get_tree_record_path(self, tree_name: str) -> Path:
        return self._run_path / CLUSTER_DIRECTORY_NAME / "trees" / f"{tree_name}.json"

    def _read_tree_record(self, tree_name: str) -> TreeRecord:
        path = self._get_tree_record_path(tree_name)
        return decode_message(TreeRecord, path.read_bytes()) if path.exists() else TreeRecord()

    def _record_check(
        self, attempt_id: str, request: CheckRequest, response: AttemptResponse, host: str | None
    ) -> None:
        setup = self._read_tree_record(request.tree_name).setup
        if request.is_setup and response.process_exit.reason == ExitReason.EXITED:
            setup = SetupStep(
                attempt_id=attempt_id, request=request, has_passed=response.failure is None
            )
        record = TreeRecord(host=host, attempt_id=attempt_id, setup=setup)
        path = self._get_tree_record_path(request.tree_name)
        write_atomically(path, encode_message(record).encode())

    def _attribute_failure(
        self, request: AttemptRequest, response: AttemptResponse, outcome: Outcome
    ) -> FailureReport | None:
        """Name the host in a failure that is its own, and keep its rate limit from other hosts."""
        failure = response.failure
        needs_host_name = failure and DEFAULT_RECOVERY_ACTIONS[failure.kind] in (
            RecoveryAction.STOP,
            RecoveryAction.WAIT,
        )
        if not (failure and needs_host_name):
            return failure
        failure = replace_fields(failure, detail=f"on {outcome.host}: {failure.detail}")
        if not (failure.kind == Kind.LIMIT and isinstance(request, AgentRequest)):
            return failure
        reset_times = [
            slots.paused_until
            for slots in list_available_slots(self._connection.list_hosts())
            if slots.capability == self._capabilities[request.provider]
        ]
        if None in reset_times and len(reset_times) > 1:
            return FailureReport(kind=Kind.INTERRUPTED, detail=failure.detail)
        earliest_reset_at = min(filter(None, reset_times), default=failure.retry_at)
        return replace_fields(failure, retry_at=earliest_reset_at)


def _write_inputs(directory: AttemptDirectory, request: AttemptRequest) -> None:
    """Write the files that `relook logs` shows, and that a local attempt would have."""
    if isinstance(request, AgentRequest):
        directory.prompt.write_text(request.prompt, encoding="utf-8")
        directory.task.write_text(json.dumps(request.task), encoding="utf-8")


def _build_interrupted_response(request: AttemptRequest, outcome: Outcome) -> AttemptResponse:
    reason = ExitReason.LOST if outcome.kind == OutcomeKind.LOST else ExitReason.CANCELLED
    detail = outcome.message or "the attempt was cancelled"
    failure = FailureReport(kind=Kind.INTERRUPTED, detail=detail)
    return get_response_type(request)(process_exit=ProcessExit(reason), failure=failure)
