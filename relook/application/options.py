"""The keyword options that all modes share. Each is named after its command-line flag."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from relook.engine.errors import InvalidRequestError
from relook.engine.values import Value


def _make_absolute(path: Path, info: ValidationInfo) -> Path:
    assert isinstance(info.context, Path)
    return info.context / path


def _convert_path_to_text(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


# `parse_options` joins a relative path to the client's working directory.
AbsolutePath = Annotated[Path, AfterValidator(_make_absolute)]
# The mode decides whether it is literal text or a path.
TextOrPath = Annotated[str, BeforeValidator(_convert_path_to_text)]
PositiveCount = Annotated[StrictInt, Field(ge=1)]


class DriverOptions(Value):
    """The options that apply whenever a run is started or resumed."""

    budgets: dict[str, StrictFloat] = {}  # Limits by budget name.
    workers: PositiveCount | None = None

    def get_budgets(self) -> dict[str, float]:
        """Return `budgets`, with any limit that a mode lets another option set."""
        return self.budgets

    @field_validator("*")
    @classmethod
    def _reject_nul_characters(cls, value: object) -> object:
        items = value if isinstance(value, tuple | dict) else (value,)
        if any("\0" in str(item) for item in items):
            raise ValueError("it must not contain a NUL character")
        return value


class RunOptions(DriverOptions):
    """The options of a request for a run. Each mode adds those of its task."""

    rundir: AbsolutePath | None = None
    config: AbsolutePath | None = None  # Overrides the client's config file.
    unconfined: StrictBool = False
    cluster: StrictBool = False
    new: StrictBool = False


class CacheOptions(RunOptions):
    """The options of a mode that uses the review cache. A gate must never extend this."""

    no_cache: StrictBool = False


def parse_options[OptionsT: Value](
    options_type: type[OptionsT], values: Mapping[str, object], working_directory: Path
) -> OptionsT:
    """Validate `values`, and resolve their relative paths against `working_directory`.

    Raises `InvalidRequestError` with the code `unknown-option` or `invalid-option`.
    """
    if unknown_names := values.keys() - options_type.model_fields.keys():
        raise InvalidRequestError(
            f"there is no option {min(unknown_names)!r};"
            f" the options are {', '.join(sorted(options_type.model_fields))}",
            code="unknown-option",
        )
    try:
        return options_type.model_validate(values, context=working_directory)
    except ValidationError as error:
        raise InvalidRequestError(
            f"invalid option {describe_invalid_fields(error)}", code="invalid-option"
        ) from None


def describe_invalid_fields(error: ValidationError) -> str:
    """Return the name and the violated constraint of each field that `error` is about."""
    descriptions = []
    for details in error.errors():
        field_name = ".".join(map(str, details["loc"])) or "value"
        descriptions.append(f"{field_name}: {details['msg'].removeprefix('Value error, ')}")
    return "; ".join(descriptions)
