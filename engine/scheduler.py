"""Decides which job starts next. It does no I/O, and its cost does not grow with the queue."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from relook.engine.failures import Kind, RecoveryAction
from relook.engine.jobs import AnyJob, Attempt, BillingTarget, Fallback
from relook.engine.rows import RateLimit

# A retry that is due later than this was timed by a clock that has since been set back.
MAX_RETRY_DELAY_SECONDS = 60.0


class InterruptedAttempt(NamedTuple):
    """An attempt whose unfinished work is still in the working tree of `slot`."""

    id: str
    slot: int


@dataclass(eq=False)
class QueuedJob:
    """A job that has not completed, with the history of its attempts."""

    key: str
    job: AnyJob
    billing_target: BillingTarget | None = None
    needs_attempt: bool = False  # False for an effect.
    fallback: Fallback | None = None
    fallback_target: BillingTarget | None = None  # Set if the latest attempt calls the fallback.
    interrupted: InterruptedAttempt | None = None  # The latest attempt that ended, if it was.
    attempt_count: int = 0
    retry_count: int = 0
    relaunch_count: int = 0
    prerequisite_count: int = 0
    was_blocked: bool = False
    previous_error: str | None = None
    not_before: float = 0.0
    # The open attempt, its start time, and the hours that the run had spent by then.
    attempt: Attempt | None = None
    started_at: float = 0.0
    hours_before: float = 0.0

    @property
    def provider(self) -> str | None:
        """The provider of the latest attempt, or the job's own before the first."""
        target = self.fallback_target or self.billing_target
        return target.provider if target else None

    def record_attempt(
        self, kind: str | None, detail: str | None, action: str | None, retry_at: float | None
    ) -> None:
        """Update the history with an attempt that gave no result, and its recovery `action`."""
        is_prerequisite = action == RecoveryAction.CONTINUE
        self.prerequisite_count = self.prerequisite_count + 1 if is_prerequisite else 0
        self.retry_count += action == RecoveryAction.RETRY
        self.relaunch_count += action == RecoveryAction.RELAUNCH
        self.was_blocked |= kind == Kind.BLOCKED
        self.not_before = retry_at or 0.0
        if kind == Kind.BAD_REPLY:
            self.previous_error = detail


type _Heap[OrderT] = list[tuple[OrderT, str, QueuedJob]]


