"""A host's capacity for one capability."""

import asyncio
import time
from contextlib import suppress
from typing import override

from temporalio.worker import (
    CustomSlotSupplier,
    SlotMarkUsedContext,
    SlotPermit,
    SlotReleaseContext,
    SlotReserveContext,
)

from relook.adapters.cluster.messages import SlotStatus
from relook.adapters.executors.messages import FailureReport
from relook.adapters.providers.remote import ProviderOffer
from relook.engine.attempts import MAX_RESET_SECONDS, MIN_RATE_LIMIT_SECONDS, RATE_LIMIT_BACKOFF
from relook.engine.failures import Kind

RECHECK_INTERVAL_SECONDS = 0.5  # For conditions that change without a notification.


class SlotPool(CustomSlotSupplier):
    """Limits running attempts, and lets Temporal poll for another only while a slot is free.

    It counts attempts, not activities: an adopted process, or one whose activity has timed out,
    still has its slot. `provider` is None for checks.
    """

    def __init__(self, provider: ProviderOffer | None, slot_count: int) -> None:
        self.provider = provider
        self._slot_count = slot_count
        self._attempt_keys: set[str] = set()
        self._permit_count = 0  # Polls and activities of the shared queue.
        self._paused_until = 0.0
        self._consecutive_limit_count = 0
        self._loop = asyncio.get_running_loop()
        self._changed = asyncio.Event()

    @property
    def is_paused(self) -> bool:
        return time.time() < self._paused_until

    def get_status(self) -> SlotStatus:
        return SlotStatus(
            provider=self.provider,
            slot_count=self._slot_count,
            running_count=len(self._attempt_keys),
            paused_until=self._paused_until if self.is_paused else None,
        )

    async def wait_for_slot(self, attempt_key: str) -> bool:
        """Give the attempt a slot and return True, or else wait briefly and return False."""
        if len(self._attempt_keys) < self._slot_count:
            self.occupy_slot(attempt_key)
            return True
        await self._wait_for_change()
        return False

    def occupy_slot(self, attempt_key: str) -> None:
        """Count a running attempt, even beyond the limit."""
        self._attempt_keys.add(attempt_key)

    def vacate_slot(self, attempt_key: str) -> None:
        self._attempt_keys.discard(attempt_key)
        self._changed.set()

    def record_call(self, failure: FailureReport | None) -> None:
        """Pause this host's account if the call ended with a rate limit as its `failure`."""
        if failure is None or failure.kind != Kind.LIMIT:
            self._consecutive_limit_count = 0
            return
        now, retry_at = time.time(), failure.retry_at
        self._consecutive_limit_count += not self.is_paused
        if not (retry_at and retry_at < now + MAX_RESET_SECONDS):
            retry_at = now + RATE_LIMIT_BACKOFF.compute_delay_seconds(self._consecutive_limit_count)
        self._paused_until = max(self._paused_until, retry_at, now + MIN_RATE_LIMIT_SECONDS)

    @override
    async def reserve_slot(self, ctx: SlotReserveContext) -> SlotPermit:
        while (
            self.is_paused or max(self._permit_count, len(self._attempt_keys)) >= self._slot_count
        ):
            await self._wait_for_change()
        self._permit_count += 1
        return SlotPermit()

    @override
    def try_reserve_slot(self, ctx: SlotReserveContext) -> SlotPermit | None:
        return None  # Only workflows start activities eagerly.

    @override
    def mark_slot_used(self, ctx: SlotMarkUsedContext) -> None:
        pass

    @override
    def release_slot(self, ctx: SlotReleaseContext) -> None:
        with suppress(RuntimeError):  # The SDK's thread may call it after the loop has closed.
            self._loop.call_soon_threadsafe(self._release_permit)

    def _release_permit(self) -> None:
        self._permit_count -= 1
        self._changed.set()

    async def _wait_for_change(self) -> None:
        self._changed.clear()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._changed.wait(), RECHECK_INTERVAL_SECONDS)
