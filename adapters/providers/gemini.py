"""The provider for Google's Gemini CLI."""

import json
import os
import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import override

from relook.adapters.process.attempt_directory import AttemptDirectory
from relook.adapters.providers.agent_cli import AgentCliProvider, ToolNames
from relook.adapters.providers.api_errors import FAILURE_KINDS_BY_HTTP_STATUS, classify_api_error
from relook.adapters.providers.base import Access, ProviderRequest
from relook.adapters.providers.config_directory import (
    create_cli_home,
    get_cli_home,
    prepare_config_directory,
)
from relook.adapters.providers.environment import GOOGLE_KEYS
from relook.adapters.providers.event_stream import (
    EventStreamParser,
)
from relook.adapters.providers.gemini_chats import list_token_counts, undo_final_rewind
from relook.adapters.providers.transcripts import PrivateStore, TranscriptStore
from relook.adapters.providers.untrusted_json import UntrustedJson
from relook.engine.failures import Failure, Kind
from relook.engine.ports import Command, ProcessExit
from relook.engine.usage import Usage

BASE_ARGUMENTS = ("--output-format=stream-json", "--skip-trust", "--extensions=none")
MODEL_ALIASES = ("auto", "pro", "flash", "flash-lite")
TOOLS = ToolNames(
    read=("read_file", "list_directory", "glob", "grep_search"),
    shell=("run_shell_command",),
    edit=("write_file", "replace"),
)
LOGIN_FILES = (
    ".env",
    "oauth_creds.json",
    "google_accounts.json",
    "gemini-credentials.json",
    "installation_id",
)
# The settings that start programs, or that grant access to other directories.
OMITTED_SETTINGS = ("hooks", "mcp", "mcpServers", "tools", "context", "telemetry")
# Only the CLI's telemetry shows that a filter stopped a reply that already had text.
CONTENT_FILTER_PATTERN = re.compile(rb'finish_reasons": \[\s*"content_filter"')
# No approval mode is read-only: a model can obtain every tool by exiting plan mode.
POLICY_TEMPLATE = """\
[[rule]]
toolName = "*"
decision = "deny"
priority = 998

[[rule]]
toolName = {tools}
decision = "allow"
priority = 999
"""

# The events omit an error's cause. The CLI exits with the HTTP status modulo 256, and logs details.
FAILURE_KINDS_BY_EXIT_CODE = frozendict({41: Kind.NO_LOGIN}) | {
    status % 256: kind for status, kind in FAILURE_KINDS_BY_HTTP_STATUS.items()
}
FAILURE_KINDS_BY_ERROR = frozendict(
    ModelNotFoundError=Kind.UNKNOWN_MODEL,
    RetryableQuotaError=Kind.LIMIT,
    TerminalQuotaError=Kind.LIMIT,
)
API_ERROR_PATTERN = re.compile(r"^Error when talking to Gemini API .*?\.json (\w+): (.*)", re.M)
# The log has no timestamps, so only its last entry has a known time. A retry entry may include a
# suggested delay and a stack trace, and on a busy machine a start-up warning can follow it.
LAST_RETRY_PATTERN = re.compile(
    r"^(Attempt \d+ failed.*+(?:\nSuggested .*+)?)(?:\n(?:[ }]|\[STARTUP\]).*+)*+\s*\Z", re.M
)
RETRY_STATUS_PATTERN = re.compile(r"failed with (?:status )?(\d{3})")
RETRY_DELAY_PATTERN = re.compile(r"Retrying after (\d{1,9})ms")
LINE_RANGE_PATTERN = re.compile(r"Read lines (\d{1,9})-(\d{1,9}) of ")
MAX_BACKOFF_SECONDS = 39  # Including jitter. After that, the CLI is waiting for the model.


