"""The schema of a worker's reply: strict in what it requests, lenient where that is harmless."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from typing import Any

from pydantic import BeforeValidator, ConfigDict, ValidationError

from relook.engine.failures import Failure, Kind
from relook.engine.values import Value

MAX_ERRORS_SHOWN = 10

# An annotation for an enum or literal field whose values are in lower case.
CaseInsensitive = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


class ReplyModel(Value):
    """A part of a reply. A field with a default is still requested, but may be omitted."""

    model_config = ConfigDict(extra="ignore")


class Reply(ReplyModel):
    blocked: str | None = None


@cache
def build_reply_schema(reply_type: type[Reply]) -> str:
    """Return its JSON Schema, in the strict form that providers' structured output requires."""
    return json.dumps(_make_strict(reply_type.model_json_schema()), separators=(",", ":"))


def _make_strict(schema: dict[str, Any]) -> dict[str, Any]:
    if "$ref" in schema:  # A reference may have no sibling keys.
        return {"$ref": schema["$ref"]}
    strict = {key: value for key, value in schema.items() if key not in ("title", "default")}
    for key in strict.keys() & {"properties", "$defs"}:
        strict[key] = {name: _make_strict(child) for name, child in schema[key].items()}
    if "items" in schema:
        strict["items"] = _make_strict(schema["items"])
    if "anyOf" in schema:
        strict["anyOf"] = [_make_strict(option) for option in schema["anyOf"]]
    if "properties" in schema:
        strict.pop("description", None)  # A class's docstring is for programmers.
        strict |= {"required": list(schema["properties"]), "additionalProperties": False}
    return strict


def parse_reply[ReplyT: Reply](
    reply_type: type[ReplyT], raw_reply: Mapping[str, Any]
) -> tuple[ReplyT, list[str]]:
    """Return the reply without the invalid items of its lists, and the errors of those items.

    Raises `Failure` if the reply is invalid even without them.
    """
    try:
        return reply_type.model_validate_json(json.dumps(raw_reply)), []
    except ValidationError as error:
        errors = describe_validation_error(error)
        invalid_items = {details["loc"][:2] for details in error.errors()}
    filtered_reply = dict(raw_reply)
    for key, value in raw_reply.items():
        if isinstance(value, list):
            filtered_reply[key] = [
                item for index, item in enumerate(value) if (key, index) not in invalid_items
            ]
    try:
        return reply_type.model_validate_json(json.dumps(filtered_reply)), errors
    except ValidationError:
        raise make_reply_error(*errors) from None


def is_valid_item(reply_type: type[Reply], key: str, item: object) -> bool:
    """Return whether the JSON `item` is valid in the list that `reply_type` has under `key`."""
    try:
        reply_type.model_validate_json(json.dumps({key: [item]}))
    except ValidationError as error:
        return all(details["loc"][:1] != (key,) for details in error.errors())
    return True


def describe_validation_error(error: ValidationError) -> list[str]:
    """Return one line for each invalid field, starting with its path."""
    return [f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors()]


def make_reply_error(*errors: str) -> Failure:
    """Return the failure that rejects a reply. The worker's next attempt is shown `errors`."""
    return Failure(Kind.BAD_REPLY, "; ".join(errors[:MAX_ERRORS_SHOWN]))


def raise_for_errors(errors: Iterable[str]) -> None:
    """Reject the reply if there are any `errors`."""
    if error_list := list(errors):
        raise make_reply_error(*error_list)


def find_id_errors(
    expected_ids: Collection[object], actual_ids: Iterable[object], item_name: str
) -> Iterator[str]:
    """Yield the errors of a reply that must have exactly one `item_name` for each expected id."""
    counts = Counter(actual_ids)
    for item_id in expected_ids:
        if (count := counts.pop(item_id, 0)) != 1:
            yield f"{item_id} needs exactly one {item_name}, and has {count}"
    for item_id in counts:
        yield f"no {item_name} was requested for {item_id}"
