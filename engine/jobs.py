"""Jobs, through which a graph does all of its I/O: attempts, effects and questions.

A job is stored data. `ContextT` is the type of the object that the engine passes to each job.
`ResultT` is the type of its result, and is always the last type argument of a job's base class.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, ClassVar, override

from pydantic import TypeAdapter

from relook.engine.failures import DEFAULT_RECOVERY_ACTIONS, Kind, RecoveryAction
from relook.engine.launcher_executor import CommandFactory, ProcessResponse
from relook.engine.ports import Command, ProcessExit
from relook.engine.values import StoredModel

_JOB_TYPES: dict[str, type[AnyJob]] = {}


class Job[ResultT](StoredModel):
    # If true, no other job of its concurrency group starts until it has completed.
    is_group_barrier: ClassVar[bool] = False

    @override
    def __init_subclass__(cls, name: str = "", **options: Any) -> None:
        super().__init_subclass__(name=name, **options)
        if name and _JOB_TYPES.setdefault(name, cls) is not cls:
            other_name = _JOB_TYPES[name].__name__
            raise TypeError(f"{cls.__name__} and {other_name} are both named {name!r}")

    @property
    def label(self) -> str:
        """The description of the job in progress output."""
        return self.type_name

    @property
    def concurrency_group(self) -> str | None:
        """Jobs of one group run one at a time, unless the driver has a higher limit for it."""
        return None

    @property
    def concurrency_subgroup(self) -> str | None:
        """A part of `concurrency_group`, for which the driver may have a lower limit."""
        return None

    @property
    def priority(self) -> float:
        """Of the jobs that can start, the one with the highest priority starts first."""
        return 0

    @property
    def precomputed_result(self) -> ResultT | None:
        """A result that the job's fields determine. With one, it completes when it is queued."""
        return None

    def then(self, result: ResultT) -> Sequence[AnyJob]:
        """Return follow-up jobs, which are queued in the transaction that stores `result`.

        This must be a pure function.
        """
        return ()


AnyJob = Job[Any]


@dataclass(frozen=True)
class BillingTarget:
    """The provider that an attempt calls. Such an attempt counts against the global budgets."""

    task_type: str
    provider: str
    model: str | None


@dataclass(frozen=True)
class Fallback:
    """What a job calls while its own provider has a rate limit of `min_wait_seconds` or more."""

    target: BillingTarget
    min_wait_seconds: float


@dataclass(frozen=True)
class Attempt:
    """One try at an `AttemptJob`."""

    id: str  # Random, so that a path made from it reveals nothing to a worker.
    slot: int  # No other open attempt of its concurrency group has it. Below the group's limit.
    is_last: bool  # No retry is left, so the valid parts of an invalid reply should be kept.
    previous_error: str | None  # Why the previous reply was rejected.
    is_repeat: bool = False  # An earlier attempt may have left its work half done.
    prerequisite_count: int = 0  # The prerequisite attempts that directly precede this one.
    input_results: tuple[Any, ...] = ()  # The stored results of the job's `input_job_type`.
    # The previous attempt, if it failed with one of `CONTINUABLE_KINDS`.
    interrupted_attempt_id: str | None = None
    fallback_target: BillingTarget | None = None  # Set if it replaces the job's own provider.
    remaining_usd: float | None = None  # Of the usd budget, if the run has one.


class PrerequisiteCompleted(Exception):
    """Raised for an attempt that only prepared for the next one, which then starts at once.

    It is a signal to the driver, not an error, and it uses no retry.
    """


class AttemptJob[ContextT, RequestT, ResponseT, ResultT](Job[ResultT]):
    """Work that an executor runs at most once for each attempt, and that outlives the driver."""

    retry_budget: ClassVar[str] = "retries"
    # Each attempt gets the successful results of this type, from every state, oldest first. This
    # does not delay the job: to wait for one of them, make that a barrier of the same group.
    input_job_type: ClassVar[type[AnyJob] | None] = None

    @abstractmethod
    def build_request(self, context: ContextT, attempt: Attempt) -> RequestT:
        """Return the request for `attempt`. A driver that adopts it builds the request again."""

    @abstractmethod
    def handle_response(self, context: ContextT, attempt: Attempt, response: ResponseT) -> ResultT:
        """Return the result, or raise `Failure`. Repeated if the driver dies before the commit."""

    def get_billing_target(self, context: ContextT) -> BillingTarget | None:
        return None

    def get_fallback(self, context: ContextT) -> Fallback | None:
        """A job that returns one must call `Attempt.fallback_target` when that is set."""
        return None

    def get_recovery_action(self, kind: Kind) -> RecoveryAction:
        return DEFAULT_RECOVERY_ACTIONS[kind]


AnyAttemptJob = AttemptJob[Any, Any, Any, Any]


class Process[ContextT, ResultT](AttemptJob[ContextT, CommandFactory, ProcessResponse, ResultT]):
    """A program on the driver's machine, for a graph that `run_graph` runs."""

    is_call: ClassVar[bool] = True  # Whether each attempt counts against the global budgets.

    @abstractmethod
    def prepare(self, context: ContextT, attempt: Attempt, /) -> Command:
        """Return the command. Repeated if the driver dies before the launch, but never after it."""

    @abstractmethod
    def collect(self, context: ContextT, attempt: Attempt, process_exit: ProcessExit, /) -> ResultT:
        """Return the result, or raise `Failure`. Repeated if the driver dies before the commit."""

    @override
    def get_billing_target(self, context: ContextT) -> BillingTarget | None:
        return BillingTarget(self.type_name, self.type_name, None) if self.is_call else None

    @override
    def build_request(self, context: ContextT, attempt: Attempt) -> CommandFactory:
        return partial(self.prepare, context, attempt)

    @override
    def handle_response(
        self, context: ContextT, attempt: Attempt, response: ProcessResponse
    ) -> ResultT:
        return self.collect(context, attempt, response.process_exit)


class Effect[ContextT, ResultT](Job[ResultT]):
    """Work in the driver's own process. A crash may repeat it, so it must be idempotent."""

    @abstractmethod
    def perform(self, context: ContextT, /) -> ResultT: ...


class Question[ResultT](Job[ResultT]):
    """A job whose result the user gives. The run waits for it with no process alive."""

    text: str  # Names the commands that answer it.


def load_job(type_name: str, body: str) -> AnyJob:
    """Parse the JSON `body` of a job whose class is registered as `type_name`."""
    return _JOB_TYPES[type_name].model_validate_json(body)


def get_type_arguments(job_type: type[AnyJob]) -> tuple[Any, ...]:
    """Return the type arguments of the nearest generic base class of `job_type`.

    For a subclass of `Effect[Context, str]`, that is `(Context, str)`.
    """
    metadata = (getattr(base, "__pydantic_generic_metadata__", {}) for base in job_type.__mro__)
    return tuple(next(generic["args"] for generic in metadata if generic.get("args")))


@cache
def get_result_adapter(job_type: type[AnyJob]) -> TypeAdapter[Any]:
    """Return the adapter that converts results of `job_type` to and from JSON."""
    return TypeAdapter(get_type_arguments(job_type)[-1])
