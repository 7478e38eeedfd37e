"""The provider for GitHub Copilot CLI."""

import re
from contextlib import suppress
from pathlib import Path
from typing import override
from uuid import UUID

from relook.adapters.process.attempt_directory import AttemptDirectory
from relook.adapters.providers.agent_cli import AgentCliProvider, ToolNames
from relook.adapters.providers.api_errors import classify_api_error
from relook.adapters.providers.base import Access, ProviderRequest
from relook.adapters.providers.config_directory import (
    create_cli_home,
    get_cli_home,
    prepare_config_directory,
)
from relook.adapters.providers.environment import COPILOT_KEYS
from relook.adapters.providers.event_stream import EventStreamParser
from relook.adapters.providers.transcripts import PrivateStore, TranscriptStore
from relook.adapters.providers.untrusted_json import UntrustedJson
from relook.engine.failures import Failure, Kind
from relook.engine.ports import ProcessExit
from relook.engine.usage import Usage

BASE_ARGUMENTS = (  # -p is omitted, because it makes the CLI ignore the prompt on stdin.
    "--output-format=json",
    "--no-ask-user",
    "--no-auto-update",
    "--no-custom-instructions",
    "--no-remote-export",  # Otherwise the session, including the diff, is uploaded to GitHub.
    "--disable-builtin-mcps",
    "--disallow-temp-dir",
)
TOOLS = ToolNames(
    read=("view", "grep", "glob"),
    shell=("bash", "read_bash", "stop_bash"),
    edit=("create", "edit", "apply_patch"),  # Which of these exist depends on the model.
)
LOGIN_FILES = ("config.json", "providers.json")
# The settings that start programs, or that grant access to other directories.
OMITTED_SETTINGS = ("hooks", "enabledPlugins", "statusLine", "allowedDirectories")
CONTENT_FILTER_FIELD = b'"contentFilterTriggered":true'  # In a JSON string, quotes are escaped.
TRUNCATION_PATTERN = re.compile(r"\n\[Output truncated\. Use view_range=\[(\d{1,9}),.*\]\Z")
# The CLI puts this in place of the model's message, and reports success.
CONTENT_FILTER_MESSAGE = (
    "The model returned no content because the response was blocked by content filtering."
)
FAILURE_KINDS_BY_ERROR = frozendict(
    authentication=Kind.NO_LOGIN, rate_limit=Kind.LIMIT, quota=Kind.NO_CREDIT
)


class CopilotStreamParser(EventStreamParser):
    """Parses the output of `copilot --output-format=json`."""

    def __init__(self, directory: AttemptDirectory, requested_model: str | None) -> None:
        super().__init__(directory, requested_model)
        # A reply that reaches the output limit continues in a new turn, and only the delta events
        # contain its earlier parts.
        self._earlier_turn_chunks: list[str] = []
        self._current_turn_chunks: list[str] = []
        self._was_aborted = False

    @override
    def handle_event(self, event: UntrustedJson) -> None:
        data = event["data"]
        match event["type"].text:
            case "assistant.message_delta":
                self.record_model_output()
                self._current_turn_chunks.append(data["deltaContent"].text)
            case "assistant.message":
                self._handle_message(data)
            case "assistant.turn_start":
                self._earlier_turn_chunks += self._current_turn_chunks
                self._current_turn_chunks = []
            case "tool.execution_start":
                self.pending_tool_calls[data["toolCallId"].text] = data
                self._earlier_turn_chunks = []
                self._current_turn_chunks = []
            case "tool.execution_complete" if data["success"]:
                self._handle_tool_result(data)
            case "model.call_failure":
                self._current_turn_chunks = []
                message = data["errorMessage"].text
                kind = classify_api_error(data["statusCode"].count, message)
                self.record_retry(Failure(kind, message))
            case "session.error":
                self._handle_session_error(data)
            case "abort":  # The response to a signal. A result with exit code 0 may follow.
                self._was_aborted = True
            case "result" if not self._was_aborted:
                self._handle_result(event["exitCode"].count)
                self._detect_content_filter(event["sessionId"].text)

    @override
    def finalize_output(self, process_exit: ProcessExit | None) -> None:
        self.reply_text = "".join(self._earlier_turn_chunks + self._current_turn_chunks)
        usage_report = UntrustedJson.read(_get_usage_path(self.directory))
        for metrics in usage_report["modelMetrics"].children:
            self.cache_write_tokens += metrics["usage"]["cacheWriteTokens"].count or 0
            self.add_usage(
                Usage(
                    input_tokens=metrics["usage"]["inputTokens"].count,
                    cached_tokens=metrics["usage"]["cacheReadTokens"].count,
                    output_tokens=metrics["usage"]["outputTokens"].count,
                )
            )
        if process_exit and process_exit.code and not self.is_finished:
            log = self.read_log()  # Start-up errors precede the first event.
            if "Error: No authentication information found" in log:
                self.record_failure(Kind.NO_LOGIN, "the CLI found no credentials")
            elif "from --model flag is not available" in log:
                self.record_failure(Kind.UNKNOWN_MODEL, log)

    def _handle_message(self, message: UntrustedJson) -> None:
        self.record_model_output()
        self.served_models.add(message["model"].text)
        self._current_turn_chunks = [message["content"].text]
        if message["content"].text == CONTENT_FILTER_MESSAGE:
            self.record_refusal()

    def _detect_content_filter(self, session_id: str) -> None:
        """Only the session's log shows that a filter stopped a reply that already had text."""
        sessions_directory = get_cli_home(self.directory) / "session-state"
        with suppress(OSError, ValueError):
            log_path = sessions_directory / str(UUID(session_id)) / "events.jsonl"
            if CONTENT_FILTER_FIELD in log_path.read_bytes():
                self.record_refusal()

    def _handle_session_error(self, error: UntrustedJson) -> None:
        # Only the preceding call failure has the API's error code, which tells it from a limit.
        is_out_of_credit = self.failure is not None and self.failure.kind is Kind.NO_CREDIT
        kind = Kind.NO_CREDIT if is_out_of_credit else _classify_error(error)
        self.record_failure(kind, error["message"].text)

    def _handle_tool_result(self, result: UntrustedJson) -> None:
        tool_call = self.pop_tool_call(result["toolCallId"])
        match tool_call["toolName"].text:
            case "view":
                self._handle_file_read(tool_call["arguments"], result)
            case "grep" | "rg":  # The name depends on the model.
                self.record_search(tool_call["arguments"])
            case "bash":
                self.record_command(
                    tool_call["arguments"]["command"].text,
                    result["shellExecution"]["exitCode"].count,
                    result["result"]["content"].text,
                )

    def _handle_file_read(self, arguments: UntrustedJson, result: UntrustedJson) -> None:
        match arguments["view_range"].children:
            case [first, last]:  # A `last` of -1, which is no count, is the end of the file.
                first_line, last_line = first.count, last.count
            case _:
                first_line, last_line = None, None
        if result["toolTelemetry"]["properties"]["largeOutputAvoided"]:
            last_line = 0
        elif truncation_match := TRUNCATION_PATTERN.search(result["result"]["content"].text):
            # The line before this one may be incomplete, but the CLI tells the model to continue.
            last_line = int(truncation_match[1]) - 1
        self.record_file_read(arguments["path"].text, first_line, last_line)

    def _handle_result(self, exit_code: int | None) -> None:
        if exit_code == 0:
            self.record_model_output()
        elif not self.failure:
            self.record_failure(Kind.CRASH, f"the CLI reported exit code {exit_code}")
        self.is_finished = True


