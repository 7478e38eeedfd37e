"""The provider for one slot of an `adapter.json`, which runs the user's commands unmodified."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import override

from relook.adapters.process.attempt_directory import AttemptDirectory, read_tail
from relook.adapters.providers.base import (
    Access,
    Preflight,
    Provider,
    ProviderOutput,
    ProviderRequest,
)
from relook.adapters.providers.claude_stream import ClaudeStreamParser
from relook.adapters.providers.codex import CodexStreamParser
from relook.adapters.providers.environment import SESSION_VARIABLES, omit_variables
from relook.adapters.providers.event_stream import EventStreamParser
from relook.adapters.providers.families import get_model_family
from relook.adapters.providers.replies import MAX_REPLY_BYTES, REPLY_TOO_LARGE_MESSAGE
from relook.adapters.providers.slot_file import PLACEHOLDER_PATTERN, LaunchSettings, SlotSettings
from relook.adapters.providers.untrusted_json import UntrustedJson
from relook.adapters.sandbox.settings import SandboxSettings
from relook.engine.failures import Failure, Kind
from relook.engine.ports import Command, ProcessExit

# `provider_fault_patterns` match only the end of stderr, because the rest may be a model's text.
ERROR_LINE_COUNT = 3
MAX_RESULT_MODE_BYTES = 100


class SlotProvider(Provider):
    confines_readers = False  # `permission` is not enforced, so each reader gets its own copy.
    reports_cost = False

    def __init__(self, settings: SlotSettings) -> None:
        self.settings = settings
        self.name = settings.account or settings.runtime
        self.model: str = settings.model
        self.family = get_model_family(settings.model)

    @override
    def isolates_network(self, sandbox: SandboxSettings | None) -> bool:
        return self.settings.isolates_network

    @override
    def build_command(self, request: ProviderRequest) -> Command:
        launch = self._get_launch_settings(request.access)
        input_directory = request.directory.path / "in"
        payload_path = input_directory / "payload.md"
        schema_path = input_directory / "schema.json"
        transcript_path = _get_transcript_path(request.directory)

        input_directory.mkdir(exist_ok=True)
        transcript_path.parent.mkdir(exist_ok=True)
        shutil.copyfile(request.directory.schema, schema_path)
        payload_path.write_bytes(request.build_prompt_with_schema())
        transcript_path.write_bytes(b"")
        # Stored with the attempt, because adapter.json may be edited before the output is parsed.
        _get_result_mode_path(request.directory).write_text(launch.result_mode)

        placeholder_values = {
            "prompt": f"Read {payload_path} and do what it says.",
            "input": input_directory,
            "payload": payload_path,
            "schema": schema_path,
            "cwd": request.cwd,
            "transcript": transcript_path,
            "model": self.model,
        }
        argv = [
            PLACEHOLDER_PATTERN.sub(lambda match: str(placeholder_values[match[1]]), argument)
            for argument in launch.command
        ]
        forwarded_env = {
            name: os.environ[parent_name]
            for name, parent_name in self.settings.env_from_parent.items()
        }
        env = omit_variables(request.env, SESSION_VARIABLES) | self.settings.env | forwarded_env
        return Command(argv, request.cwd, env, launch.deadline, launch.idle)

    @override
    def parse_output(
        self, directory: AttemptDirectory, process_exit: ProcessExit | None
    ) -> ProviderOutput:
        result_mode = read_tail(_get_result_mode_path(directory), MAX_RESULT_MODE_BYTES)
        parser = SlotStreamParser(directory, result_mode)
        output = parser.parse_output(process_exit)
        error_message = parser.get_error_message(process_exit)
        if output.failure and error_message and self._is_rate_limit_message(error_message):
            failure = Failure(Kind.LIMIT, error_message, output.failure.retry_at)
            output = replace(output, failure=failure)
        return output if parser.has_event_stream else replace(output, commands=None)

    @override
    def run_preflight(self, access: Access, unconfined: bool) -> Preflight:
        programs = {self.settings.read_only.command[0], self.settings.write_capable.command[0]}
        errors = [
            f"{self.name}: cannot run {program}; install it, or give its absolute path"
            for program in sorted(programs)
            if not shutil.which(program, path=self.settings.env.get("PATH"))
            or (os.sep in program and not os.path.isabs(program))
        ]
        errors += [
            f"{self.name}: env_from_parent needs {name}; set it"
            for name in self.settings.env_from_parent.values()
            if name not in os.environ
        ]
        return Preflight(errors)

    def _get_launch_settings(self, access: Access) -> LaunchSettings:
        return self.settings.read_only if access is Access.READ else self.settings.write_capable

    def _is_rate_limit_message(self, error_message: str) -> bool:
        patterns = self.settings.provider_fault_patterns
        return any(re.search(pattern, error_message, re.IGNORECASE) for pattern in patterns)


class SlotStreamParser(EventStreamParser):
    """Parses a slot's output, which may be in Claude's event format or in Codex's.

    Both parsers receive every event, and supply the commands, the usage and the failure kind.
    `result_mode` selects the source of the reply.
    """

    def __init__(self, directory: AttemptDirectory, result_mode: str) -> None:
        super().__init__(directory, None)
        self.has_event_stream = False
        self._result_mode = result_mode
        self._claude_parser = ClaudeStreamParser(directory, None)
        self._parsers = (self._claude_parser, CodexStreamParser(directory, None))
        self._message_texts: list[str] = []
        self._result_text = ""
        self._terminal_error = ""

    @override
    def handle_event(self, event: UntrustedJson) -> None:
        for parser in self._parsers:
            parser.handle_event(event)
        match event_type := event["type"].text:
            case "item.completed" if event["item"]["type"].text == "agent_message":
                self._message_texts.append(event["item"]["text"].text)
            case "assistant" if not event["parent_tool_use_id"]:
                blocks = event["message"]["content"].children
                self._message_texts += [block["text"].text for block in blocks]
            case "turn.completed":
                self._record_success()
            case "result" if event["subtype"].text == "success" and not event["is_error"]:
                self._record_success()
                self._result_text = self._claude_parser.reply_text
                if event["structured_output"]:
                    self._message_texts.append(self._result_text)
            case "result" | "turn.failed" | "error":
                self._terminal_error = _find_error_message(event) or event_type
                self.is_finished = event_type != "error"  # The CLI may recover from an "error".
        self.has_event_stream |= self.is_finished

    @override
    def finalize_output(self, process_exit: ProcessExit | None) -> None:
        for parser in self._parsers:
            self.commands += parser.commands
            self.search_patterns += parser.search_patterns
            # Without line ranges: the user's program may also read in ways that no event shows.
            for file_read in parser.file_reads or ():
                self.record_file_read(file_read.path, None, None)
            self.add_usage(parser.usage)
            if parser.fatal_failure and parser.fatal_failure.kind is Kind.REFUSAL:
                self.fatal_failure = parser.fatal_failure
        match self._result_mode:
            case "stream-transcript":
                self.reply_text = "\n\n".join(self._message_texts)
            case "external-file":
                self._read_transcript_file(process_exit)
            case _:
                self.reply_text = self._result_text
        was_interrupted = not self.is_finished and process_exit and process_exit.code is None
        if self._terminal_error and not was_interrupted:
            cause = next((parser.failure for parser in self._parsers if parser.failure), None)
            kind, retry_at = (cause.kind, cause.retry_at) if cause else (Kind.CRASH, None)
            self.failure = Failure(kind, self._terminal_error, retry_at)

    def get_error_message(self, process_exit: ProcessExit | None) -> str:
        """Return the program's error event, or the end of stderr after a non-zero exit, or ""."""
        if self._terminal_error or not (process_exit and process_exit.code):
            return self._terminal_error
        return "\n".join(self.read_log().strip().splitlines()[-ERROR_LINE_COUNT:])

    def _record_success(self) -> None:
        self.is_finished = True
        self._terminal_error = ""

    def _read_transcript_file(self, process_exit: ProcessExit | None) -> None:
        path = _get_transcript_path(self.directory)
        self.is_finished = bool(process_exit and process_exit.code == 0)
        self.reply_text = read_tail(path, MAX_REPLY_BYTES) if path.is_file() else ""
        if self.reply_text and path.stat().st_size > MAX_REPLY_BYTES:
            self.failure = Failure(Kind.BAD_REPLY, REPLY_TOO_LARGE_MESSAGE)


def _find_error_message(event: UntrustedJson) -> str | None:
    fields = (event["message"], event["error"]["message"], event["error"], event["result"])
    return next((field.text for field in fields if field.text), None)


def _get_transcript_path(directory: AttemptDirectory) -> Path:
    return directory.path / "out" / "transcript.md"


def _get_result_mode_path(directory: AttemptDirectory) -> Path:
    return directory.path / "result-mode"
