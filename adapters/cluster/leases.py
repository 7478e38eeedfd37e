"""A cap on a provider's concurrent calls, across all hosts and runs.

Temporal allows one open activity for each id. So a lease is an activity, on a queue that no host
polls, whose id is one of as many as the cap allows. The server's own concurrency limit for a queue
is accepted and ignored by version 1.31.
"""

from contextlib import suppress
from datetime import timedelta
from functools import partial

from temporalio.client import ActivityExecutionStatus
from temporalio.exceptions import ActivityAlreadyStartedError
from temporalio.service import RPCError

from relook.adapters.cluster.service import NO_RETRIES, TemporalService

LEASE_QUEUE = "relook.leases"


class CallLease:
    """The lease of `holder`, an attempt's key, on one of `max_call_count` calls of `provider`."""

    def __init__(
        self, service: TemporalService, provider: str, max_call_count: int, holder: str
    ) -> None:
        self._service = service
        self._holder = holder
        self._lease_ids = [f"lease/{provider}/{index}" for index in range(max_call_count)]

    async def try_acquire(self, duration_seconds: float) -> bool:
        """Return whether `holder` has a lease. It expires after `duration_seconds`."""
        for lease_id in self._lease_ids:
            holder, _ = await self._read_holder(lease_id)
            if holder is None:
                await self._start_lease(lease_id, duration_seconds)
                holder, _ = await self._read_holder(lease_id)
            if holder == self._holder:
                return True
        return False

    async def release_lease(self) -> None:
        """End every lease that `holder` has. Any process may call this, any number of times."""
        for lease_id in self._lease_ids:
            holder, activity_run_id = await self._read_holder(lease_id)
            if holder == self._holder:
                handle = self._service.client.get_activity_handle(lease_id, run_id=activity_run_id)
                with suppress(RPCError):  # It has just expired.
                    await self._service.retry_call(handle.terminate)

    async def _start_lease(self, lease_id: str, duration_seconds: float) -> None:
        start_activity = partial(
            self._service.client.start_activity,
            "lease",
            self._holder,
            id=lease_id,
            task_queue=LEASE_QUEUE,
            retry_policy=NO_RETRIES,
            schedule_to_close_timeout=timedelta(seconds=duration_seconds),
        )
        with suppress(ActivityAlreadyStartedError):
            await self._service.retry_call(start_activity)

    async def _read_holder(self, lease_id: str) -> tuple[str | None, str | None]:
        """Return the holder of `lease_id` and the id of its activity's run, or None for both."""
        handle = self._service.client.get_activity_handle(lease_id)
        try:
            lease = await self._service.retry_call(partial(handle.describe, include_input=True))
        except RPCError:
            return None, None
        if lease.status != ActivityExecutionStatus.RUNNING:
            return None, None
        (holder,) = await lease.input() or [None]
        return holder, lease.activity_run_id
