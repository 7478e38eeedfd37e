"""The provider for OpenAI's Codex CLI."""

import re
import shlex
import shutil
import tomllib
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from itertools import starmap
from pathlib import Path
from typing import override

from relook.adapters.process.attempt_directory import AttemptDirectory
from relook.adapters.providers.agent_cli import AgentCliProvider
from relook.adapters.providers.api_errors import classify_api_error, parse_reset_time
from relook.adapters.providers.base import Access, Conversation, Installation, ProviderRequest
from relook.adapters.providers.codex_sandbox import (
    TomlValue,
    build_permission_overrides,
    format_override,
)
from relook.adapters.providers.environment import build_cache_variables, select_command_variables
from relook.adapters.providers.event_stream import EventStreamParser
from relook.adapters.providers.shell_reads import ShellReads
from relook.adapters.providers.transcripts import CodexStore, TranscriptStore
from relook.adapters.providers.untrusted_json import UntrustedJson
from relook.adapters.sandbox.settings import SandboxSettings
from relook.engine.failures import Failure, Kind
from relook.engine.ports import ProcessExit
from relook.engine.usage import Usage

BASE_ARGUMENTS = ("exec", "--json", "--skip-git-repo-check", "--ignore-rules")
CONFIG_OVERRIDES = (
    'approval_policy="never"',
    "allow_login_shell=false",  # A login shell resets PATH, which deactivates the virtualenv.
    "analytics.enabled=false",  # Offline, analytics delay the exit.
    'web_search="disabled"',
    # These reach the user's accounts and desktop, which the sandbox does not restrict.
    "features.apps=false",
    "features.plugins=false",
    "features.browser_use=false",
    "features.computer_use=false",
    "agents.enabled=false",  # A subagent may use another model, and its usage is not reported.
    "project_root_markers=[]",  # No directory above the tree is searched for configuration.
    "features.hooks=false",
    "notify=[]",
    "features.shell_snapshot=false",  # A snapshot would export the variables of the user's profile.
    # `include_only` selects the variables. The default filter would drop those of `pass_env`.
    "shell_environment_policy.ignore_default_excludes=true",
)

# By default, the model gets 10,000 tokens of a command's output, at 4 bytes each. No event says so.
MAX_MODEL_OUTPUT_BYTES = 40_000

# Codex's error events contain only a message, so these patterns classify it, in order.
HTTP_STATUS_PATTERN = re.compile(r"(?:unexpected status|last status:) (\d{3})")
MESSAGE_PATTERNS_BY_KIND = frozendict(
    {
        Kind.LIMIT: (
            r"hit your usage limit|rate limit|at capacity|capacity is unavailable|high demand"
        ),
        Kind.NO_CREDIT: r"quota exceeded|out of credits|spend (cap|limit)|upgrade to plus",
        Kind.NO_LOGIN: r"(log|sign) in again|missing environment variable",
        Kind.UNKNOWN_MODEL: r"model\b.{0,100}(not found|not_found|does not exist|not supported)",
        Kind.REFUSAL: r"flagged for (possible|potentially)|content policy|safety reasons",
        Kind.BAD_REPLY: r"reason: max_output_tokens",
    }
)
REROUTE_PATTERN = re.compile(r"model rerouted: (\S+) -> (\S+)")
RESET_TIME_PATTERN = re.compile(r"[Tt]ry again at (?:(\w{3} \d+)\w\w(, \d{4}) )?(\d+:\d\d [AP]M)")