class CopilotProvider(AgentCliProvider):
    program = "copilot"
    npm_package = "@github/copilot"
    tested_version = "1.0.102"
    login_hint = "run `copilot login`"
    parser_class = CopilotStreamParser
    api_keys = COPILOT_KEYS
    effort_option = "--reasoning-effort={}"
    effort_levels = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
    reports_cumulative_usage = True
    unsafe_variables = ("COPILOT_ALLOW_ALL",)
    # If the user trusts any ancestor of the tree, no flag stops the CLI from executing these.
    hidden_paths = (
        ".github/hooks",
        ".github/copilot",
        ".github/extensions",
        ".github/lsp.json",
        ".github/mcp.json",
        ".mcp.json",
        ".claude/settings.json",
        ".claude/settings.local.json",
    )

    @override
    def build_arguments(self, request: ProviderRequest) -> list[str]:
        has_shell = self.has_shell(request.access, request.unconfined)
        can_edit = request.access is Access.EDIT
        tools = TOOLS.list_allowed(has_shell=has_shell, can_edit=can_edit)
        return [
            *BASE_ARGUMENTS,
            f"--available-tools={','.join(tools)}",
            *(["--allow-tool=shell", "--allow-all-paths"] if has_shell else ["--deny-tool=shell"]),
            # A shell redirection also needs the write permission.
            "--allow-tool=write" if can_edit or has_shell else "--deny-tool=write",
            f"--usage-output-file={_get_usage_path(request.directory)}",
        ]

    @override
    def get_transcript_store(self, private_directory: Path) -> TranscriptStore:
        return PrivateStore(directory=private_directory)

    @override
    def build_variables(self, request: ProviderRequest) -> dict[str, str]:
        home_directory = create_cli_home(request)
        prepare_config_directory(
            home_directory,
            self.get_config_directory("COPILOT_HOME", ".copilot"),
            login_files=LOGIN_FILES,
            omitted_keys=OMITTED_SETTINGS,
            overrides={"disableAllHooks": True},
        )
        return {"COPILOT_HOME": str(home_directory), "COPILOT_PLUGIN_DIR_ONLY": "true"}

    @override
    def get_default_model(self) -> str | None:
        return self.probe_env.get("COPILOT_MODEL")


def _classify_error(error: UntrustedJson) -> Kind:
    if error["message"].text.startswith("No response was returned"):
        return Kind.BAD_REPLY
    status_kind = classify_api_error(error["statusCode"].count, error["message"].text)
    return FAILURE_KINDS_BY_ERROR.get(error["errorType"].text, status_kind)


def _get_usage_path(directory: AttemptDirectory) -> Path:
    return directory.path / "copilot-usage.json"
