"""Removes secrets from the files and the response of an attempt that has ended."""

from dataclasses import replace
from typing import Any

from relook.adapters.executors.messages import AgentResponse
from relook.adapters.process.attempt_directory import AttemptDirectory
from relook.adapters.secrets.output import OutputRedactor
from relook.engine.values import replace_fields

# These locate a finding in the reviewed commit, so they must match it exactly.
_LOCATION_KEYS = frozenset({"file", "path", "quote"})


def redact_output_files(redactor: OutputRedactor, directory: AttemptDirectory) -> None:
    redactor.redact_file(directory.stdout)
    redactor.redact_file(directory.stderr)


def redact_agent_output(
    redactor: OutputRedactor, directory: AttemptDirectory, response: AgentResponse
) -> AgentResponse:
    """Redact the worker's stdout, and return the `response` that was parsed from it, redacted."""
    raw_output = directory.stdout.read_bytes() if directory.stdout.exists() else b""
    redactor.redact_file(directory.stdout)
    return _redact_response(redactor.derive_reply_redactor(raw_output), response)


def _redact_response(redactor: OutputRedactor, response: AgentResponse) -> AgentResponse:
    if failure := response.failure:
        failure = replace_fields(failure, detail=redactor.redact_text(failure.detail))
    commands, reply = response.commands, response.reply
    if commands and _has_secret(redactor, [[entry.command, entry.output] for entry in commands]):
        commands = tuple(
            replace(
                executed,
                command=redactor.redact_text(executed.command),
                output=redactor.redact_text(executed.output),
            )
            for executed in commands
        )
    if _has_secret(redactor, reply):
        reply = _redact_value(redactor, reply)
    return replace_fields(response, failure=failure, commands=commands, reply=reply)


def _has_secret(redactor: OutputRedactor, value: Any) -> bool:
    """Scan all strings of the JSON `value` at once, which is much faster than a scan of each."""
    text = "\n".join(_list_strings(value))
    return redactor.redact_text(text) != text


def _list_strings(value: Any) -> list[str]:
    match value:
        case str():
            return [value]
        case list():
            return [text for item in value for text in _list_strings(item)]
        case dict():
            return _list_strings(list(value.values()))
    return []


def _redact_value(redactor: OutputRedactor, value: Any) -> Any:
    match value:
        case str():
            return redactor.redact_text(value)
        case list():
            return [_redact_value(redactor, item) for item in value]
        case dict():
            return {
                key: item if key in _LOCATION_KEYS else _redact_value(redactor, item)
                for key, item in value.items()
            }
    return value
