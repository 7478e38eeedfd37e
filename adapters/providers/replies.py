"""Extracts the JSON reply from a worker's output."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import batched
from typing import Any

from pydantic_core import from_json

from relook.adapters.process.attempt_directory import AttemptDirectory
from relook.adapters.providers.json_repair import COMMENT_REGEX, STRING_REGEX, repair_json
from relook.adapters.providers.malformed_findings import FINDING_KEY_REGEX, salvage_finding
from relook.engine.failures import Failure, Kind

MAX_REPLY_BYTES = 8 << 20
REPLY_TOO_LARGE_MESSAGE = "the reply exceeds 8 MiB"

# Every quantifier is possessive, so that no input makes the search backtrack.
OBJECT_START_PATTERN = re.compile(r"""\{\s*+(?:(?P<json>"|\Z)|//|/\*|'\w++'\s*+:|\w++\s*+:)""")
FIRST_KEY_PATTERN = re.compile(r'\{\s*+"(?:[^"\\]++|\\.)*+"\s*+:')
TOKEN_PATTERN = re.compile(rf"{STRING_REGEX}|{COMMENT_REGEX}|[{{}}]", re.DOTALL)
# Every reply has this key, which tells a reply that needs repair from code that the prose quotes.
REPLY_KEY_PATTERN = re.compile(r"""\bblocked["']?\s*+:""")
FINDING_LIST_KEYS = ("findings", "bugs")
REPLY_KEYS = ("blocked", "examined", *FINDING_LIST_KEYS)
# With `severity`, a finding outside its reply fails validation instead of being ignored.
REPLY_CONTENT_PATTERN = re.compile(rf"""\b(?:{"|".join(REPLY_KEYS)}|severity)["']?\s*+:""")
FINDING_LIST_PATTERN = re.compile(rf"""\b({"|".join(FINDING_LIST_KEYS)})["']?\s*+:\s*+\[""")
LIST_ITEM_PATTERN = re.compile(r"[\s,]*+(?=\{)")
FINDING_START_PATTERN = re.compile(rf'(?<=[\s,])(?=\{{\s*+"{FINDING_KEY_REGEX}"\s*+:)')
MAX_REPAIRED_LENGTH = 1 << 18  # Limits the time spent on repairs.
# Each unclosed brace of such code costs a scan of the remaining text.
MAX_UNCLOSED_BRACE_COUNT = 8


def parse_last_json_object(text: str) -> dict[str, Any]:
    """Return the last non-empty top-level JSON object in `text`, ignoring prose and code fences.

    An unrelated object after a reply is ignored, and the findings of earlier replies are merged
    into the result. Harmless syntax errors are repaired. Raises a `BAD_REPLY` failure if the last
    object is missing, truncated, too large or otherwise malformed. There is no fallback to an
    earlier or nested object, which could be mistaken for a reply without findings.
    """
    object_texts = _find_objects(text)
    last_object = _parse_with_repair(object_texts[-1])
    if len(object_texts) == 1:
        return last_object
    reply, reply_index = _select_reply(object_texts, last_object)
    for key in FINDING_LIST_KEYS:
        reply = _merge_earlier_findings(reply, object_texts[:reply_index], key)
    return reply


def parse_partial_reply(text: str) -> dict[str, Any] | None:
    """Return a reply of only the findings in the rejected `text`, or None if it has none.

    A finding that cannot be repaired has only the fields that `salvage_finding` extracts.
    """
    reply: dict[str, list[Any]] = {}
    repaired_length = 0
    for key, item_text in _iter_finding_texts(text):
        try:
            finding = _parse_object(item_text.encode(errors="replace"))
        except ValueError:
            finding = salvage_finding(item_text) or {}
            if (repaired_length := repaired_length + len(item_text)) <= MAX_REPAIRED_LENGTH:
                with suppress(Failure):
                    finding = _parse_with_repair(item_text)
        if finding:
            reply.setdefault(key, []).append(finding)
    return reply or None


def _iter_finding_texts(text: str) -> Iterator[tuple[str, str]]:
    """Yield the key and each item of each list. An unbalanced quote does not hide the next item."""
    for key, list_text in batched(FINDING_LIST_PATTERN.split(text)[1:], 2, strict=True):
        for segment in FINDING_START_PATTERN.split(list_text):
            position = 0
            while item_match := LIST_ITEM_PATTERN.match(segment, position):
                position = _find_object_end(segment, item_match.end()) or len(segment)
                yield key, segment[item_match.end() : position]


def append_stderr(failure: Failure, directory: AttemptDirectory) -> Failure:
    """Return `failure` with the end of stderr, which often explains why there is no reply."""
    stderr = directory.read_stderr_tail()
    return Failure(failure.kind, f"{failure.detail}; stderr: {stderr}") if stderr else failure


def _select_reply(
    object_texts: list[str], last_object: dict[str, Any]
) -> tuple[dict[str, Any], int]:
    """Return the last object that has a reply's keys, or else `last_object`, and its index."""
    last_index = len(object_texts) - 1
    for index in range(last_index, -1, -1):
        if REPLY_CONTENT_PATTERN.search(object_texts[index]):
            candidate = _parse_with_repair(object_texts[index])
            # A final reply may omit `blocked`, but it shares other keys with its draft.
            if candidate.keys().isdisjoint(last_object) and not candidate.keys().isdisjoint(
                REPLY_KEYS
            ):
                return candidate, index
            break
    return last_object, last_index


def _merge_earlier_findings(
    reply: dict[str, Any], earlier_texts: list[str], key: str
) -> dict[str, Any]:
    """Return `reply` with the items that only `earlier_texts` have in their list at `key`.

    Raises a `BAD_REPLY` failure if such a list is malformed and `reply` has no items.
    """
    findings = reply.get(key) or []
    if not isinstance(findings, list):
        return reply  # Schema validation rejects it.
    nonempty_list_pattern = re.compile(rf"""\b{key}["']?\s*+:\s*+\[\s*+\{{""")
    earlier_findings: dict[bytes, Any] = {}
    for object_text in filter(nonempty_list_pattern.search, earlier_texts):
        try:
            items = _parse_with_repair(object_text).get(key)
        except Failure:
            if findings:
                continue
            raise
        if isinstance(items, list):
            earlier_findings |= {_encode_canonically(item): item for item in items}
    for finding in findings:
        earlier_findings.pop(_encode_canonically(finding), None)
    if not earlier_findings:
        return reply
    merged_reply: dict[str, Any] = reply | {key: [*findings, *earlier_findings.values()]}
    if isinstance(reply.get("finding_count"), int):
        merged_reply["finding_count"] += len(earlier_findings)
    return merged_reply


def _encode_canonically(value: object) -> bytes:
    return json.dumps(value, sort_keys=True).encode()


def _parse_with_repair(reply_text: str) -> dict[str, Any]:
    encoded_reply = reply_text.encode(errors="replace")
    if len(encoded_reply) > MAX_REPLY_BYTES:
        raise Failure(Kind.BAD_REPLY, REPLY_TOO_LARGE_MESSAGE)
    try:
        return _parse_object(encoded_reply)
    except ValueError as error:
        with suppress(ValueError):
            return _parse_object(repair_json(encoded_reply.decode()))
        raise Failure(Kind.BAD_REPLY, f"the reply is not valid JSON: {error}") from None


def _parse_object(data: str | bytes) -> dict[str, Any]:
    parsed_object: dict[str, Any] = from_json(data, allow_inf_nan=False)
    return parsed_object


def _find_objects(text: str) -> list[str]:
    object_texts: list[str] = []
    position = unclosed_brace_count = 0
    while start_match := OBJECT_START_PATTERN.search(text, position):
        start = start_match.start()
        end = _find_object_end(text, start)
        is_json = start_match["json"] is not None
        if end is None:
            unclosed_brace_count += 1
            # After a complete reply, any unclosed object may be a truncated replacement for it.
            if is_json or object_texts or unclosed_brace_count > MAX_UNCLOSED_BRACE_COUNT:
                raise Failure(Kind.BAD_REPLY, "the reply's JSON object is truncated")
            position = start + 1
            continue
        # An object inside an unclosed one may be a part of a truncated reply.
        if is_json and not unclosed_brace_count:
            is_reply = FIRST_KEY_PATTERN.match(text, start, end)  # Otherwise it may be a set.
        else:
            is_reply = REPLY_KEY_PATTERN.search(text, start, end)
        if is_reply:
            object_texts.append(text[start:end])
        position = end
    if not object_texts:
        raise Failure(Kind.BAD_REPLY, "the reply contains no JSON object")
    return object_texts


def _find_object_end(text: str, start: int) -> int | None:
    """Return the index after the brace that closes the one at `start`, or None if none does."""
    depth = 0
    for token in TOKEN_PATTERN.finditer(text, start):
        depth += (token[0] == "{") - (token[0] == "}")
        if depth == 0:
            return token.end()
    return None
