"""The kinds of failure of an attempt, and the driver's recovery action for each."""

import random
from dataclasses import dataclass
from enum import StrEnum

from relook.engine.errors import RelookError

MAX_DETAIL_LENGTH = 4000
_MAX_BACKOFF_EXPONENT = 32


class Kind(StrEnum):
    """Why an attempt gave no result."""

    BAD_REPLY = "bad-reply"
    CRASH = "crash"
    TIMEOUT = "timeout"
    STALL = "stall"
    LIMIT = "limit"  # A rate limit, a usage limit or an overloaded service.
    NO_LOGIN = "no-login"
    NO_CREDIT = "no-credit"
    UNKNOWN_MODEL = "unknown-model"
    MISSING_PROGRAM = "missing-program"
    STORAGE = "storage"
    BLOCKED = "blocked"
    REFUSAL = "refusal"  # A safety filter withheld some or all of the model's output.
    INTERRUPTED = "interrupted"
    UNREPEATABLE = "unrepeatable"


class RecoveryAction(StrEnum):
    """What the driver does after an attempt that gave no result."""

    RETRY = "retry"  # Charged to the job's retry budget.
    RELAUNCH = "relaunch"  # Not charged, since the worker did not cause the failure.
    WAIT = "wait"  # Every job of the provider waits.
    STOP = "stop"  # The user must fix the cause, then resume.
    GIVE_UP = "give-up"  # The failure becomes the job's result, for the state to handle.
    CONTINUE = "continue"  # Nothing failed: the attempt was a prerequisite of the next.


DEFAULT_RECOVERY_ACTIONS = frozendict(
    {
        Kind.BAD_REPLY: RecoveryAction.RETRY,
        Kind.CRASH: RecoveryAction.RETRY,
        Kind.TIMEOUT: RecoveryAction.RETRY,
        Kind.STALL: RecoveryAction.RETRY,
        Kind.LIMIT: RecoveryAction.WAIT,
        Kind.NO_LOGIN: RecoveryAction.STOP,
        Kind.NO_CREDIT: RecoveryAction.STOP,
        Kind.UNKNOWN_MODEL: RecoveryAction.STOP,
        Kind.MISSING_PROGRAM: RecoveryAction.STOP,
        Kind.STORAGE: RecoveryAction.STOP,
        Kind.BLOCKED: RecoveryAction.STOP,
        Kind.REFUSAL: RecoveryAction.GIVE_UP,  # A retry has the same prompt and model.
        Kind.INTERRUPTED: RecoveryAction.RELAUNCH,
        Kind.UNREPEATABLE: RecoveryAction.STOP,
    }
)

# After one of these, the model has probably been billed, even if the worker reported no usage.
BILLED_KINDS = frozenset({Kind.BAD_REPLY, Kind.TIMEOUT, Kind.STALL, Kind.REFUSAL})
# The worker's own work may not have caused one of these, so the next attempt may continue it.
CONTINUABLE_KINDS = frozenset(
    {Kind.INTERRUPTED, Kind.LIMIT, Kind.NO_LOGIN, Kind.NO_CREDIT, Kind.STORAGE, Kind.CRASH}
)


class Failure(RelookError):
    """Raised to end an attempt without a result. Its `code` is the value of `kind`.

    `retry_at` is the time at which a rate limit resets, in seconds since the epoch.
    """

    def __init__(self, kind: Kind, detail: str, retry_at: float | None = None) -> None:
        self.kind = kind
        # Workers write the detail, so it may be huge or contain lone surrogates.
        self.detail = detail[:MAX_DETAIL_LENGTH].encode(errors="replace").decode()
        self.retry_at = retry_at
        super().__init__(f"{kind}: {self.detail}", code=str(kind))


@dataclass(frozen=True)
class BackoffPolicy:
    """A delay that doubles with each consecutive failure, with jitter."""

    initial_seconds: float
    max_seconds: float

    def compute_delay_seconds(self, failure_count: int) -> float:
        delay = self.initial_seconds * 2.0 ** min(failure_count - 1, _MAX_BACKOFF_EXPONENT)
        jitter = random.uniform(0, self.initial_seconds / 2)
        return min(delay + jitter, self.max_seconds)
