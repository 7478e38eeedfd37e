"""The provider for OpenCode."""

import json
import re
from http import HTTPStatus
from pathlib import Path
from typing import override

from relook.adapters.process.probes import run_probe
from relook.adapters.providers.agent_cli import AgentCliProvider, ToolNames
from relook.adapters.providers.api_errors import classify_api_error
from relook.adapters.providers.base import Access, Conversation, Installation, ProviderRequest
from relook.adapters.providers.config_directory import link_user_files
from relook.adapters.providers.environment import ANTHROPIC_KEYS, GOOGLE_KEYS, OPENAI_KEYS
from relook.adapters.providers.event_stream import (
    EventStreamParser,
    sum_counts,
)
from relook.adapters.providers.transcripts import PrivateStore, TranscriptStore
from relook.adapters.providers.untrusted_json import UntrustedJson
from relook.engine.failures import Failure, Kind
from relook.engine.ports import ProcessExit
from relook.engine.usage import Usage

BASE_ARGUMENTS = (
    "run",
    "--format=json",
    "--pure",
    "--agent=relook",
    "--title=relook",  # Otherwise a billed model call generates the title.
    "--print-logs",  # The events omit retries and most error causes.
    "--log-level=ERROR",
)
TOOLS = ToolNames(read=("read", "grep", "glob"), shell=("bash",), edit=("edit",))
BASE_VARIABLES = frozendict(
    OPENCODE_DISABLE_PROJECT_CONFIG="1",
    OPENCODE_DISABLE_EXTERNAL_SKILLS="1",
    OPENCODE_DISABLE_AUTOCOMPACT="1",  # Otherwise an oversized prompt causes an infinite loop.
    OPENCODE_DISABLE_AUTOUPDATE="1",
)
CODE_DIRECTORIES = ("plugin", "plugins", "tool", "tools")
# Formatters and language servers would run the repository's own tools, outside any sandbox.
CONFIG_OVERRIDES = frozendict(formatter=False, lsp=False, snapshot=False, share="disabled")

UNKNOWN_MODEL_PATTERN = re.compile(
    r'^timestamp=.* error="ProviderModelNotFoundError: ([^"]*)', re.M
)
STREAM_ERROR_PATTERN = re.compile(
    r'timestamp=.* message="stream error" .*error="(AI_APICallError: .*)"'
)


class OpenCodeStreamParser(EventStreamParser):
    """Parses the output of `opencode run --format=json`."""

    @override
    def handle_event(self, event: UntrustedJson) -> None:
        part = event["part"]
        match event["type"].text:
            case "step_start":
                self.conversation_id = self.conversation_id or event["sessionID"].text
                self.reply_text = ""
                self.is_finished = False
                self.record_model_output()
            case "text":
                self.reply_text += part["text"].text
            case "tool_use" if part["state"]["status"].text == "completed":
                self._handle_tool_result(part["tool"].text, part["state"])
            case "step_finish":
                self._handle_step_finish(part)
            case "error":
                self._handle_error(event["error"]["name"].text, event["error"]["data"])

    @override
    def finalize_output(self, process_exit: ProcessExit | None) -> None:
        has_exit_code = process_exit is not None and process_exit.code is not None
        if self.failure and (model_match := UNKNOWN_MODEL_PATTERN.search(self.read_log())):
            # The CLI logs the same error for a model whose provider has no login.
            detail = f"{model_match[1]} Is its provider in `opencode auth list`?"
            self.record_failure(Kind.UNKNOWN_MODEL, detail)
        elif not self.is_finished and not has_exit_code:
            # The log omits the HTTP status, but only a retry-after header causes a long delay.
            last_log_line = self.read_log().rstrip().rpartition("\n")[2]
            error_match = STREAM_ERROR_PATTERN.match(last_log_line)
            if error_match and self.last_log_at >= self.last_event_at:
                kind = classify_api_error(HTTPStatus.TOO_MANY_REQUESTS, error_match[1])
                self.record_retry(Failure(kind, error_match[1]))

    def _handle_tool_result(self, tool_name: str, state: UntrustedJson) -> None:
        if tool_name == "read":
            display = state["metadata"]["display"]
            first_line, last_line = display["lineStart"].count, display["lineEnd"].count
            self.record_file_read(state["input"]["filePath"].text, first_line, last_line)
        elif tool_name == "grep":
            self.record_search(state["input"])
        elif tool_name == "bash":
            exit_code = state["metadata"]["exit"].count
            self.record_command(state["input"]["command"].text, exit_code, state["output"].text)

    def _handle_step_finish(self, step: UntrustedJson) -> None:
        tokens, cache = step["tokens"], step["tokens"]["cache"]
        self.cache_write_tokens += cache["write"].count or 0
        self.add_usage(
            Usage(
                input_tokens=sum_counts(tokens["input"], cache["read"], cache["write"]),
                cached_tokens=cache["read"].count,
                output_tokens=sum_counts(tokens["output"], tokens["reasoning"]),
                cost_usd=step["cost"].number or None,  # Zero means that the price is unknown.
            )
        )
        self.is_finished = step["reason"].text == "stop"
        if step["reason"].text == "content-filter":
            self.record_refusal()
        elif step["reason"].text == "length":
            detail = "the reply was truncated at the model's output limit"
            self.record_failure(Kind.BAD_REPLY, detail)

    def _handle_error(self, error_name: str, error: UntrustedJson) -> None:
        message_and_body = f"{error['message'].text} {error['responseBody'].text}"
        status_kind = classify_api_error(error["statusCode"].count, message_and_body)
        delay_seconds = UntrustedJson.parse(error["responseHeaders"]["retry-after"].text).number
        self.record_failure(
            Kind.NO_LOGIN if error_name == "ProviderAuthError" else status_kind,
            f"{error_name}: {error['message'].text}",
            None if delay_seconds is None else self.last_event_at + delay_seconds,
        )


