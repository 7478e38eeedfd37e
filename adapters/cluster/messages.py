"""The data that drivers and hosts exchange, and the names of their queues and objects.

Temporal carries only a `Dispatch` and an `Outcome`. Each names an object, with its digest.
"""

import json
from enum import StrEnum
from functools import cache
from importlib import metadata
from typing import Annotated

from pydantic import StringConstraints

from relook.adapters.executors.messages import AttemptRequest, CheckRequest
from relook.adapters.git.target import Target
from relook.adapters.providers.remote import ProviderOffer
from relook.engine.usage import Usage
from relook.engine.values import Value

RUN_ACTIVITY = "run_attempt"
CANCEL_ACTIVITY = "cancel_attempt"
DESCRIBE_ACTIVITY = "describe_host"
CHECKS_CAPABILITY = "checks"
HOSTS_PREFIX = "hosts"  # It has an empty object for each host that has started and not drained.

IDENTIFIER_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$"
Identifier = Annotated[str, StringConstraints(pattern=IDENTIFIER_PATTERN)]  # Safe as a file name.


class ObjectReference(Value):
    key: str
    digest: Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]  # SHA-256.
    size_bytes: int


class RunManifest(Value):
    """What a host needs to create the working trees of a run."""

    target: Target
    checks: tuple[str, ...]
    has_setup: bool
    is_unconfined: bool
    git_files: dict[str, str]  # The refs and settings of the private repository, in Latin-1.

    def decode_git_files(self) -> dict[str, bytes]:
        return {name: text.encode("latin-1") for name, text in self.git_files.items()}


class SetupStep(Value):
    """The `setup` that prepared a working tree. A host that has not run it does so first."""

    attempt_id: Identifier
    request: CheckRequest
    has_passed: bool


class WorkOrder(Value):
    request: AttemptRequest
    manifest: ObjectReference
    bundles: tuple[ObjectReference, ...]  # Each may depend on those before it.
    previous_attempt_id: Identifier | None = None  # The latest check in the request's tree.
    setup: SetupStep | None = None


class Dispatch(Value):
    """The input of an activity. `submitted_at` is the driver's time, in epoch seconds."""

    run_id: Identifier
    attempt_id: Identifier
    capability: str
    order: ObjectReference
    submitted_at: float
    provider: str | None = None
    max_call_count: int | None = None  # The driver's cap on concurrent calls of `provider`.

    @property
    def key(self) -> str:
        return f"{self.run_id}/{self.attempt_id}"

    @property
    def claim_key(self) -> str:
        """The object that names the only host that may launch the attempt."""
        return f"{get_run_prefix(self.run_id)}/claims/{self.attempt_id}"

    @property
    def outcome_key(self) -> str:
        """A copy of the `COMPLETED` outcome, which outlasts the activity and the host."""
        return f"{get_run_prefix(self.run_id)}/outcomes/{self.attempt_id}"


class OutcomeKind(StrEnum):
    COMPLETED = "completed"  # The process ended, in any way, and `result` has the response.
    DECLINED = "declined"  # The host is draining, or its account has a rate limit.
    CLAIMED = "claimed"  # Another host, `host`, has launched it.
    CANCELLED = "cancelled"
    LOST = "lost"  # The host is gone, or lacks the working tree that the request continues.
    FAILED = "failed"  # The host raised an `InfrastructureError`.
    REJECTED = "rejected"  # The host raised an `InvalidRequestError`.


class Outcome(Value):
    kind: OutcomeKind
    host: Identifier | None = None
    result: ObjectReference | None = None
    usage: Usage = Usage()
    message: str = ""
    code: str = ""  # That of the error.


class SlotStatus(Value):
    """A host's capacity for one capability. `provider` is None for checks."""

    provider: ProviderOffer | None = None
    slot_count: int
    running_count: int = 0
    paused_until: float | None = None  # The end of its account's rate limit, in epoch seconds.

    @property
    def capability(self) -> str:
        return self.provider.capability if self.provider else CHECKS_CAPABILITY


class HostStatus(Value):
    """A host's answer to `DESCRIBE_ACTIVITY`. Every release must keep `name` and `version`."""

    name: Identifier
    version: str
    allows_unconfined: bool = False
    is_draining: bool = False
    slots: tuple[SlotStatus, ...] = ()

    @property
    def is_compatible(self) -> bool:
        return self.version == get_relook_version()


@cache
def get_relook_version() -> str:
    return metadata.version("relook")


def get_run_prefix(run_id: str) -> str:
    return f"runs/{run_id}"


def get_shared_queue(capability: str) -> str:
    """Return the queue of every host with `capability`. Requests change between releases."""
    return f"relook.{get_relook_version()}.{capability}"


def get_host_queue(host: str) -> str:
    return f"relook.host.{host}"


def encode_message(message: Value) -> str:
    """Return JSON. Unlike pydantic's encoder, this accepts the lone surrogates of file names."""
    return json.dumps(message.model_dump())


def decode_message[MessageT: Value](message_type: type[MessageT], text: str | bytes) -> MessageT:
    return message_type.model_validate(json.loads(text))