class GeminiStreamParser(EventStreamParser):
    """Parses the output of `gemini --output-format=stream-json`."""

    def __init__(self, directory: AttemptDirectory, requested_model: str | None) -> None:
        super().__init__(directory, requested_model)
        self._reply_chunks: list[str] = []
        self._started_at = ""  # In ISO 8601.
        self._last_event_timestamp = 0.0  # A retry that was logged before this has succeeded.

    @override
    def handle_event(self, event: UntrustedJson) -> None:
        if event["error"]["type"].text == "FatalCancellationError":  # The response to a signal.
            self.usage = _parse_usage(event["stats"])
            return
        self._started_at = self._started_at or event["timestamp"].text
        with suppress(ValueError, OverflowError):
            self._last_event_timestamp = datetime.fromisoformat(event["timestamp"].text).timestamp()
        match event["type"].text:
            case "message" if event["role"].text == "assistant":
                self.record_model_output()
                self._reply_chunks.append(event["content"].text)
            case "tool_use":
                self.record_model_output()
                self.pending_tool_calls[event["tool_id"].text] = event
                self._reply_chunks = []
            case "tool_result" if event["status"].text == "success":
                self._handle_tool_result(event)
            case "error" if event["message"].text.startswith("The model response was blocked"):
                self.record_refusal()
            case "result":
                self._handle_result(event)

    @override
    def finalize_output(self, process_exit: ProcessExit | None) -> None:
        self.reply_text = "".join(self._reply_chunks)
        if process_exit and self._started_at and not self.usage.tokens:  # It had no result event.
            for tokens in list_token_counts(get_cli_home(self.directory), self._started_at):
                self.add_usage(_build_usage(tokens["input"], tokens["cached"], tokens["total"]))
        if self.is_finished and not self.failure:
            return
        if kind := self._classify_failure(process_exit):
            detail = self.failure.detail if self.failure else self.read_log()
            self.record_failure(kind, detail)
        elif not self.is_finished:
            retry_match = LAST_RETRY_PATTERN.search(self.read_log())
            if retry_match and self.last_log_at >= self._last_event_timestamp:
                self._handle_retry(retry_match[1])

    def _classify_failure(self, process_exit: ProcessExit | None) -> Kind | None:
        """Return the failure kind that the log indicates, or else the exit code, or else None."""
        exit_code = process_exit.code if process_exit else None
        exit_code_kind = FAILURE_KINDS_BY_EXIT_CODE.get(exit_code or 0)
        error_match = API_ERROR_PATTERN.search(self.read_log()) if self.failure else None
        if not error_match:
            return exit_code_kind
        error_name, message = error_match.groups()
        if "API key not valid" in message:  # Google returns HTTP 400 for this, not 401.
            return Kind.NO_LOGIN
        return FAILURE_KINDS_BY_ERROR.get(error_name, exit_code_kind)

    def _handle_retry(self, log_entry: str) -> None:
        if delay_match := RETRY_DELAY_PATTERN.search(log_entry):
            delay_seconds = int(delay_match[1]) / 1000
            self.record_retry_delay(Kind.LIMIT, log_entry, self.last_log_at, delay_seconds)
            return
        status_match = RETRY_STATUS_PATTERN.search(log_entry)
        if status_match and self.now < self.last_log_at + MAX_BACKOFF_SECONDS:
            kind = classify_api_error(int(status_match[1]))
            self.record_retry(Failure(kind, log_entry), idle_timeout_seconds=None)

    def _handle_tool_result(self, result: UntrustedJson) -> None:
        tool_call = self.pop_tool_call(result["tool_id"])
        tool_name, parameters = tool_call["tool_name"].text, tool_call["parameters"]
        if tool_name == "read_file":
            range_match = LINE_RANGE_PATTERN.match(result["output"].text)
            first_line, last_line = map(int, range_match.groups()) if range_match else (None, None)
            self.record_file_read(parameters["file_path"].text, first_line, last_line)
        elif tool_name == "grep_search":
            self.record_search(parameters)
        elif tool_name in TOOLS.shell:
            self.record_command(parameters["command"].text, None, result["output"].text)

    def _handle_result(self, event: UntrustedJson) -> None:
        self.usage = _parse_usage(event["stats"])
        self.is_finished = True
        if event["error"]:
            self.record_failure(Kind.CRASH, event["error"]["message"].text)
        elif event["status"].text != "success":
            self.record_failure(Kind.BAD_REPLY, "the model's reply was empty or truncated")
        else:
            self._detect_content_filter()
            self._detect_model_substitution(event["stats"]["models"])

    def _detect_content_filter(self) -> None:
        with suppress(FileNotFoundError):
            if CONTENT_FILTER_PATTERN.search(_get_telemetry_path(self.directory).read_bytes()):
                self.record_refusal()

    def _detect_model_substitution(self, stats_by_model: UntrustedJson) -> None:
        served_models = [
            model for model in stats_by_model.keys if stats_by_model[model]["output_tokens"].count
        ]
        requested_model = self.requested_model or ""
        if not requested_model.startswith("gemini-"):  # An alias, or the CLI's default.
            if len(served_models) == 1:  # Of several, it is unknown which one wrote the reply.
                self.served_models.update(served_models)
            return
        # If the requested model responded, any others ran auxiliary tasks such as loop detection.
        if served_models and not any(model.startswith(requested_model) for model in served_models):
            self.record_model_substitution(requested_model, served_models[-1])