class OpenCodeProvider(AgentCliProvider):
    program = "opencode"
    npm_package = "opencode-ai"
    tested_version = "1.19.6"
    login_hint = "run `opencode auth login`"
    parser_class = OpenCodeStreamParser
    api_keys = (*ANTHROPIC_KEYS, *OPENAI_KEYS, *GOOGLE_KEYS)
    effort_option = "--variant={}"
    hidden_paths = (".opencode",)  # No flag stops the CLI from executing the plugins in it.

    @override
    def build_arguments(self, request: ProviderRequest) -> list[str]:
        return [*BASE_ARGUMENTS, f"--dir={request.cwd}"]

    @override
    def build_variables(self, request: ProviderRequest) -> dict[str, str]:
        tools = TOOLS.list_allowed(
            has_shell=self.has_shell(request.access, request.unconfined),
            can_edit=request.access is Access.EDIT,
        )
        permissions = {"*": "deny"} | dict.fromkeys(tools, "allow")
        user_config = UntrustedJson.parse(self.probe_env.get("OPENCODE_CONFIG_CONTENT", "")).value
        config = {
            **(user_config if isinstance(user_config, dict) else {}),
            **CONFIG_OVERRIDES,
            "mcp": {name: {"enabled": False} for name in self._read_config()["mcp"].keys},
            # An agent's rules override the user's, whereas OPENCODE_PERMISSION merges with them.
            "agent": {"relook": {"mode": "primary", "permission": permissions}},
        }
        return {
            **BASE_VARIABLES,
            **self._hide_user_plugins(request.directory.path / "config"),
            "OPENCODE_DB": _get_database_name(request.conversation),
            "OPENCODE_CONFIG_CONTENT": json.dumps(config),
            "OPENCODE_PERMISSION": json.dumps(permissions),
        }

    @override
    def build_conversation_arguments(self, conversation: Conversation) -> list[str]:
        return [f"--session={conversation.id}"] if conversation.is_continued else []

    @override
    def get_transcript_store(self, private_directory: Path) -> TranscriptStore:
        return PrivateStore(directory=private_directory)

    @override
    def list_preflight_errors(self, installation: Installation, unconfined: bool) -> list[str]:
        errors = super().list_preflight_errors(installation, unconfined)
        if not (self.model or self._read_config()["model"]):
            errors.append(
                "no model is configured, so the CLI may send your code to a free hosted model;"
                f' set `model = "PROVIDER/MODEL"` under [providers.{self.name}]'
            )
        return errors

    def _hide_user_plugins(self, directory: Path) -> dict[str, str]:
        """Link the user's config into `directory`, and return the variables that select it.

        Despite `--pure`, the CLI runs the plugins and tools in its config directories.
        """
        user_directory = self.get_config_directory("XDG_CONFIG_HOME", ".config") / "opencode"
        names = {path.name for path in user_directory.glob("*")}.difference(CODE_DIRECTORIES)
        link_user_files(directory / "opencode", user_directory, names)
        install_directory = self.get_config_directory("HOME", "") / ".opencode"
        if config_names := [path.name for path in install_directory.glob("opencode.json*")]:
            link_user_files(directory / ".opencode", install_directory, config_names)
        # The second variable moves ~/.opencode, and leaves the login in the data directory.
        return dict.fromkeys(("XDG_CONFIG_HOME", "OPENCODE_TEST_HOME"), str(directory))

    def _read_config(self) -> UntrustedJson:
        """Return the user's config, merged from all of its sources."""
        argv = [self.program, "debug", "config", "--pure"]
        return UntrustedJson.parse(run_probe(argv, self.probe_env | BASE_VARIABLES).stdout)


def _get_database_name(conversation: Conversation | None) -> str:
    """Each conversation has its own database, because workers would contend for a shared one."""
    return str(conversation.store.directory / "opencode.db") if conversation else ":memory:"
