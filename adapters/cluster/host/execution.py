"""One attempt on a host. It continues whether or not an activity waits for it."""

import asyncio
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from relook.adapters.cluster.host.hosted_run import RECORDS_DIRECTORY_NAME, HostedRun
from relook.adapters.cluster.host.policy import make_order_error
from relook.adapters.cluster.host.slots import RECHECK_INTERVAL_SECONDS, SlotPool
from relook.adapters.cluster.leases import CallLease
from relook.adapters.cluster.messages import (
    Dispatch,
    Outcome,
    OutcomeKind,
    WorkOrder,
    decode_message,
    encode_message,
    get_run_prefix,
)
from relook.adapters.cluster.object_store import ObjectStore
from relook.adapters.cluster.results import get_response_type, write_result_archive
from relook.adapters.cluster.service import TemporalService
from relook.adapters.executors.local import LocalExecutor
from relook.adapters.executors.messages import (
    AgentRequest,
    AttemptRequest,
    AttemptResponse,
    CheckRequest,
    FailureReport,
    get_tree_name,
)
from relook.adapters.filesystem import remove_path, write_atomically
from relook.adapters.providers.settings import ProviderSettings
from relook.engine.errors import InfrastructureError, InvalidRequestError, RelookError
from relook.engine.execution import POLL_INTERVAL_SECONDS
from relook.engine.failures import Failure
from relook.engine.ports import ExitReason, ProcessExit
from relook.engine.values import replace_fields

DISPATCH_FILE_NAME = "dispatch.json"
OUTCOME_FILE_NAME = "outcome.json"
LEASE_MARGIN_SECONDS = 600.0  # Added to a call's timeout, for its working tree and its upload.


@dataclass
class HostState:
    """What the executions of one host share. Only the event loop's thread changes it."""

    name: str
    service: TemporalService
    store: ObjectStore
    providers: Mapping[str, ProviderSettings]
    is_draining: bool = False
    executions_by_tree: dict[tuple[str, str], AttemptExecution] = field(default_factory=dict)
    setup_locks: defaultdict[str, asyncio.Lock] = field(
        default_factory=lambda: defaultdict(asyncio.Lock)
    )


