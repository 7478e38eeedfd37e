"""The base classes of everything that is stored as JSON, and checked ways to copy and dump it."""

from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, override

from pydantic import AfterValidator, BaseModel, ConfigDict


def _validate_text(text: str) -> str:
    if not text.strip() or "\0" in text:
        raise ValueError("it must not be empty or contain a NUL character")
    return text.strip()


# A stripped, non-empty string that is valid as a command's argument.
Text = Annotated[str, AfterValidator(_validate_text)]


class Value(BaseModel):
    """An immutable model. Its validator is built on first use, which keeps imports fast."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class StoredModel(Value):
    """A value stored under an explicit type name, so that renaming its class breaks no run.

    Declare the name as in `class Coverage(Record, name="coverage")`. A class without a name is
    only a base class.
    """

    type_name: ClassVar[str]

    @override
    def __init_subclass__(cls, name: str = "", **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.type_name = name


class Record(StoredModel):
    """A value that outlasts the state that saved it. Saving the same `key` again supersedes it."""

    @property
    def key(self) -> str:
        return ""


def replace_fields[ModelT: BaseModel](model: ModelT, /, **changes: object) -> ModelT:
    """Return a copy of `model` with `changes`, whose values are not validated.

    Raises `TypeError` for an unknown field name, which `model_copy` would accept silently.
    """
    _validate_field_names(model, changes)
    return model.model_copy(update=changes)


def dump_fields(model: BaseModel, /, *names: str, exclude_defaults: bool = False) -> dict[str, Any]:
    """Return the fields of `model` that `names` lists, as Python values.

    Raises `TypeError` for an unknown field name, which `model_dump` would ignore silently.
    """
    _validate_field_names(model, names)
    return model.model_dump(include=set(names), exclude_defaults=exclude_defaults)


def _validate_field_names(model: BaseModel, names: Iterable[str]) -> None:
    if unknown_names := set(names).difference(type(model).model_fields):
        raise TypeError(f"{type(model).__name__} has no field {min(unknown_names)!r}")
