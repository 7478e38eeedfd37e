"""The provider for any command that implements the worker protocol."""

import os
import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, override

from relook.adapters.process.attempt_directory import AttemptDirectory, read_tail
from relook.adapters.process.exits import classify_exit
from relook.adapters.providers.base import (
    Access,
    Installation,
    Preflight,
    Provider,
    ProviderOutput,
    ProviderRequest,
)
from relook.adapters.providers.environment import build_worker_environment, omit_variables
from relook.adapters.providers.families import get_model_family
from relook.adapters.providers.replies import (
    MAX_REPLY_BYTES,
    REPLY_TOO_LARGE_MESSAGE,
    append_stderr,
    parse_last_json_object,
    parse_partial_reply,
)
from relook.adapters.providers.settings import ProviderSettings
from relook.adapters.providers.untrusted_json import UntrustedJson
from relook.adapters.providers.worker_events import WorkerEventParser, parse_usage
from relook.engine.failures import Failure, Kind
from relook.engine.ports import Command, ProcessExit

RATE_LIMIT_EXIT_CODE = 75
NO_LOGIN_EXIT_CODE = 77
STDOUT_TAIL_BYTES = 2 * MAX_REPLY_BYTES  # The part of stdout that is searched for the reply.


class CommandProvider(Provider):
    """Runs `settings.command` with the prompt on stdin, and reads a JSON reply from stdout."""

    confines_readers = False
    reports_cost = True  # The protocol allows it, and only a reply can show that it does not.

    def __init__(self, name: str, settings: ProviderSettings) -> None:
        self.name = name
        self.model = settings.model
        self.family = settings.family or get_model_family(settings.model)
        self.settings = settings
        self._argv = (*(settings.command or ()), *settings.args)

    @override
    def build_command(self, request: ProviderRequest) -> Command:
        base_env = omit_variables(request.env, ["RELOOK_MODEL"])
        env = build_worker_environment(base_env, self.settings) | build_protocol_variables(request)
        if self.model:
            env["RELOOK_MODEL"] = self.model
        return Command(
            self._argv,
            request.cwd,
            env,
            self.settings.timeout,
            self.settings.stall,
            stdin=request.directory.prompt,
        )

    @override
    def parse_output(
        self, directory: AttemptDirectory, process_exit: ProcessExit | None
    ) -> ProviderOutput:
        usage_report = UntrustedJson.read(_get_usage_path(directory))
        if self.settings.events:
            return self._parse_events(directory, process_exit, usage_report)
        usage = self.settings.apply_price(parse_usage(usage_report))
        if process_exit is None:  # The protocol has no terminal event, so a reply may be a draft.
            return ProviderOutput(usage=usage)
        if exit_failure := self._classify_exit(process_exit, directory, usage_report):
            return ProviderOutput(failure=exit_failure, usage=usage)
        try:
            dependencies = _parse_dependencies(usage_report["dependencies"])
            return ProviderOutput(
                reply=_read_reply(directory), usage=usage, dependencies=dependencies
            )
        except Failure as failure:
            return ProviderOutput(
                failure=append_stderr(failure, directory),
                usage=usage,
                partial_reply=parse_partial_reply(read_tail(directory.stdout, MAX_REPLY_BYTES)),
            )

    @override
    def run_preflight(self, access: Access, unconfined: bool) -> Preflight:
        program = self._argv[0]
        is_relative_to_tree = os.sep in program and not os.path.isabs(program)
        if is_relative_to_tree or shutil.which(program, path=self.settings.env.get("PATH")):
            return Preflight()
        error = (
            f"{self.name}: cannot run {program};"
            f" install it, or correct `command` under [providers.{self.name}]"
        )
        return Preflight([error], installation=Installation(installed=False))

    def _parse_events(
        self,
        directory: AttemptDirectory,
        process_exit: ProcessExit | None,
        usage_report: UntrustedJson,
    ) -> ProviderOutput:
        parser = WorkerEventParser(directory, self.model)
        parser.add_usage(parse_usage(usage_report))
        output = parser.parse_output(process_exit)
        failure = output.failure
        if process_exit and process_exit.code in (RATE_LIMIT_EXIT_CODE, NO_LOGIN_EXIT_CODE):
            failure = parser.failure or self._classify_exit(process_exit, directory, usage_report)
        return replace(
            output,
            failure=failure,
            usage=self.settings.apply_price(output.usage, parser.cache_write_tokens),
            dependencies=_parse_dependencies(usage_report["dependencies"]),
        )

    def _classify_exit(
        self, process_exit: ProcessExit, directory: AttemptDirectory, usage_report: UntrustedJson
    ) -> Failure | None:
        failure = classify_exit(process_exit, directory)
        if failure and process_exit.code == RATE_LIMIT_EXIT_CODE:
            delay_seconds = usage_report["retry_after"].number
            ended_at = process_exit.ended_at or time.time()
            retry_at = None if delay_seconds is None else ended_at + delay_seconds
            return Failure(Kind.LIMIT, f"{self.name} is rate limited; {failure.detail}", retry_at)
        if failure and process_exit.code == NO_LOGIN_EXIT_CODE:
            return Failure(Kind.NO_LOGIN, f"log in to {self.name}; {failure.detail}")
        return failure


def build_protocol_variables(request: ProviderRequest) -> dict[str, str]:
    """Return the variables through which the worker protocol describes `request`."""
    return {
        "RELOOK_ROLE": request.role,
        "RELOOK_ACCESS": str(request.access),
        "RELOOK_TASK": str(request.directory.task),
        "RELOOK_SCHEMA": str(request.directory.schema),
        "RELOOK_USAGE": str(_get_usage_path(request.directory)),
    }


def _get_usage_path(directory: AttemptDirectory) -> Path:
    return directory.path / "usage.json"


def _parse_dependencies(declaration: UntrustedJson) -> list[str] | None:
    """Return None, which declares nothing, for anything but a list of paths."""
    paths = [child.text for child in declaration.children]
    return paths if isinstance(declaration.value, list) and all(paths) else None


def _read_reply(directory: AttemptDirectory) -> dict[str, Any]:
    text = read_tail(directory.stdout, STDOUT_TAIL_BYTES)
    if not text or directory.stdout.stat().st_size <= STDOUT_TAIL_BYTES:
        return parse_last_json_object(text)
    # The tail may start inside the reply, so the last object may be only a fragment of it.
    complete_lines = text.partition("\n")[2]
    if complete_lines and _is_complete_reply(reply := parse_last_json_object(complete_lines)):
        return reply
    raise Failure(Kind.BAD_REPLY, REPLY_TOO_LARGE_MESSAGE)


def _is_complete_reply(reply: dict[str, Any]) -> bool:
    """Distinguish a reply from a log line or an echoed schema by its required `blocked` key."""
    return "blocked" in reply and isinstance(reply["blocked"], str | None)
