"""Follows one attempt through its activities, until a host completes it or is lost.

An attempt usually has one activity. It gets another, with the next id, if a host declines it or
stops sending heartbeats. In the second case, only that host can take the next one, so a paid call
is never launched twice. A restarted driver uses the same ids.
"""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from pathlib import Path

from temporalio.client import ActivityFailureError, ActivityHandle
from temporalio.exceptions import ApplicationError
from temporalio.exceptions import TimeoutError as ActivityTimeoutError
from temporalio.service import RPCError

from relook.adapters.cluster.connection import (
    ClusterConnection,
    describe_unusable_hosts,
    list_available_slots,
)
from relook.adapters.cluster.leases import CallLease
from relook.adapters.cluster.messages import (
    CANCEL_ACTIVITY,
    CHECKS_CAPABILITY,
    RUN_ACTIVITY,
    Dispatch,
    Outcome,
    OutcomeKind,
    decode_message,
    encode_message,
    get_host_queue,
    get_shared_queue,
)
from relook.adapters.cluster.object_store import ObjectStore
from relook.adapters.cluster.placement import write_attempt_host
from relook.adapters.filesystem import write_atomically
from relook.adapters.process.attempt_directory import AttemptDirectory
from relook.engine.errors import InfrastructureError, InvalidRequestError
from relook.engine.values import Value, replace_fields

POLL_INTERVAL_SECONDS = 0.5  # For the cancel marker, and for the host of a queued activity.
MAX_POLL_INTERVAL_SECONDS = 5.0
CANCEL_DELIVERY_TIMEOUT_SECONDS = 24 * 3600.0  # How long a cancellation waits for an absent host.


class Route(Value):
    """An attempt's current activity. It is stored in the attempt's directory."""

    dispatch: Dispatch
    activity_index: int = 0
    host: str | None = None  # None: any host that has the capability.
    is_pinned: bool = False  # If `host` does not answer, the attempt is lost and not rerouted.


def read_route(directory: AttemptDirectory) -> Route | None:
    path = _get_route_path(directory)
    return decode_message(Route, path.read_bytes()) if path.exists() else None


def write_route(directory: AttemptDirectory, route: Route) -> None:
    write_atomically(_get_route_path(directory), encode_message(route).encode())


def read_stored_outcome(store: ObjectStore, dispatch: Dispatch) -> Outcome | None:
    """Return the outcome of the attempt if a host has completed it."""
    content = store.read_object(dispatch.outcome_key)
    return decode_message(Outcome, content) if content else None


def _get_route_path(directory: AttemptDirectory) -> Path:
    return directory.path / "route.json"


