"""Takes a run from its stored state to its next stop. Starting and resuming are one code path.

Only the thread that calls `drive_run` touches the store. Each running job has its own thread,
which reports back through the event queue.
"""

import queue
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from relook.engine.attempts import AttemptTracker
from relook.engine.errors import InfrastructureError, InvalidRequestError
from relook.engine.execution import ExecutionResult, run_attempt, run_effect
from relook.engine.failures import BILLED_KINDS, Failure, RecoveryAction
from relook.engine.graph import End
from relook.engine.jobs import AnyJob, AttemptJob, Effect, PrerequisiteCompleted, Question
from relook.engine.log import EventType, RunLog
from relook.engine.ports import AttemptExecutor, Clock
from relook.engine.run import Run
from relook.engine.scheduler import QueuedJob, Scheduler
from relook.engine.status import Code, Status

# During a timed wait, how often to check the drain file and the wall clock, which jumps when the
# machine wakes from sleep.
DRAIN_POLL_INTERVAL_SECONDS = 0.5
HEARTBEAT_SECONDS = 60.0  # How often the hours are saved while nothing else is committed.


@dataclass(frozen=True)
class Stop:
    """Why a driver returned: the run's status, the exit code and the reason for the user."""

    status: Status
    code: Code
    reason: str


DRAINED = Stop(Status.STOPPED, Code.STOPPED, "drained")


@dataclass(frozen=True)
class DriverConfig:
    context: object  # Passed to each job.
    executor: AttemptExecutor[Any, Any]
    log: RunLog
    drain_file: Path
    worker_count: int
    group_limits: Mapping[str, int] = frozendict()  # Jobs at once, by concurrency group.
    provider_limits: Mapping[str, int] = frozendict()  # Calls at once, by provider.
    clock: Clock = time


