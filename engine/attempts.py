"""The accounting of attempts: what each is charged, and what follows when one fails."""

import os
from dataclasses import asdict

from relook.engine.execution import ExecutionResult
from relook.engine.failures import CONTINUABLE_KINDS, BackoffPolicy, Failure, Kind, RecoveryAction
from relook.engine.jobs import (
    AnyAttemptJob,
    Attempt,
    AttemptJob,
    BillingTarget,
    PrerequisiteCompleted,
)
from relook.engine.rows import AttemptRow, RateLimit
from relook.engine.scheduler import (
    MAX_RETRY_DELAY_SECONDS,
    InterruptedAttempt,
    QueuedJob,
    Scheduler,
)
from relook.engine.store import Store

# The interruptions of one job after which the run stops. A budget named `launches` overrides it.
MAX_RELAUNCH_COUNT = 8
RETRY_BACKOFF = BackoffPolicy(initial_seconds=0.5, max_seconds=MAX_RETRY_DELAY_SECONDS)
# For a rate limit whose reset time is unknown.
RATE_LIMIT_BACKOFF = BackoffPolicy(initial_seconds=30.0, max_seconds=3600.0)
MAX_RESET_SECONDS = 32 * 24 * 3600  # Quotas are monthly at most, so a later reset is a mistake.
MIN_RATE_LIMIT_SECONDS = 1.0  # A reset time in the past must not cause a stream of calls.