class CodexStreamParser(EventStreamParser):
    """Parses the output of `codex exec --json`."""

    def __init__(self, directory: AttemptDirectory, requested_model: str | None) -> None:
        super().__init__(directory, requested_model)
        self._shell_reads = ShellReads()

    @override
    def handle_event(self, event: UntrustedJson) -> None:
        match event["type"].text:
            case "thread.started":
                self.conversation_id = event["thread_id"].text
            case "item.started":
                self._handle_item(event["item"], is_complete=False)
            case "item.completed":
                self._handle_item(event["item"], is_complete=True)
            case "error":  # Successful runs emit these too.
                self._handle_retry(event["message"].text)
            case "turn.failed":
                self.failure = self._parse_failure(event["error"]["message"].text)
                self.is_finished = True
            case "turn.completed":
                self.record_model_output()
                self.is_finished = True
                self.cache_write_tokens = event["usage"]["cache_write_input_tokens"].count or 0
                self.usage = Usage(
                    input_tokens=event["usage"]["input_tokens"].count,
                    cached_tokens=event["usage"]["cached_input_tokens"].count,
                    output_tokens=event["usage"]["output_tokens"].count,
                )

    @override
    def finalize_output(self, process_exit: ProcessExit | None) -> None:
        self.file_reads = self._shell_reads.list_file_reads()  # Codex has no read tool.

    def _handle_item(self, item: UntrustedJson, *, is_complete: bool) -> None:
        if item["type"].text != "error":  # An error item is a warning from the CLI, not the model.
            self.record_model_output()
        match item["type"].text:
            case "agent_message":
                self.reply_text = item["text"].text
            case "command_execution" if is_complete and item["exit_code"].count is not None:
                script = _unwrap_shell_command(item["command"].text)
                output = item["aggregated_output"].text
                self.record_command(script, item["exit_code"].count, output)
                self._shell_reads.add_script(script, is_truncated=_is_truncated_for_model(output))
            case "error" if reroute_match := REROUTE_PATTERN.match(item["message"].text):
                self.record_model_substitution(reroute_match[1], reroute_match[2])

    def _handle_retry(self, message: str) -> None:
        failure = self._parse_failure(message)
        if failure.kind is Kind.REFUSAL:
            self.record_refusal()
        elif failure.kind is not Kind.LIMIT:
            # Only `turn.failed` is conclusive, and it follows within seconds. If a proxy rejects
            # every WebSocket upgrade with 403, Codex still succeeds over HTTPS.
            failure = Failure(Kind.CRASH, message)
        self.record_retry(failure)

    def _parse_failure(self, message: str) -> Failure:
        retry_at = _parse_reset_time(message, self.last_event_at)
        return Failure(_classify_error(message), message, retry_at)