class GeminiProvider(AgentCliProvider):
    program = "gemini"
    npm_package = "@google/gemini-cli"
    tested_version = "0.72.0"
    login_hint = "run `gemini` and sign in, or set a valid GEMINI_API_KEY"
    parser_class = GeminiStreamParser
    api_keys = GOOGLE_KEYS
    unsafe_variables = ("GEMINI_CLI_TRUST_WORKSPACE",)
    # The CLI loads the tree's .env, and also .gemini if the user trusts any ancestor of the tree.
    hidden_paths = (".gemini", ".env")

    @override
    def build_arguments(self, request: ProviderRequest) -> list[str]:
        has_shell = self.has_shell(request.access, request.unconfined)
        can_edit = request.access is Access.EDIT
        tools = TOOLS.list_allowed(has_shell=has_shell, can_edit=can_edit)
        policy_path = request.directory.path / "gemini-policy.toml"
        policy_path.write_text(POLICY_TEMPLATE.format(tools=json.dumps(tools)))
        return [
            *BASE_ARGUMENTS,
            f"--approval-mode={'yolo' if has_shell else 'auto_edit' if can_edit else 'default'}",
            # The path is relative, because the CLI would split it at a comma in the run directory.
            f"--policy={os.path.relpath(policy_path.resolve(), request.cwd.resolve())}",
        ]

    @override
    def build_command(self, request: ProviderRequest) -> Command:
        if request.conversation and request.conversation.is_continued:
            undo_final_rewind(request.conversation.store.directory)
        return super().build_command(request)

    @override
    def get_transcript_store(self, private_directory: Path) -> TranscriptStore:
        return PrivateStore(directory=private_directory)

    @override
    def build_variables(self, request: ProviderRequest) -> dict[str, str]:
        home_directory = create_cli_home(request)
        prepare_config_directory(
            home_directory / ".gemini",
            self.get_config_directory("GEMINI_CLI_HOME", "") / ".gemini",
            login_files=LOGIN_FILES,
            omitted_keys=OMITTED_SETTINGS,
            overrides={"hooksConfig": {"enabled": False}},
        )
        return {
            "GEMINI_CLI_HOME": str(home_directory),
            "GEMINI_TELEMETRY_ENABLED": "true",
            "GEMINI_TELEMETRY_TARGET": "local",
            "GEMINI_TELEMETRY_LOG_PROMPTS": "false",
            "GEMINI_TELEMETRY_OUTFILE": str(_get_telemetry_path(request.directory)),
        }

    @override
    def get_default_model(self) -> str:
        return self.probe_env.get("GEMINI_MODEL") or "gemini"

    @override
    def get_family(self, model: str) -> str | None:
        return super().get_family("gemini" if model in MODEL_ALIASES else model)


def _get_telemetry_path(directory: AttemptDirectory) -> Path:
    return directory.path / "gemini-telemetry.log"


def _parse_usage(stats: UntrustedJson) -> Usage:
    return _build_usage(stats["input_tokens"], stats["cached"], stats["total_tokens"])


def _build_usage(prompt: UntrustedJson, cached: UntrustedJson, total: UntrustedJson) -> Usage:
    input_tokens, total_tokens = prompt.count, total.count
    # The reported `output_tokens` excludes thinking tokens, which are billed as output.
    output_tokens = None
    if input_tokens is not None and total_tokens is not None:
        output_tokens = max(0, total_tokens - input_tokens)
    return Usage(input_tokens=input_tokens, cached_tokens=cached.count, output_tokens=output_tokens)