class AttemptTracker:
    """Opens and closes attempts. Each method adds to the store's open transaction."""

    def __init__(self, store: Store, scheduler: Scheduler) -> None:
        self._store = store
        self._budgets = store.budgets
        self._scheduler = scheduler

    def restore_attempt(self, queued: QueuedJob, row: AttemptRow) -> None:
        """Add a stored attempt to the history of `queued`. Call it in the order of the attempts."""
        queued.attempt_count += 1
        if row.ended_at is None:
            if row.provider and row.provider != queued.provider:
                queued.fallback_target = BillingTarget(row.task_type or "", row.provider, row.model)
            self._set_open_attempt(queued, row)
        else:
            queued.record_attempt(row.failure, row.detail, row.recovery_action, row.retry_at)
            queued.interrupted = _find_interruption(row.id, row.slot, row.failure)

    def open_attempt(self, queued: QueuedJob, now: float) -> None:
        """Store a new attempt. Its call is charged before the launch, so no restart refunds it."""
        queued.attempt_count += 1
        target = queued.fallback_target or queued.billing_target
        previous_slot = queued.interrupted.slot if queued.interrupted else None
        row = AttemptRow(
            id=os.urandom(8).hex(),
            job=queued.key,
            number=queued.attempt_count,
            label=queued.job.label,
            slot=self._scheduler.find_free_slot(queued.job.concurrency_group, previous_slot),
            started_at=now,
            hours_before=self._budgets.spent["hours"],
            **(asdict(target) if target else {}),
        )
        self._set_open_attempt(queued, row)
        if target:
            self._budgets.charge_budget("calls")
        self._store.add_attempt(row)

    def close_attempt(
        self, queued: QueuedJob, result: ExecutionResult, now: float
    ) -> RecoveryAction | None:
        """Store the end of the open attempt. Return its recovery action, or None on success."""
        assert queued.attempt
        failure = result.value if isinstance(result.value, Failure) else None
        action, retry_at = None, None
        if failure:
            action = self._choose_recovery_action(queued, failure)
            if action == RecoveryAction.RETRY and failure.kind != Kind.BAD_REPLY:
                retry_at = now + RETRY_BACKOFF.compute_delay_seconds(queued.retry_count + 1)
            queued.record_attempt(failure.kind, failure.detail, action, retry_at)
            retry_budget = _get_attempt_job(queued).retry_budget
            self._budgets.raise_high_water_mark(retry_budget, queued.retry_count)
        elif isinstance(result.value, PrerequisiteCompleted):
            action = RecoveryAction.CONTINUE
            queued.record_attempt(None, None, action, None)

        process_exit = result.process_exit
        seconds = process_exit.seconds if process_exit else 0.0
        # A worker's time counts even if no driver was alive while it ran.
        self._budgets.raise_high_water_mark("hours", queued.hours_before + seconds / 3600)
        if queued.provider:
            self._budgets.charge_budget("tokens", result.usage.tokens)
            self._budgets.charge_budget("usd", result.usage.cost_usd or 0)
            self._store.add_spend(queued.provider, result.usage)
            self._update_rate_limit(queued.provider, queued.started_at, failure, now)
        self._store.end_attempt(
            queued.attempt.id,
            result.usage,
            ended_at=(process_exit and process_exit.ended_at) or now,
            seconds=seconds,
            failure=failure,
            recovery_action=action,
            retry_at=retry_at,
        )
        kind = failure.kind if failure else None
        queued.interrupted = _find_interruption(queued.attempt.id, queued.attempt.slot, kind)
        queued.attempt = None
        return action

    def _set_open_attempt(self, queued: QueuedJob, row: AttemptRow) -> None:
        retry_limit = self._budgets.get_limit(_get_attempt_job(queued).retry_budget)
        has_usd_limit = self._budgets.limits["usd"] is not None
        queued.attempt = Attempt(
            id=row.id,
            slot=row.slot,
            is_last=queued.retry_count >= retry_limit,
            previous_error=queued.previous_error,
            is_repeat=queued.attempt_count > 1,
            prerequisite_count=queued.prerequisite_count,
            interrupted_attempt_id=queued.interrupted.id if queued.interrupted else None,
            fallback_target=queued.fallback_target,
            remaining_usd=self._budgets.get_remaining("usd") if has_usd_limit else None,
        )
        queued.started_at, queued.hours_before = row.started_at, row.hours_before

    def _choose_recovery_action(self, queued: QueuedJob, failure: Failure) -> RecoveryAction:
        assert queued.attempt
        action = _get_attempt_job(queued).get_recovery_action(failure.kind)
        if action == RecoveryAction.RETRY and queued.attempt.is_last:
            return RecoveryAction.GIVE_UP
        if failure.kind == Kind.BLOCKED and queued.was_blocked:
            return RecoveryAction.GIVE_UP  # The run has already stopped once for this job.
        relaunch_limit = self._budgets.limits.get("launches", MAX_RELAUNCH_COUNT) or 0
        if action == RecoveryAction.RELAUNCH and queued.relaunch_count >= relaunch_limit:
            return RecoveryAction.STOP
        return action

    def _update_rate_limit(
        self, provider: str, started_at: float, failure: Failure | None, now: float
    ) -> None:
        previous = self._scheduler.rate_limits.get(provider)
        # A call that was in flight when the limit began gives no information about its reset.
        is_probe = previous is not None and started_at > previous.since
        if failure and failure.kind == Kind.LIMIT:
            count = previous.consecutive_count + is_probe if previous else 1
            if failure.retry_at and failure.retry_at < now + MAX_RESET_SECONDS:
                until = failure.retry_at
            elif previous and not is_probe:
                until = previous.until
            else:
                until = now + RATE_LIMIT_BACKOFF.compute_delay_seconds(count)
            min_seconds = MIN_RATE_LIMIT_SECONDS * 2 ** min(count - 1, 12)
            earliest = now + min(min_seconds, RATE_LIMIT_BACKOFF.max_seconds)
            until = max(until, earliest, previous.until if previous else 0)
            self._scheduler.rate_limits[provider] = RateLimit(provider, now, until, count)
            self._store.set_rate_limit(self._scheduler.rate_limits[provider])
        elif is_probe and (not failure or failure.kind in (Kind.BAD_REPLY, Kind.REFUSAL)):
            del self._scheduler.rate_limits[provider]
            self._store.clear_rate_limit(provider)


def _find_interruption(attempt_id: str, slot: int, kind: str | None) -> InterruptedAttempt | None:
    return InterruptedAttempt(attempt_id, slot) if kind in CONTINUABLE_KINDS else None


def _get_attempt_job(queued: QueuedJob) -> AnyAttemptJob:
    assert isinstance(queued.job, AttemptJob)
    return queued.job