class Scheduler:
    """Orders queued jobs by priority, within the limits on workers, groups and providers.

    A concurrency group that `group_limits` omits runs one job at a time. A subgroup that it
    omits has only its group's limit. A provider that `provider_limits` omits is bound only by
    `worker_count`.

    An interrupted job starts before the others, and they take its slot only if no other is free.
    """

    def __init__(
        self,
        worker_count: int,
        group_limits: Mapping[str, int] = frozendict(),
        provider_limits: Mapping[str, int] = frozendict(),
        rate_limits: Iterable[RateLimit] = (),
    ) -> None:
        self.rate_limits = {limit.provider: limit for limit in rate_limits}
        self.running: set[QueuedJob] = set()
        self._worker_count = worker_count
        self._group_limits = group_limits
        self._provider_limits = provider_limits
        self._barriers: dict[str | None, QueuedJob] = {}  # By concurrency group.
        self._running_by_group: Counter[str | None] = Counter()
        self._running_by_subgroup: Counter[str | None] = Counter()
        self._running_by_provider: Counter[str | None] = Counter()
        # The same limits apply to all jobs in one heap, so only its first needs to be tested.
        self._ready: dict[object, _Heap[tuple[bool, float]]] = defaultdict(list)
        self._delayed: _Heap[float] = []
        self._reserved_slots: dict[QueuedJob, int] = {}  # Of the interrupted jobs in the queue.

    def has_jobs(self) -> bool:
        return bool(self.running or self._delayed or any(self._ready.values()))

    def enqueue_job(self, queued: QueuedJob) -> None:
        self._register_barrier(queued)
        if queued.interrupted:
            self._reserved_slots[queued] = queued.interrupted.slot
        heapq.heappush(self._delayed, (queued.not_before, queued.key, queued))

    def dequeue_job(
        self, now: float, *, allow_attempts: bool, allow_billed: bool
    ) -> QueuedJob | None:
        """Mark the best job that can start as running and return it, or return None.

        Effects are always allowed. `allow_billed` applies to attempts that call a provider.
        """
        self._adjust_for_clock_set_back(now)
        self._promote_due_jobs(now)
        if len(self.running) >= self._worker_count:
            return None
        eligible_heaps = [
            heap
            for heap in self._ready.values()
            if heap and self._can_start(heap[0][2], now, allow_attempts, allow_billed)
        ]
        if not eligible_heaps:
            return None
        _, _, queued = heapq.heappop(min(eligible_heaps, key=lambda heap: heap[0]))
        self._reserved_slots.pop(queued, None)
        queued.fallback_target = self._find_fallback_target(queued, now)
        self.mark_running(queued)
        return queued

    def mark_running(self, queued: QueuedJob) -> None:
        self._register_barrier(queued)
        self.running.add(queued)
        self._running_by_group[queued.job.concurrency_group] += 1
        self._running_by_subgroup[queued.job.concurrency_subgroup] += 1
        self._running_by_provider[queued.provider] += 1

    def mark_finished(self, queued: QueuedJob) -> None:
        self.running.remove(queued)
        if queued.job.is_group_barrier:
            del self._barriers[queued.job.concurrency_group]
        self._running_by_group[queued.job.concurrency_group] -= 1
        self._running_by_subgroup[queued.job.concurrency_subgroup] -= 1
        self._running_by_provider[queued.provider] -= 1

    def find_free_slot(self, group: str | None, preferred_slot: int | None = None) -> int:
        """Return a slot below the limit of `group` that none of its open attempts has.

        That is `preferred_slot`, or else the lowest that no interrupted job has reserved, or else
        the lowest.
        """
        used_slots = {
            queued.attempt.slot
            for queued in self.running
            if queued.attempt and queued.job.concurrency_group == group
        }
        reserved_slots = {
            slot
            for queued, slot in self._reserved_slots.items()
            if queued.job.concurrency_group == group
        }
        slot_count = self._group_limits.get(group, 1) if group else self._worker_count
        is_preferred_free = preferred_slot not in used_slots
        if preferred_slot is not None and preferred_slot < slot_count and is_preferred_free:
            return preferred_slot
        candidate_count = min(slot_count, len(used_slots | reserved_slots) + 1)
        free_slots = set(range(candidate_count)) - used_slots
        return min(free_slots - reserved_slots or free_slots)

    def get_next_due_time(self, now: float) -> float | None:
        """Return the next time at which a retry delay or a rate limit ends, if there is one."""
        due_times = [limit.until for limit in self.rate_limits.values() if limit.until > now]
        due_times += [due_time for due_time, _, _ in self._delayed[:1]]
        return min(due_times, default=None)

    def _promote_due_jobs(self, now: float) -> None:
        while self._delayed and not now < self._delayed[0][0] <= now + MAX_RETRY_DELAY_SECONDS:
            _, key, queued = heapq.heappop(self._delayed)
            job = queued.job
            targets = queued.billing_target, queued.fallback
            groups = job.concurrency_group, job.concurrency_subgroup
            heap_key = *targets, *groups, job.is_group_barrier, queued.needs_attempt
            order = queued.interrupted is None, -job.priority
            heapq.heappush(self._ready[heap_key], (order, key, queued))

    def _adjust_for_clock_set_back(self, now: float) -> None:
        """Keep the duration, rather than the end, of a rate limit that starts in the future."""
        for provider, limit in self.rate_limits.items():
            if now < limit.since:
                until = now + limit.until - limit.since
                self.rate_limits[provider] = limit._replace(since=now, until=until)

    def _register_barrier(self, queued: QueuedJob) -> None:
        if queued.job.is_group_barrier:
            self._barriers[queued.job.concurrency_group] = queued

    def _can_start(
        self, queued: QueuedJob, now: float, allow_attempts: bool, allow_billed: bool
    ) -> bool:
        if queued.needs_attempt and not allow_attempts:
            return False
        group = queued.job.concurrency_group
        if group and self._running_by_group[group] >= self._group_limits.get(group, 1):
            return False
        subgroup = queued.job.concurrency_subgroup
        subgroup_limit = self._group_limits.get(subgroup) if subgroup else None
        if subgroup_limit and self._running_by_subgroup[subgroup] >= subgroup_limit:
            return False
        if self._barriers.get(group, queued) is not queued:
            return False
        target = self._find_fallback_target(queued, now) or queued.billing_target
        if target is None:
            return True
        return allow_billed and self._is_provider_available(target.provider, now)

    def _find_fallback_target(self, queued: QueuedJob, now: float) -> BillingTarget | None:
        """Return the target of `queued.fallback` if the job's own provider has a long limit."""
        if not (queued.fallback and queued.billing_target):
            return None
        limit = self.rate_limits.get(queued.billing_target.provider)
        if limit is None or limit.until <= now:
            return None
        is_long = limit.until - limit.since >= queued.fallback.min_wait_seconds
        return queued.fallback.target if is_long else None

    def _is_provider_available(self, provider: str, now: float) -> bool:
        running_count = self._running_by_provider[provider]
        if running_count >= self._provider_limits.get(provider, self._worker_count):
            return False
        rate_limit = self.rate_limits.get(provider)
        return rate_limit is None or (rate_limit.until <= now and running_count == 0)