class Driver:
    def __init__(self, run: Run[Any], config: DriverConfig) -> None:
        self._run, self._store, self._budgets = run, run.store, run.store.budgets
        self._config, self._log, self._clock = config, config.log, config.clock
        self._scheduler = Scheduler(
            config.worker_count,
            config.group_limits,
            config.provider_limits,
            self._store.list_rate_limits(),
        )
        self._attempts = AttemptTracker(self._store, self._scheduler)
        self._event_queue: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._questions: list[Question[Any]] = []
        self._pending_stop: Stop | None = None  # Once it is set, no job starts.
        self._is_draining = False
        self._hours_charged_at = self._heartbeat_at = self._clock.monotonic()

    def drain_workers(self) -> None:
        """Start no more attempts, and let running ones finish. Safe in a signal handler."""
        self._is_draining = True
        self._event_queue.put(partial(self._log.write_event, EventType.DRAIN_STARTED))

    def cancel_workers(self) -> None:
        """Start no more attempts, and end the running ones. Safe in a signal handler."""
        self._is_draining = True
        self._event_queue.put(self._cancel_running_attempts)

    def drive_run(self) -> Stop:
        """Run jobs and take transitions until the run finishes, waits or must stop."""
        self._restore_pending_jobs()
        while True:
            self._store.verify_not_deleted()
            self._start_ready_jobs()
            if not self._scheduler.running and (stop := self._find_stop()):
                return stop
            if self._scheduler.has_jobs():
                self._wait_for_event()
            else:
                self._advance_state()

    def _restore_pending_jobs(self) -> None:
        pending = self._register_jobs(self._run.list_pending_jobs())
        queued_by_key = {queued.key: queued for queued in pending}
        for row in self._store.list_attempts(self._run.transition):
            if row.job in queued_by_key:
                self._attempts.restore_attempt(queued_by_key[row.job], row)
        for queued in pending:
            if queued.attempt:
                self._scheduler.mark_running(queued)
                self._log_attempt(EventType.ATTEMPT_ADOPTED, queued)
                self._start_job_thread(queued)
            else:
                self._scheduler.enqueue_job(queued)

    def _register_jobs(self, jobs: Mapping[str, AnyJob]) -> list[QueuedJob]:
        """Set aside the questions among `jobs`, and return the others for the scheduler."""
        queued_jobs = []
        for key, job in jobs.items():
            if isinstance(job, Question):
                self._questions.append(job)
            elif isinstance(job, AttemptJob):
                billing_target = job.get_billing_target(self._config.context)
                fallback = job.get_fallback(self._config.context)
                queued_jobs.append(
                    QueuedJob(key, job, billing_target, needs_attempt=True, fallback=fallback)
                )
            else:
                queued_jobs.append(QueuedJob(key, job))
        return queued_jobs

    def _enqueue_jobs(self, jobs: Mapping[str, AnyJob]) -> None:
        for queued in self._register_jobs(jobs):
            self._scheduler.enqueue_job(queued)

    def _advance_state(self) -> None:
        self._enqueue_jobs(self._run.advance_state(self._clock.time()))
        self._store.commit_transaction()
        assert self._run.state
        self._log.write_event(
            EventType.STATE_ENTERED, state=self._run.state.name, transition=self._run.transition
        )

    def _start_ready_jobs(self) -> None:
        while self._scheduler.has_jobs() and not self._pending_stop:
            self._charge_hours()
            self._is_draining = self._is_draining or self._config.drain_file.exists()
            queued = self._scheduler.dequeue_job(
                self._clock.time(),
                allow_attempts=not self._is_draining,
                allow_billed=self._budgets.find_exhausted_budget() is None,
            )
            if not queued:
                return
            if queued.needs_attempt:
                self._attempts.open_attempt(queued, self._clock.time())
                self._store.commit_transaction()
                self._log_attempt(EventType.ATTEMPT_LAUNCHED, queued)
            self._start_job_thread(queued)

    def _start_job_thread(self, queued: QueuedJob) -> None:
        if queued.attempt and isinstance(job := queued.job, AttemptJob) and job.input_job_type:
            results = self._run.list_results(job.input_job_type, all_states=True)
            queued.attempt = replace(queued.attempt, input_results=tuple(results))
        threading.Thread(target=self._execute_job, args=[queued], daemon=True).start()

    def _execute_job(self, queued: QueuedJob) -> None:
        """Run `queued` on the current thread, and send its outcome to the driver's thread."""
        job, context = queued.job, self._config.context
        try:
            if isinstance(job, Effect):
                result = run_effect(job, context)
            else:
                assert isinstance(job, AttemptJob)
                assert queued.attempt
                result = run_attempt(job, context, queued.attempt, self._config.executor)
        except BaseException as error:
            self._event_queue.put(partial(self._handle_job_error, queued, error))
        else:
            self._event_queue.put(partial(self._handle_job_result, queued, result))

    def _wait_for_event(self) -> None:
        now = self._clock.time()
        due_time = self._scheduler.get_next_due_time(now)
        if due_time is not None:
            timeout_seconds = min(DRAIN_POLL_INTERVAL_SECONDS, max(0, due_time - now))
        elif self._scheduler.running:
            timeout_seconds = HEARTBEAT_SECONDS
        else:
            timeout_seconds = DRAIN_POLL_INTERVAL_SECONDS
        try:
            handle_event = self._event_queue.get(timeout=timeout_seconds)
        except queue.Empty:
            self._charge_hours()
            if self._clock.monotonic() - self._heartbeat_at >= HEARTBEAT_SECONDS:
                self._heartbeat_at = self._clock.monotonic()
                self._store.commit_transaction()
        else:
            self._store.verify_not_deleted()  # It would be the cause of any error in the event.
            handle_event()

    def _handle_job_result(self, queued: QueuedJob, result: ExecutionResult) -> None:
        now, attempt = self._clock.time(), queued.attempt
        self._scheduler.mark_finished(queued)
        self._charge_hours()
        action = self._attempts.close_attempt(queued, result, now) if attempt else None
        if action in (None, RecoveryAction.GIVE_UP):
            self._enqueue_jobs(self._run.complete_job(queued.key, queued.job, result.value, now))
        else:
            self._scheduler.enqueue_job(queued)
        self._store.commit_transaction()

        fields = _get_log_fields(queued) | {"attempt": attempt and attempt.id}
        write_event = partial(self._log.write_event, **fields)
        if action == RecoveryAction.CONTINUE:
            write_event(EventType.PREREQUISITE_COMPLETED, detail=str(result.value))
        elif isinstance(failure := result.value, Failure):
            failure_fields = {"kind": failure.kind, "detail": failure.detail, "remedy": action}
            write_event(EventType.ATTEMPT_FAILED, **failure_fields)
            if action == RecoveryAction.WAIT and queued.provider:
                until = self._scheduler.rate_limits[queued.provider].until
                self._log.write_event(
                    EventType.PROVIDER_PAUSED, provider=queued.provider, until=until
                )
            elif action == RecoveryAction.STOP:
                self._request_stop(f"{queued.provider or queued.job.label}: {failure}")
        else:
            write_event(EventType.JOB_COMPLETED, **result.usage.model_dump(exclude_none=True))
        self._stop_if_cost_is_unknown(queued, result)

    def _stop_if_cost_is_unknown(self, queued: QueuedJob, result: ExecutionResult) -> None:
        """Stop a run with a usd budget after an attempt that cannot be charged to it."""
        if not (queued.provider and self._budgets.limits["usd"]):
            return
        was_billed = not isinstance(result.value, Failure) or result.value.kind in BILLED_KINDS
        is_prerequisite = isinstance(result.value, PrerequisiteCompleted)
        if was_billed and not is_prerequisite and result.usage.cost_usd is None:
            self._request_stop(
                f"{queued.provider} reported no cost, so the usd budget cannot be enforced;"
                " make it report `cost_usd`, or give it a `price`"
            )

    def _handle_job_error(self, queued: QueuedJob, error: BaseException) -> None:
        """Stop the run. The attempt stays open, so that a resume collects its worker's output."""
        self._scheduler.mark_finished(queued)
        if isinstance(error, InvalidRequestError):
            self._pending_stop = Stop(Status.REFUSED, Code.REFUSED, error.format_message())
        elif isinstance(error, InfrastructureError):
            self._request_stop(f"{queued.job.label}: {error.format_message()}")
        elif isinstance(error, OSError):
            self._request_stop(f"{queued.job.label}: {error}")
        else:
            raise error

    def _request_stop(self, reason: str) -> None:
        self._pending_stop = self._pending_stop or Stop(Status.STOPPED, Code.STOPPED, reason)

    def _find_stop(self) -> Stop | None:
        """Return why the driver must stop now that no job is running, or None to continue."""
        if self._pending_stop:
            return self._pending_stop
        if self._scheduler.has_jobs():
            return DRAINED if self._is_draining else self._find_budget_stop()
        if self._questions:
            return Stop(Status.WAITING, Code.STOPPED, self._questions[0].text)
        if isinstance(state := self._run.state, End):
            status = Status.REFUSED if state.code == Code.REFUSED else Status.FINISHED
            return Stop(status, state.code, self._run.reason)
        return None

    def _find_budget_stop(self) -> Stop | None:
        if (name := self._budgets.find_exhausted_budget()) is None:
            return None
        spent, limit = self._budgets.spent[name], self._budgets.get_limit(name)
        reason = (
            f"the {name} budget is spent ({spent:g} of {limit:g});"
            f" resume with --budget {name}=N to raise it"
        )
        return Stop(Status.STOPPED, Code.STOPPED, reason)

    def _cancel_running_attempts(self) -> None:
        for queued in self._scheduler.running:
            if queued.attempt:
                self._config.executor.cancel_attempt(queued.attempt.id)

    def _charge_hours(self) -> None:
        now = self._clock.monotonic()
        self._budgets.charge_budget("hours", (now - self._hours_charged_at) / 3600)
        self._hours_charged_at = now

    def _log_attempt(self, event_type: EventType, queued: QueuedJob) -> None:
        assert queued.attempt
        attempt_fields = {"attempt": queued.attempt.id, "number": queued.attempt_count}
        self._log.write_event(event_type, **_get_log_fields(queued), **attempt_fields)


def _get_log_fields(queued: QueuedJob) -> dict[str, object]:
    return {"job": queued.key, "label": queued.job.label, "provider": queued.provider}