class RemoteAttempt:
    """To cancel it, create the cancel marker of `directory`."""

    def __init__(
        self, connection: ClusterConnection, directory: AttemptDirectory, route: Route
    ) -> None:
        self._connection, self._service = connection, connection.service
        self._settings = connection.settings
        self._directory = directory
        self._route = route
        self._dispatch = route.dispatch

    async def wait_for_outcome(self) -> Outcome:
        """Return a `COMPLETED`, `CANCELLED` or `LOST` outcome.

        Raises the host's error, or `InfrastructureError` if no host has the capability. The attempt
        can then be followed again.
        """
        while True:
            handle = await self._ensure_activity()
            try:
                outcome = await self._handle_outcome(await self._wait_for_activity(handle))
            except ActivityFailureError as error:
                outcome = await self._handle_failure(handle, error.cause)
            except RPCError:  # The server was unavailable, or has lost the activity.
                await asyncio.sleep(POLL_INTERVAL_SECONDS)
                continue
            if outcome:
                return outcome

    async def _ensure_activity(self) -> ActivityHandle[str]:
        route, settings = self._route, self._settings
        queue = get_shared_queue(self._dispatch.capability)
        is_preference = route.host and not route.is_pinned
        timeout_seconds = settings.heartbeat_timeout if is_preference else settings.adoption_grace
        return await self._service.ensure_activity(
            RUN_ACTIVITY,
            encode_message(self._dispatch),
            activity_id=f"{self._dispatch.key}/{route.activity_index}",
            queue=get_host_queue(route.host) if route.host else queue,
            timeout_seconds=timeout_seconds,
        )

    async def _wait_for_activity(self, handle: ActivityHandle[str]) -> Outcome:
        helpers = [self._record_host(handle), self._forward_cancellation(handle)]
        tasks = [asyncio.create_task(_ignore_service_errors(helper)) for helper in helpers]
        try:
            return decode_message(Outcome, await handle.result())
        finally:
            for task in tasks:
                task.cancel()

    async def _record_host(self, handle: ActivityHandle[str]) -> None:
        delay_seconds = POLL_INTERVAL_SECONDS
        while True:
            await asyncio.sleep(delay_seconds)
            if await self._find_host(handle):
                return
            delay_seconds = min(2 * delay_seconds, MAX_POLL_INTERVAL_SECONDS)

    async def _forward_cancellation(self, handle: ActivityHandle[str]) -> None:
        while not self._directory.cancel_marker.exists():
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
        await self._service.retry_call(handle.cancel)

    async def _find_host(self, handle: ActivityHandle[str]) -> str | None:
        """Return and record the host that has taken the activity, if one has."""
        if host := (await self._service.retry_call(handle.describe)).last_worker_identity:
            write_attempt_host(self._directory, host)
        return host or None

    async def _handle_outcome(self, outcome: Outcome) -> Outcome | None:
        """Return the attempt's final outcome, or None after selecting its next activity."""
        match outcome.kind:
            case OutcomeKind.CLAIMED:
                await self._advance_route(outcome.host)
            case OutcomeKind.DECLINED:
                await asyncio.sleep(POLL_INTERVAL_SECONDS)
                await self._advance_route(None)
            case OutcomeKind.FAILED | OutcomeKind.REJECTED:
                await self._advance_route(self._route.host if self._route.is_pinned else None)
                is_rejected = outcome.kind == OutcomeKind.REJECTED
                error_type = InvalidRequestError if is_rejected else InfrastructureError
                raise error_type(f"on {outcome.host}: {outcome.message}", code=outcome.code)
            case _:
                if outcome.host:
                    write_attempt_host(self._directory, outcome.host)
                return outcome
        return None

    async def _handle_failure(
        self, handle: ActivityHandle[str], cause: BaseException | None
    ) -> Outcome | None:
        """Like `_handle_outcome`, for an activity that returned nothing."""
        route = self._route
        started_host = await self._find_host(handle)
        host = started_host or (route.host if route.is_pinned else None)
        if isinstance(cause, ApplicationError):
            failure = Outcome(
                kind=OutcomeKind.FAILED, host=host, message=str(cause), code="host-failed"
            )
            return await self._handle_outcome(failure)
        if self._directory.cancel_marker.exists() or not isinstance(cause, ActivityTimeoutError):
            return await self._abandon_attempt(host, OutcomeKind.CANCELLED)
        if route.is_pinned and not started_host:
            return await self._abandon_attempt(host, OutcomeKind.LOST)
        if not (started_host or route.host):
            await self._verify_capability()
        await self._advance_route(started_host)
        return None

    async def _advance_route(self, pinned_host: str | None) -> None:
        self._route = replace_fields(
            self._route,
            activity_index=self._route.activity_index + 1,
            host=pinned_host,
            is_pinned=pinned_host is not None,
        )
        await asyncio.to_thread(write_route, self._directory, self._route)

    async def _verify_capability(self) -> None:
        hosts, dispatch = await self._connection.fetch_hosts(), self._dispatch
        if all(slots.capability != dispatch.capability for slots in list_available_slots(hosts)):
            name = dispatch.provider or CHECKS_CAPABILITY
            raise InfrastructureError(
                f"no host has offered {name} for {self._settings.adoption_grace:g} s; start"
                f" `relook worker` on one, and resume{describe_unusable_hosts(hosts)}",
                code="no-host",
            )

    async def _abandon_attempt(self, host: str | None, kind: OutcomeKind) -> Outcome:
        """Tell `host` to end the process whenever it returns, and use any result that it stored."""
        dispatch = self._dispatch
        if host is None:
            return Outcome(kind=kind)
        handle = await self._service.ensure_activity(
            CANCEL_ACTIVITY,
            encode_message(dispatch),
            activity_id=f"{dispatch.key}/cancel",
            queue=get_host_queue(host),
            timeout_seconds=CANCEL_DELIVERY_TIMEOUT_SECONDS,
        )
        if kind == OutcomeKind.CANCELLED:
            with suppress(TimeoutError, ActivityFailureError):
                await asyncio.wait_for(handle.result(), self._settings.heartbeat_timeout)
        if dispatch.provider and dispatch.max_call_count:
            lease = CallLease(
                self._service, dispatch.provider, dispatch.max_call_count, dispatch.key
            )
            await lease.release_lease()
        if outcome := await asyncio.to_thread(
            read_stored_outcome, self._connection.store, dispatch
        ):
            return outcome
        return Outcome(kind=kind, host=host, message=f"the host {host} stopped answering")


async def _ignore_service_errors(operation: Awaitable[None]) -> None:
    """The wait for the activity's result meets the same error, and handles it."""
    with suppress(RPCError, InfrastructureError):
        await operation
