"""Reads and validates the files that users write, with errors that name the cause."""

import io
import json
import os
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import pydantic_core
from pydantic import AfterValidator, BaseModel, ValidationError
lazy from pathspec import GitIgnoreSpec

from relook.engine.errors import InvalidRequestError
from relook.workflows.core.replies import MAX_ERRORS_SHOWN

MAX_FILE_BYTES = 1 << 20
_SINGLE_WORD = re.compile(r"(?!\w+://)\S+")  # A URL does not count.
_DOCUMENT_SUFFIX = re.compile(
    r"\.(md|markdown|txt|rst|adoc|html|json|toml|ya?ml|pdf|docx)$", re.IGNORECASE
)
ROOT_KEY_NAME = "the whole file"  # Names the empty key path in errors.
# Replacements for those of pydantic's messages that use Python's terms. `coerced_bool` is not one
# of pydantic's error types: see `_find_coerced_booleans`.
MESSAGES_BY_ERROR_TYPE = frozendict(
    extra_forbidden="not a key that is allowed here",
    missing="this key is required",
    tuple_type="it must be a list, as in [a, b] or TOML's [[name]]",
    dict_type="it must be a mapping of keys to values",
    model_type="it must be a mapping of keys to values",
    string_pattern_mismatch="it is empty, or contains a character that is not allowed here",
    coerced_bool="it must be a number, not true or false",
)

_KeyPath = tuple[str | int, ...]  # The keys and indexes that lead to a value.


def _validate_patterns(patterns: tuple[str, ...]) -> tuple[str, ...]:
    for pattern in patterns:
        try:
            GitIgnoreSpec.from_lines([pattern])
        except re.error as error:
            raise ValueError(f"{pattern!r} is not a pattern: {error.msg}") from None
    return patterns


Patterns = Annotated[tuple[str, ...], AfterValidator(_validate_patterns)]  # As in .gitignore.


def read_text(path: Path, limit_bytes: int = MAX_FILE_BYTES) -> str:
    """Return the text of a UTF-8 file of at most `limit_bytes`."""
    return decode_text(read_bytes(path, limit_bytes), str(path), limit_bytes)


def read_bytes(path: Path, limit_bytes: int) -> bytes:
    """Return the content of a file of at most `limit_bytes`."""
    try:
        if path.is_fifo():  # Reading could block forever, and a resume could not read it again.
            raise InvalidRequestError(
                f"{path} is a pipe; save its text in a file, and name that", code="not-a-file"
            )
        with path.open("rb") as stream:
            content = stream.read(limit_bytes + 1)
    except OSError as error:
        message = f"cannot read {path}: {error.strerror}"
        raise InvalidRequestError(message, code="file-unreadable") from error
    validate_file_size(len(content), str(path), limit_bytes)
    return content


def validate_file_size(size_bytes: int, name: str, limit_bytes: int = MAX_FILE_BYTES) -> None:
    if size_bytes > limit_bytes:
        raise InvalidRequestError(
            f"{name} is larger than the limit of {limit_bytes >> 20} MiB", code="file-too-large"
        )


def decode_text(content: bytes, name: str, limit_bytes: int = MAX_FILE_BYTES) -> str:
    """Decode `content` as UTF-8, with universal newlines. `name` identifies it in errors."""
    validate_file_size(len(content), name, limit_bytes)
    try:
        with io.TextIOWrapper(io.BytesIO(content), "utf-8-sig") as stream:
            text = stream.read()
    except UnicodeDecodeError as error:
        message = f"{name} is not UTF-8 (at byte {error.start}); save it as UTF-8"
        raise InvalidRequestError(message, code="invalid-encoding") from error
    if "\0" in text:
        message = f"{name} contains NUL bytes, so it is not text; save it as UTF-8"
        raise InvalidRequestError(message, code="invalid-encoding")
    return text


def parse_toml[ModelT: BaseModel](model_type: type[ModelT], text: str, name: str) -> ModelT:
    return parse_mapping(model_type, _parse_syntax(tomllib.loads, text, name, "TOML"), name)


def parse_json[ModelT: BaseModel](model_type: type[ModelT], text: str, name: str) -> ModelT:
    return parse_mapping(model_type, _parse_syntax(_load_strict_json, text, name, "JSON"), name)


