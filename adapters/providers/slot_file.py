"""The schema of an `adapter.json`: two slots, each with the user's own command lines."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StrictBool, StrictInt, model_validator

from relook.adapters.providers.settings import Argument, Seconds, Variable
from relook.engine.values import Text, Value

PLACEHOLDER_PATTERN = re.compile("⟪(.*?)⟫")
PLACEHOLDER_NAMES = ("prompt", "input", "payload", "schema", "cwd", "transcript", "model")

ResultMode = Literal["stream-transcript", "stream-json-result-event", "external-file"]


def _validate_regex(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    return pattern


class LaunchSettings(Value):
    """The command for one access level. `idle` and `deadline` are timeouts in seconds."""

    command: Annotated[tuple[Argument, ...], Field(min_length=1)]
    permission: Text
    result_mode: ResultMode = "stream-transcript"
    idle: Seconds = 900
    deadline: Seconds = 3600

    @model_validator(mode="after")
    def _validate_placeholders(self) -> Self:
        used_names = {*PLACEHOLDER_PATTERN.findall(argument) for argument in self.command}
        if unknown_names := sorted(used_names.difference(PLACEHOLDER_NAMES)):
            raise ValueError(f"⟪{unknown_names[0]}⟫ is not one of {', '.join(PLACEHOLDER_NAMES)}")
        if used_names.isdisjoint(["prompt", "input"]):
            raise ValueError("`command` needs ⟪prompt⟫ or ⟪input⟫, or the worker receives no task")
        if self.result_mode == "external-file" and "transcript" not in used_names:
            raise ValueError("`command` needs ⟪transcript⟫ when `result_mode` is external-file")
        return self


class SlotSettings(Value):
    """One slot: a model, and the commands that run it with and without write access."""

    runtime: Text
    model: Text
    adapter: Text
    read_only: LaunchSettings
    write_capable: LaunchSettings
    account: Text | None = None
    provider_fault_patterns: tuple[Annotated[Text, AfterValidator(_validate_regex)], ...] = ()
    slots: Annotated[StrictInt, Field(ge=1)] | None = None  # The concurrency limit.
    isolates_network: StrictBool = False  # Concurrent `write_capable` commands share no port.
    env: dict[Variable, Argument] = Field(default_factory=dict, repr=False)  # May hold secrets.
    env_from_parent: dict[Variable, Variable] = {}

    @model_validator(mode="after")
    def _validate_variables(self) -> Self:
        if duplicates := sorted(self.env.keys() & self.env_from_parent.keys()):
            raise ValueError(f"{duplicates[0]} is in both `env` and `env_from_parent`")
        return self


class SlotPair(Value):
    A: SlotSettings
    B: SlotSettings


class AdapterFile(Value):
    """The top-level object of an `adapter.json`."""

    slots: SlotPair | None = None
    lanes: SlotPair | None = None  # Like `slots`, but with a default concurrency limit.

    @property
    def slot_settings(self) -> tuple[SlotSettings, SlotSettings]:
        """The settings of slots A and B, from `slots` or `lanes`."""
        slot_pair = self.slots or self.lanes
        assert slot_pair
        return slot_pair.A, slot_pair.B

    @model_validator(mode="after")
    def _validate_slots_or_lanes(self) -> Self:
        if (self.slots is None) == (self.lanes is None):
            raise ValueError("give exactly one of `slots` and `lanes`")
        return self
