"""Runs one job, outside the driver's thread. Nothing here touches the store."""

from dataclasses import dataclass, field
from typing import Any

from relook.engine.failures import Failure
from relook.engine.jobs import AnyAttemptJob, Attempt, Effect, PrerequisiteCompleted
from relook.engine.ports import AttemptExecutor, ProcessExit
from relook.engine.usage import Usage

# An executor returns as soon as an attempt ends. This sets how often it can inspect a running one.
POLL_INTERVAL_SECONDS = 1.0


@dataclass(frozen=True)
class ExecutionResult:
    value: Any  # The job's result, a `Failure` or a `PrerequisiteCompleted`.
    usage: Usage = field(default_factory=Usage)
    process_exit: ProcessExit | None = None


def run_effect(job: Effect[Any, Any], context: object) -> ExecutionResult:
    return ExecutionResult(job.perform(context))


def run_attempt(
    job: AnyAttemptJob, context: object, attempt: Attempt, executor: AttemptExecutor[Any, Any]
) -> ExecutionResult:
    """Run `attempt` to completion and return its result.

    `executor` starts each attempt only once, so this is safe to call again after a driver restart.
    A `Failure` is returned, not raised.
    """
    try:
        executor.submit_attempt(attempt.id, job.build_request(context, attempt))
    except Failure as failure:
        return ExecutionResult(failure)
    while (response := executor.poll_attempt(attempt.id, POLL_INTERVAL_SECONDS)) is None:
        pass
    try:
        value = job.handle_response(context, attempt, response)
    except (Failure, PrerequisiteCompleted) as exception:
        value = exception
    return ExecutionResult(value, response.usage, response.process_exit)