def parse_mapping[ModelT: BaseModel](model_type: type[ModelT], values: object, name: str) -> ModelT:
    """Validate `values` as `model_type`. An error names the file `name` and each invalid key."""
    try:
        model = model_type.model_validate(values)
    except ValidationError as error:
        errors = [(details["loc"], _describe_error(details)) for details in error.errors()]
    else:
        key_paths = _find_coerced_booleans(values, model)
        errors = [(key_path, MESSAGES_BY_ERROR_TYPE["coerced_bool"]) for key_path in key_paths]
        if not errors:
            return model
    lines = [
        f"{'.'.join(map(str, key_path)) or ROOT_KEY_NAME}: {message}"
        for key_path, message in errors[:MAX_ERRORS_SHOWN]
    ]
    raise InvalidRequestError(f"{name}: {'; '.join(lines)}", code="invalid-value")


def _parse_syntax(load: Callable[[str], object], text: str, name: str, language: str) -> object:
    try:
        return load(text)
    except (ValueError, RecursionError) as error:
        message = f"{name} is not valid {language}: {error}"
        raise InvalidRequestError(message, code="invalid-syntax") from error


def _load_strict_json(text: str) -> object:
    """Only the first parser rejects a lone surrogate; only the second reveals a repeated key."""
    pydantic_core.from_json(text, allow_inf_nan=False)
    return json.loads(text, object_pairs_hook=_reject_repeated_keys)


def _reject_repeated_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    key_counts = Counter(key for key, _ in pairs)
    if repeated_keys := [key for key, count in key_counts.items() if count > 1]:
        raise ValueError(f"the key {repeated_keys[0]!r} is given twice; keep one")
    return dict(pairs)


def _describe_error(details: pydantic_core.ErrorDetails) -> str:
    message = details["msg"].removeprefix("Value error, ").replace("Tuple should", "it must")
    return MESSAGES_BY_ERROR_TYPE.get(details["type"], message.replace(" after validation", ""))


def _find_coerced_booleans(
    raw: object, parsed: object, key_path: _KeyPath = ()
) -> Iterator[_KeyPath]:
    """Pydantic reads `timeout = true` as one second, so find where that has happened."""
    if isinstance(raw, bool) and type(parsed) in (int, float):
        yield key_path
    elif isinstance(raw, dict) and isinstance(parsed, dict | BaseModel):
        for key, value in dict(parsed).items():
            yield from _find_coerced_booleans(raw.get(key), value, (*key_path, key))
    elif isinstance(raw, list) and isinstance(parsed, tuple):
        for index, pair in enumerate(zip(raw, parsed, strict=True)):
            yield from _find_coerced_booleans(*pair, (*key_path, index))


def is_file_argument(argument: str, directory: Path = Path()) -> bool:
    """Return whether `argument` is, or looks like, a path relative to `directory`.

    A mistyped path must be rejected, and not sent to a worker as if it were the text.
    """
    if os.path.lexists(directory / argument):
        return bool(argument)
    parent = os.path.dirname(argument)
    has_existing_parent = bool(parent) and os.path.isdir(directory / parent)
    looks_like_path = has_existing_parent or bool(_DOCUMENT_SUFFIX.search(argument))
    return bool(_SINGLE_WORD.fullmatch(argument)) and looks_like_path


def read_text_argument(argument: str, description: str, directory: Path = Path()) -> str:
    """Return the text of a TEXT|FILE `argument`, whose path is relative to `directory`.

    `description`, such as "the task", identifies the argument in errors.
    """
    if not is_file_argument(argument, directory):
        text = decode_text(argument.encode(errors="replace"), description)
    elif os.path.isdir(directory / argument):
        raise InvalidRequestError(
            f"{argument} is a directory; name a file, or write {description} out as a sentence",
            code="not-a-file",
        )
    elif os.path.exists(directory / argument):
        text = read_text(directory / argument)
    else:
        raise InvalidRequestError(
            f"there is no file {argument}; name one that exists, or write {description} out",
            code="file-not-found",
        )
    if not text.strip():
        raise InvalidRequestError(f"{description} is empty", code="empty-input")
    return text.strip()