class AttemptExecution:
    """`pool` is None if the host does not offer the capability, and so can only adopt."""

    def __init__(
        self, host: HostState, run: HostedRun, pool: SlotPool | None, dispatch: Dispatch
    ) -> None:
        self.dispatch = dispatch
        self._host, self._run, self._pool = host, run, pool
        self._attempt_id = dispatch.attempt_id
        self._record_path = run.path / RECORDS_DIRECTORY_NAME / dispatch.attempt_id
        self._directory = run.launcher.folder(dispatch.attempt_id)
        self._is_adopted = run.launcher.has_started(dispatch.attempt_id)
        if pool and self._is_adopted:
            pool.occupy_slot(dispatch.key)
        self.task = asyncio.create_task(self._execute_attempt())

    def cancel_attempt(self) -> None:
        self._directory.cancel_marker.touch()

    async def _execute_attempt(self) -> Outcome:
        try:
            if (self._record_path / OUTCOME_FILE_NAME).exists():
                return decode_message(Outcome, (self._record_path / OUTCOME_FILE_NAME).read_bytes())
            if not self._is_adopted and (outcome := await self._acquire_slot()):
                return outcome
            order = await asyncio.to_thread(self._run.load_order, self.dispatch.order)
            return await self._execute_order(order)
        except (RelookError, OSError) as error:
            is_rejected = isinstance(error, InvalidRequestError)
            return Outcome(
                kind=OutcomeKind.REJECTED if is_rejected else OutcomeKind.FAILED,
                host=self._host.name,
                message=str(error),
                code=error.code if isinstance(error, RelookError) else "os-error",
            )
        finally:
            if self._pool:
                self._pool.vacate_slot(self.dispatch.key)

    async def _execute_order(self, order: WorkOrder) -> Outcome:
        tree_key = self.dispatch.run_id, get_tree_name(order.request)
        lease = self._create_lease()
        try:
            if not self._is_adopted and (outcome := await self._prepare_launch(order, lease)):
                return outcome
            self._host.executions_by_tree[tree_key] = self
            response = await self._run_request(order)
        finally:
            if self._host.executions_by_tree.get(tree_key) is self:
                del self._host.executions_by_tree[tree_key]
            if lease:
                await lease.release_lease()
        if self._pool:
            self._pool.record_call(response.failure)
        return await asyncio.to_thread(self._upload_result, order, response)

    def _find_early_outcome(self) -> Outcome | None:
        """Return why an attempt that has not been launched should not be, if there is a reason."""
        if self._directory.cancel_marker.exists():
            return Outcome(kind=OutcomeKind.CANCELLED, host=self._host.name)
        if self._host.is_draining or self._pool is None or self._pool.is_paused:
            return Outcome(kind=OutcomeKind.DECLINED, host=self._host.name)
        return None

    async def _acquire_slot(self) -> Outcome | None:
        while not (outcome := self._find_early_outcome()):
            assert self._pool
            if await self._pool.wait_for_slot(self.dispatch.key):
                return None
        return outcome

    async def _prepare_launch(self, order: WorkOrder, lease: CallLease | None) -> Outcome | None:
        """Return None once the attempt may be launched here, or else its outcome."""
        self._validate_capability(order)
        is_tree_free = await self._end_superseded_attempt(order)
        if not (is_tree_free and self._run.has_series_tree(self._attempt_id, order)):
            message = f"the host {self._host.name} lacks the working tree of the earlier commands"
            return Outcome(kind=OutcomeKind.LOST, host=self._host.name, message=message)
        await self._ensure_setup(order)
        settings = self._host.providers.get(self.dispatch.provider or "", ProviderSettings())
        while lease and not await lease.try_acquire(settings.timeout + LEASE_MARGIN_SECONDS):
            if outcome := self._find_early_outcome():
                return outcome
            await asyncio.sleep(RECHECK_INTERVAL_SECONDS)
        if self._directory.cancel_marker.exists():
            return self._find_early_outcome()
        return await asyncio.to_thread(self._claim_attempt)

    def _validate_capability(self, order: WorkOrder) -> None:
        """Reject a request for a provider other than the one whose slot it has."""
        assert self._pool
        request, offer = order.request, self._pool.provider
        provider_name = request.provider if isinstance(request, AgentRequest) else None
        if {provider_name, self.dispatch.provider} != {offer.name if offer else None}:
            raise make_order_error(f"{provider_name or 'a command'} as {self.dispatch.capability}")

    async def _end_superseded_attempt(self, order: WorkOrder) -> bool:
        """Take the request's tree, and return False if this attempt is itself superseded.

        Two attempts have one tree only if the driver declared the earlier one lost.
        """
        tree_key = self.dispatch.run_id, get_tree_name(order.request)
        while other := self._host.executions_by_tree.get(tree_key):
            if other.dispatch.submitted_at > self.dispatch.submitted_at:
                return False
            other.cancel_attempt()
            await asyncio.wait([other.task])
        self._host.executions_by_tree[tree_key] = self
        return True

    async def _ensure_setup(self, order: WorkOrder) -> None:
        """Run the `setup` whose output the request expects, if another host ran it."""
        if not ((setup := order.setup) and self._can_run_commands(order.request)):
            return
        request = replace_fields(setup.request, is_repeat=True)  # It may have failed here before.
        async with self._host.setup_locks[self.dispatch.run_id]:
            while not (self._run.has_run_setup(setup) or self._directory.cancel_marker.exists()):
                executor = await asyncio.to_thread(
                    self._run.submit_request, setup.attempt_id, request, order
                )
                response = await self._wait_for_response(executor, setup.attempt_id)
                reason, failure = response.process_exit.reason, response.failure
                was_interrupted = reason in (ExitReason.LOST, ExitReason.CANCELLED)
                if not (was_interrupted or (failure and setup.has_passed)):
                    self._run.record_setup(setup.attempt_id)
                    continue
                remove_path(self._run.launcher.folder(setup.attempt_id).path)
                if failure and not was_interrupted:
                    raise InfrastructureError(
                        "`setup` passed on another host, but failed on this one; install what it"
                        f" needs, and resume: {failure.detail}",
                        code="host-setup-failed",
                    )

    def _can_run_commands(self, request: AttemptRequest) -> bool:
        """Return False if the host's config gives the provider of `request` no shell."""
        offer = self._pool and self._pool.provider
        if not (offer and isinstance(request, AgentRequest)):
            return True
        return offer.has_shell(request.access, request.is_unconfined)

    def _create_lease(self) -> CallLease | None:
        provider, service = self.dispatch.provider, self._host.service
        caps = [self.dispatch.max_call_count, service.settings.caps.get(provider or "")]
        if not (provider and any(caps)):
            return None
        return CallLease(service, provider, min(filter(None, caps)), self.dispatch.key)

    def _claim_attempt(self) -> Outcome | None:
        """Activity ids prevent a second launch only while the server retains them."""
        name = self._host.name
        owner = self._host.store.create_object(self.dispatch.claim_key, name.encode()).decode()
        if owner != name:
            return Outcome(kind=OutcomeKind.CLAIMED, host=owner)
        content = encode_message(self.dispatch).encode()
        write_atomically(self._record_path / DISPATCH_FILE_NAME, content)
        return None

    async def _run_request(self, order: WorkOrder) -> AttemptResponse:
        request = order.request
        try:
            executor = await asyncio.to_thread(
                self._run.submit_request, self._attempt_id, request, order
            )
        except Failure as failure:
            return get_response_type(request)(
                process_exit=ProcessExit(ExitReason.UNLAUNCHABLE),
                failure=FailureReport.from_failure(failure),
            )
        response = await self._wait_for_response(executor, self._attempt_id)
        has_exited = response.process_exit.reason == ExitReason.EXITED
        if isinstance(request, CheckRequest) and request.is_setup and has_exited:
            self._run.record_setup(self._attempt_id)
        return response

    async def _wait_for_response(self, executor: LocalExecutor, attempt_id: str) -> AttemptResponse:
        while True:
            if self._directory.cancel_marker.exists():  # `attempt_id` may be that of its `setup`.
                executor.cancel_attempt(attempt_id)
            poll = asyncio.to_thread(executor.poll_attempt, attempt_id, POLL_INTERVAL_SECONDS)
            if response := await poll:
                return response

    def _upload_result(self, order: WorkOrder, response: AttemptResponse) -> Outcome:
        store, dispatch = self._host.store, self.dispatch
        with tempfile.TemporaryDirectory(dir=self._record_path) as directory:
            path = Path(directory, "result.tar.gz")
            write_result_archive(
                path, order.request, response, self._directory, self._run.workspace
            )
            result = store.upload_file(f"{get_run_prefix(dispatch.run_id)}/results", path)
        outcome = Outcome(
            kind=OutcomeKind.COMPLETED, host=self._host.name, result=result, usage=response.usage
        )
        content = encode_message(outcome).encode()
        store.write_object(dispatch.outcome_key, content)
        write_atomically(self._record_path / OUTCOME_FILE_NAME, content)
        return outcome
