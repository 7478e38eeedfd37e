"""The packet: what the user declares about a candidate, in a JSON file and in flags."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AliasChoices, BeforeValidator, Field, model_validator

from relook.engine.values import Text, Value, dump_fields
from relook.workflows.core.input_files import (
    is_file_argument,
    parse_json,
    parse_mapping,
    read_text,
    read_text_argument,
)
from relook.workflows.core.replies import CaseInsensitive
from relook.workflows.modes.gate.assurance import Assurance

Cadence = Annotated[Literal["slice", "phase", "lifecycle"], CaseInsensitive]
# A list of strings, or one string by itself.
TextList = Annotated[
    tuple[Text, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]
# A list of arguments, or one command line to split.
Argv = Annotated[
    tuple[Text, ...],
    BeforeValidator(lambda value: shlex.split(value) if isinstance(value, str) else value),
]


class CoverageAssist(Value):
    """The settings of a program that implements OpenCodeReview's `delegate` commands."""

    command: Argv = ()
    enabled: bool = True
    required: bool = False
    available: bool = True
    rule: Text | None = None
    exclude: TextList = ()

    @property
    def is_active(self) -> bool:
        return self.enabled or self.required

    @model_validator(mode="after")
    def _validate_command(self) -> Self:
        if self.is_active and self.available and not self.command:
            raise ValueError('set its `command`, such as ["ocr"]; relook does not search for one')
        return self


class Packet(Value):
    """The field names are the keys of the packet file."""

    unit: Text | None = None
    units: TextList = ()  # The declared units. If there are any, `unit` must be one of them.
    cadence: Cadence = "phase"
    boundary: Annotated[Text | None, CaseInsensitive] = None
    baseline: Text | None = Field(None, validation_alias=AliasChoices("baseline", "base"))
    candidate: Text | None = None
    author: Text | None = None
    reviewer_ancestry: TextList = ()  # Agents that started the reviewer or share its context.
    focus: TextList = ()
    plan: Text | None = None
    standards: TextList = ()
    test_receipt: Text | dict[str, object] | None = None  # A path, or the receipt itself.
    coverage_assist: CoverageAssist | None = None

    def to_config_fields(self, working_directory: Path) -> dict[str, object]:
        """Return the fields of `GateConfig` that the packet sets.

        Reads the files that it names. A relative path is resolved against `working_directory`.
        """
        assist = self.coverage_assist
        return dump_fields(self, "author", "cadence", "reviewer_ancestry", "focus") | {
            "candidate_ref": self.candidate or "HEAD",
            "plan": self.plan and read_text_argument(self.plan, "the plan", working_directory),
            "standards": [
                read_text_argument(item, "the standard", working_directory)
                for item in self.standards
            ],
            "assurance": self._read_test_receipt(working_directory),
            "coverage_assist": assist if assist and assist.is_active else None,
        }

    def _read_test_receipt(self, working_directory: Path) -> Assurance | None:
        if self.test_receipt is None:
            return None
        if isinstance(self.test_receipt, str):
            text = read_text(working_directory / self.test_receipt)
            return parse_json(Assurance, text, self.test_receipt)
        return parse_mapping(Assurance, self.test_receipt, "test_receipt")


def read_packet(path: Path | None, flags: Mapping[str, object]) -> Packet:
    """Return the packet in the file at `path`, if any, overridden by the `flags` that are set."""
    file_values = _read_packet_file(path) if path else {}
    flag_values = {name: value for name, value in flags.items() if value not in (None, ())}
    return parse_mapping(Packet, file_values | flag_values, "the packet")


def _read_packet_file(path: Path) -> dict[str, object]:
    """Return the file's values, with each path resolved against the file's directory."""
    packet = parse_json(Packet, read_text(path), str(path))
    directory = path.parent
    values = dict(packet) | {
        "plan": packet.plan and _resolve_text_argument(packet.plan, directory),
        "standards": [_resolve_text_argument(item, directory) for item in packet.standards],
    }
    if isinstance(packet.test_receipt, str):
        values["test_receipt"] = str(directory / packet.test_receipt)
    return values


def _resolve_text_argument(argument: str, directory: Path) -> str:
    return str(directory / argument) if is_file_argument(argument, directory) else argument