class CodexProvider(AgentCliProvider):
    program = "codex"
    npm_package = "@openai/codex"
    tested_version = "0.182.0"
    login_hint = "run `codex login`, or set a valid CODEX_API_KEY"
    parser_class = CodexStreamParser
    api_keys = ("CODEX_API_KEY",)  # Its built-in model provider ignores OPENAI_API_KEY.
    has_schema_option = True
    restricts_reads = True
    ephemeral_arguments = ("--ephemeral",)
    effort_option = "--config=model_reasoning_effort={}"
    reports_cumulative_usage = True

    @cached_property
    @override
    def confines_readers(self) -> bool:  # type: ignore[override]
        return not self.find_sandbox_error()

    @override
    def build_arguments(self, request: ProviderRequest) -> list[str]:
        env = {**request.env, **self.settings.env, **self.build_variables(request)}
        passed_names = select_command_variables(env, self.settings, request.passed_names)
        overrides: dict[str, TomlValue] = {
            # Only an inline table overrides the user's trust level for a directory.
            "projects": {str(request.cwd.resolve()): {"trust_level": "untrusted"}},
            "mcp_servers": {name: {"enabled": False} for name in self._list_mcp_servers()},
            "shell_environment_policy.include_only": [*sorted(passed_names), "RELOOK_ATTEMPT_*"],
        }
        if request.unconfined and self.find_sandbox_error():
            overrides["sandbox_mode"] = "danger-full-access"
        else:
            overrides |= build_permission_overrides(
                request, self._list_program_paths(), _get_temporary_directory(request)
            )
        settings = [*CONFIG_OVERRIDES, *starmap(format_override, overrides.items())]
        return [
            *BASE_ARGUMENTS,
            *(*("-c", setting) for setting in settings),
            f"--output-schema={request.directory.schema}",
        ]

    @override
    def build_variables(self, request: ProviderRequest) -> dict[str, str]:
        temporary_directory = _get_temporary_directory(request)
        temporary_directory.mkdir(exist_ok=True)
        cache_variables = build_cache_variables(temporary_directory / "cache", request.env)
        return {"TMPDIR": str(temporary_directory), **cache_variables}

    @override
    def has_shell(self, access: Access, unconfined: bool) -> bool:
        # Readers also get a shell, because Codex has no other tool to read files.
        return unconfined or not self.find_sandbox_error()

    @override
    def isolates_network(self, sandbox: SandboxSettings | None) -> bool:
        """Its sandbox denies the network, unless the user's `args` override that."""
        return not self.settings.args and not self.find_sandbox_error()

    @override
    def list_preflight_errors(self, installation: Installation, unconfined: bool) -> list[str]:
        errors = super().list_preflight_errors(installation, unconfined)
        if not self.has_shell(Access.READ, unconfined):
            errors.append(
                f"it reads files only through a shell, and {self.find_sandbox_error()};"
                " allow user namespaces, choose another provider or pass --unconfined"
            )
        return errors

    @override
    def build_conversation_arguments(self, conversation: Conversation) -> list[str]:
        return ["resume", conversation.id, "-"] if conversation.is_continued else []

    @override
    def get_transcript_store(self, private_directory: Path) -> TranscriptStore:
        return CodexStore(directory=self.get_config_directory("CODEX_HOME", ".codex"))

    @override
    def get_default_model(self) -> str | None:
        config = self._read_user_config()
        return config["model"].text or (None if config["model_provider"] else "gpt")

    @override
    def is_logged_in(self) -> bool | None:
        probe = self.run_probe("login", "status")
        if probe.succeeded:
            return True
        # `codex login status` checks only for a stored login.
        may_have_other_credentials = (
            any(map(self.probe_env.get, self.api_keys))
            or self._read_user_config()["model_provider"]
            or self.settings.args
        )
        return False if "Not logged in" in probe.stderr and not may_have_other_credentials else None

    @override
    def find_sandbox_error(self) -> str | None:
        return self.probe_sandbox(self.program, "sandbox", "--", "true")

    def _list_mcp_servers(self) -> list[str]:
        """Return the names of the user's MCP servers. Codex has no option that disables all."""
        return list(self._read_user_config()["mcp_servers"].keys)

    def _list_program_paths(self) -> list[Path]:
        """Return the directories with Codex's native binary and the tools that it bundles."""
        program = Path(shutil.which(self.program, path=self.probe_env.get("PATH")) or "").resolve()
        # The npm package's script starts a binary from another package of the same scope.
        scopes = [parent for parent in program.parents if parent.name == "@openai"]
        return scopes[-1:] or ([program] if program.is_file() else [])

    def _read_user_config(self) -> UntrustedJson:
        path = self.get_config_directory("CODEX_HOME", ".codex") / "config.toml"
        with suppress(OSError, ValueError):  # Codex itself reports an invalid file.
            return UntrustedJson(tomllib.loads(path.read_text("utf-8")))
        return UntrustedJson()


def _get_temporary_directory(request: ProviderRequest) -> Path:
    return request.directory.path / "tmp"


def _classify_error(message: str) -> Kind:
    status_match = HTTP_STATUS_PATTERN.search(message)
    status_kind = classify_api_error(int(status_match[1]) if status_match else None, message)
    if status_kind is not Kind.CRASH:
        return status_kind
    for kind, pattern in MESSAGE_PATTERNS_BY_KIND.items():
        if re.search(pattern, message, re.IGNORECASE):
            return kind
    return Kind.CRASH


def _is_truncated_for_model(output: str) -> bool:
    return len(output.encode(errors="replace")) > MAX_MODEL_OUTPUT_BYTES


def _unwrap_shell_command(command: str) -> str:
    """Return the script of `/bin/bash -c SCRIPT`, or any other `command` unchanged."""
    with suppress(ValueError):
        match shlex.split(command):
            case [_, "-c" | "-lc", script]:
                return script
    return command


def _parse_reset_time(message: str, reported_at: float) -> float | None:
    """Return the epoch time at which a rate limit resets, if `message` states it."""
    if time_match := RESET_TIME_PATTERN.search(message):  # Local time; today's date is omitted.
        month_and_day, year, time_of_day = time_match.groups()
        today = datetime.fromtimestamp(reported_at).strftime("%b %d, %Y")
        date = month_and_day + year if month_and_day else today
        with suppress(ValueError, OverflowError):
            reset_time = datetime.strptime(f"{date} {time_of_day}", "%b %d, %Y %I:%M %p")
            return reset_time.timestamp() + 60  # The message omits the seconds, so round up.
    return parse_reset_time(message, reported_at)
