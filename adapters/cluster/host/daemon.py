"""Polls Temporal for attempts, and keeps their activities alive while they run."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from threading import Event

from temporalio import activity
from temporalio.worker import (
    FixedSizeSlotSupplier,
    PollerBehaviorSimpleMaximum,
    Worker,
    WorkerTuner,
)

from relook.adapters.cluster import messages
from relook.adapters.cluster.host.directory import HostDirectory
from relook.adapters.cluster.host.execution import (
    DISPATCH_FILE_NAME,
    OUTCOME_FILE_NAME,
    AttemptExecution,
    HostState,
)
from relook.adapters.cluster.host.hosted_run import RECORDS_DIRECTORY_NAME, HostedRun
from relook.adapters.cluster.host.policy import HostPolicy
from relook.adapters.cluster.host.slots import SlotPool
from relook.adapters.cluster.messages import Dispatch, HostStatus, decode_message, encode_message
from relook.adapters.cluster.object_store import ObjectStore
from relook.adapters.cluster.service import MAX_ACTIVITY_DURATION, TemporalService
from relook.adapters.cluster.settings import ClusterSettings
from relook.adapters.providers.remote import ProviderOffer
from relook.engine.errors import InfrastructureError

HEARTBEAT_INTERVAL_SECONDS = 0.5  # The reply to a heartbeat delivers a cancellation.
DRAIN_POLL_INTERVAL_SECONDS = 0.2
MAINTENANCE_INTERVAL_SECONDS = 300.0
MAX_THREAD_COUNT = 1000  # Each running attempt has one. They start on demand.


@dataclass(frozen=True)
class HostConfig:
    name: str
    directory: HostDirectory
    settings: ClusterSettings
    policy: HostPolicy
    slot_counts: Sequence[tuple[ProviderOffer | None, int]]  # None stands for checks.
    max_cache_bytes: int
    send_note: Callable[[str], None]


def run_host(config: HostConfig, drain_event: Event) -> None:
    """Run attempts until `drain_event` is set and the running ones have been delivered.

    The caller holds the lock of the host's directory.
    """

    async def connect_and_serve() -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(MAX_THREAD_COUNT))
        service = await TemporalService.connect_client(config.settings, config.name)
        await HostDaemon(config, service).serve_attempts(drain_event)

    asyncio.run(connect_and_serve())


class HostDaemon:
    def __init__(self, config: HostConfig, service: TemporalService) -> None:
        self._config, self._service = config, service
        self._store = ObjectStore(config.settings)
        self._state = HostState(config.name, service, self._store, config.policy.providers)
        pools = (SlotPool(offer, slot_count) for offer, slot_count in config.slot_counts)
        self._pools = {pool.get_status().capability: pool for pool in pools}
        self._runs: dict[str, HostedRun] = {}
        self._executions: dict[str, AttemptExecution] = {}  # By the key of their dispatch.
        self._registration_key = f"{messages.HOSTS_PREFIX}/{config.name}"

    async def serve_attempts(self, drain_event: Event) -> None:
        self._adopt_attempts()
        await asyncio.to_thread(self._store.write_object, self._registration_key, b"")
        shared_workers = [
            self._create_worker(messages.get_shared_queue(capability), pool)
            for capability, pool in self._pools.items()
        ]
        # This queue stays open during a drain, for adoptions and cancellations.
        own_worker = self._create_worker(messages.get_host_queue(self._config.name), None)
        tasks = [asyncio.create_task(worker.run()) for worker in (*shared_workers, own_worker)]
        tasks.append(asyncio.create_task(self._run_maintenance()))
        self._config.send_note(f"host {self._config.name} is ready")
        while not drain_event.is_set():
            done, _ = await asyncio.wait(tasks, timeout=DRAIN_POLL_INTERVAL_SECONDS)
            for task in done:  # None ends without an error.
                raise InfrastructureError(
                    f"polling {self._config.settings.address} failed: {task.exception()}",
                    code="cluster-unreachable",
                )
        self._state.is_draining = True
        self._config.send_note("draining: running attempts finish first")
        await asyncio.gather(*(worker.shutdown() for worker in shared_workers))
        while self._executions:
            await asyncio.wait([execution.task for execution in self._executions.values()])
        await own_worker.shutdown()
        await asyncio.to_thread(self._store.delete_objects, [self._registration_key])

    @activity.defn(name=messages.RUN_ACTIVITY)
    async def run_attempt(self, argument: str) -> str:
        execution = self._ensure_execution(decode_message(Dispatch, argument))
        return await _wait_for_execution(execution)

    @activity.defn(name=messages.CANCEL_ACTIVITY)
    async def cancel_attempt(self, argument: str) -> str:
        """End the attempt, and prevent its launch if its delivery is only late."""
        execution = self._ensure_execution(decode_message(Dispatch, argument))
        execution.cancel_attempt()
        return await _wait_for_execution(execution)

    @activity.defn(name=messages.DESCRIBE_ACTIVITY)
    async def describe_host(self, _argument: str) -> str:
        status = HostStatus(
            name=self._config.name,
            version=messages.get_relook_version(),
            allows_unconfined=self._config.policy.allows_unconfined,
            is_draining=self._state.is_draining,
            slots=tuple(pool.get_status() for pool in self._pools.values()),
        )
        return encode_message(status)

    def _create_worker(self, queue: str, pool: SlotPool | None) -> Worker:
        unused_supplier = FixedSizeSlotSupplier(1)
        return Worker(
            self._service.client,
            task_queue=queue,
            activities=[self.run_attempt, self.cancel_attempt, self.describe_host],
            tuner=WorkerTuner.create_composite(
                workflow_supplier=unused_supplier,
                activity_supplier=pool or FixedSizeSlotSupplier(MAX_THREAD_COUNT),
                local_activity_supplier=unused_supplier,
                nexus_supplier=unused_supplier,
            ),
            # Each open poll of a host that has gone silent can still receive a task, and delay it.
            activity_task_poller_behavior=PollerBehaviorSimpleMaximum(1),
            max_heartbeat_throttle_interval=timedelta(seconds=2 * HEARTBEAT_INTERVAL_SECONDS),
            graceful_shutdown_timeout=MAX_ACTIVITY_DURATION,
        )

    def _adopt_attempts(self) -> None:
        """Follow the attempts that an earlier daemon launched, so that they occupy their slots."""
        for path in self._config.directory.runs_path.glob(
            f"*/{RECORDS_DIRECTORY_NAME}/*/{DISPATCH_FILE_NAME}"
        ):
            if not path.with_name(OUTCOME_FILE_NAME).exists():
                dispatch = decode_message(Dispatch, path.read_bytes())
                if self._open_run(dispatch.run_id).launcher.has_started(dispatch.attempt_id):
                    self._ensure_execution(dispatch)

    def _open_run(self, run_id: str) -> HostedRun:
        if run_id not in self._runs:
            config = self._config
            self._runs[run_id] = HostedRun(run_id, config.directory, self._store, config.policy)
        self._runs[run_id].path.touch()
        return self._runs[run_id]

    def _ensure_execution(self, dispatch: Dispatch) -> AttemptExecution:
        if dispatch.key not in self._executions:
            run, pool = self._open_run(dispatch.run_id), self._pools.get(dispatch.capability)
            execution = AttemptExecution(self._state, run, pool, dispatch)
            execution.task.add_done_callback(lambda _: self._forget_execution(execution))
            self._executions[dispatch.key] = execution
        return self._executions[dispatch.key]

    def _forget_execution(self, execution: AttemptExecution) -> None:
        task, dispatch = execution.task, execution.dispatch
        del self._executions[dispatch.key]
        if task.cancelled():
            return
        if error := task.exception():
            summary = repr(error)
        else:
            summary = f"{task.result().kind} {task.result().message}".strip()
        self._config.send_note(f"{dispatch.key} ({dispatch.provider or 'command'}): {summary}")

    async def _run_maintenance(self) -> None:
        while True:
            with suppress(InfrastructureError, OSError):  # The next round tries again.
                await self._prune_cache()
                # A bucket's expiry rule would otherwise remove it.
                await asyncio.to_thread(self._store.write_object, self._registration_key, b"")
            await asyncio.sleep(MAINTENANCE_INTERVAL_SECONDS)

    async def _prune_cache(self) -> None:
        directory, max_size_bytes = self._config.directory, self._config.max_cache_bytes
        for entry in await asyncio.to_thread(
            directory.list_excess_entries, max_size_bytes, self._list_active_run_ids()
        ):
            if entry.name not in self._list_active_run_ids():
                self._runs.pop(entry.name, None)
                self._state.setup_locks.pop(entry.name, None)
                directory.evict_entry(entry)
        await asyncio.to_thread(directory.empty_trash)

    def _list_active_run_ids(self) -> set[str]:
        return {execution.dispatch.run_id for execution in self._executions.values()}


async def _wait_for_execution(execution: AttemptExecution) -> str:
    """Send heartbeats until `execution` ends, and return its outcome as JSON."""
    while not execution.task.done():
        try:
            done, _ = await asyncio.wait([execution.task], timeout=HEARTBEAT_INTERVAL_SECONDS)
            if not done:
                activity.heartbeat()
        except asyncio.CancelledError:
            details = activity.cancellation_details()
            if not (details and details.cancel_requested):
                raise  # The activity timed out. The paid call continues, and is adopted.
            execution.cancel_attempt()
    return encode_message(execution.task.result())
