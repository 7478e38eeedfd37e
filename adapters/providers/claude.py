"""The provider for Claude Code."""

import json
import os
import shutil
import sys
from pathlib import Path
from typing import override

from relook.adapters.providers.agent_cli import AgentCliProvider, ToolNames
from relook.adapters.providers.base import Access, ProviderRequest
from relook.adapters.providers.claude_sandbox import build_settings
from relook.adapters.providers.claude_stream import FAMILY, ClaudeStreamParser
from relook.adapters.providers.environment import (
    ANTHROPIC_KEYS,
    build_cache_variables,
    select_command_variables,
)
from relook.adapters.providers.families import get_model_family
from relook.adapters.providers.transcripts import ClaudeStore, TranscriptStore
from relook.adapters.providers.untrusted_json import UntrustedJson
from relook.adapters.sandbox.settings import SandboxSettings

BASE_ARGUMENTS = (
    "-p",
    "--output-format=stream-json",
    "--verbose",
    "--include-partial-messages",  # Only these count the output tokens of an unfinished attempt.
    "--safe-mode",
    "--setting-sources=user",  # --safe-mode alone still runs the repository's apiKeyHelper.
    "--strict-mcp-config",
    "--permission-prompts=none",
)
TOOLS = ToolNames(read=("Read", "Grep", "Glob"), shell=("Bash",), edit=("Edit", "Write"))
# Where an administrator's settings are stored, on Linux and on macOS.
MANAGED_SETTINGS_DIRECTORIES = ("/etc/claude-code", "/Library/Application Support/ClaudeCode")
# The CLI has no command that tests its sandbox, so these start an equivalent one.
BUBBLEWRAP_PROBE = (
    "bwrap --ro-bind / / --proc /proc --unshare-user --unshare-net --unshare-pid true".split()
)
SEATBELT_PROBE = ("sandbox-exec", "-p", "(version 1)(allow default)", "true")
# The sandbox creates sockets in TMPDIR. If their paths are too long, every command fails.
MAX_TMPDIR_BYTES = 60

# The tiers that each alias can select. ANTHROPIC_DEFAULT_<TIER>_MODEL maps a tier to any model.
TIERS_BY_ALIAS = frozendict(
    default=("opus", "sonnet"),
    best=("fable", "opus"),
    opusplan=("sonnet",),  # It selects opus only in plan mode.
    fable=("fable",),
    opus=("opus",),
    sonnet=("sonnet",),
    haiku=("haiku",),
)


class ClaudeProvider(AgentCliProvider):
    program = "claude"
    npm_package = "@anthropic-ai/claude-code"
    tested_version = "2.1.361"
    login_hint = "run `claude auth login`, or set a valid ANTHROPIC_API_KEY"
    parser_class = ClaudeStreamParser
    api_keys = ANTHROPIC_KEYS
    has_schema_option = True
    restricts_reads = True
    priced_family = FAMILY
    ephemeral_arguments = ("--no-session-persistence",)
    effort_option = "--effort={}"
    effort_levels = ("low", "medium", "high", "xhigh", "max")
    generated_file_patterns = ("**/.claude/.cc-writes/",)

    @override
    def build_arguments(self, request: ProviderRequest) -> list[str]:
        has_shell = self.has_shell(request.access, request.unconfined)
        can_edit = request.access is Access.EDIT
        tools = TOOLS.list_allowed(has_shell=has_shell, can_edit=can_edit)
        settings_path = request.directory.path / "claude-settings.json"
        settings = build_settings(
            request,
            self._list_withheld_variables(request),
            [settings["permissions"] for settings in self._read_settings()],
            is_sandboxed=has_shell and not self.find_sandbox_error(),
        )
        settings_path.write_text(json.dumps(settings))
        schema = json.loads(request.directory.schema.read_bytes())
        return [
            *BASE_ARGUMENTS,
            f"--permission-mode={'acceptEdits' if can_edit else 'dontAsk'}",
            f"--tools={','.join(tools)}",  # The user's allow rules override a permission mode.
            *(["--allowedTools=Bash"] if has_shell else []),
            f"--settings={settings_path}",
            f"--json-schema={json.dumps(schema, separators=(',', ':'))}",
        ]

    @override
    def build_variables(self, request: ProviderRequest) -> dict[str, str]:
        variables = {
            "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
            "CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP": "1",
            # Otherwise `@path` in a diff attaches an arbitrary file.
            "CLAUDE_CODE_DISABLE_FILE_MENTIONS": "1",
        }
        if len(request.env.get("TMPDIR", "").encode(errors="replace")) > MAX_TMPDIR_BYTES:
            variables["TMPDIR"] = "/tmp"
        if request.access is not Access.READ and not self.find_sandbox_error():
            variables["CLAUDE_CODE_TMPDIR"] = str(_get_temporary_root())
            # The CLI's sandbox allows writes in this directory, besides the working tree.
            sandbox_tmpdir = _get_temporary_root() / f"claude-{os.getuid()}"
            variables |= build_cache_variables(sandbox_tmpdir / "relook-cache", request.env)
        return variables

    @override
    def isolates_network(self, sandbox: SandboxSettings | None) -> bool:
        """On Linux, each command has a network namespace, unless the user's settings exempt it."""
        has_exemptions = bool(self.settings.args) or any(
            settings["sandbox"]["excludedCommands"] for settings in self._read_settings()
        )
        return sys.platform == "linux" and not has_exemptions and not self.find_sandbox_error()

    @override
    def can_write_outside_tree(self) -> bool:
        return bool(self.settings.args) or any(
            settings["permissions"] or settings["sandbox"] for settings in self._read_settings()
        )

    @override
    def get_transcript_store(self, private_directory: Path) -> TranscriptStore:
        return ClaudeStore(directory=self.get_config_directory("CLAUDE_CONFIG_DIR", ".claude"))

    @override
    def get_default_model(self) -> str:
        configured_models = (settings["model"].text for settings in self._read_settings())
        return self._get_variable("ANTHROPIC_MODEL") or next(
            filter(None, configured_models), "default"
        )

    @override
    def get_family(self, model: str) -> str | None:
        tiers = TIERS_BY_ALIAS.get(model.lower().removesuffix("[1m]"))
        if tiers is None:
            return get_model_family(model)
        families = {
            get_model_family(self._get_variable(f"ANTHROPIC_DEFAULT_{tier.upper()}_MODEL") or tier)
            for tier in tiers
        }
        return families.pop() if len(families) == 1 else None

    @override
    def is_logged_in(self) -> bool | None:
        status = UntrustedJson.parse(self.run_probe("auth", "status").stdout)["loggedIn"].value
        if status is True:
            return True
        # The probe omits the user's `args`, which can supply credentials through --settings.
        return False if status is False and not self.settings.args else None

    @override
    def find_sandbox_error(self) -> str | None:
        if sys.platform == "darwin":
            return self.probe_sandbox(*SEATBELT_PROBE)
        search_path = self.probe_env.get("PATH")
        if all(shutil.which(program, path=search_path) for program in ("bwrap", "socat")):
            return self.probe_sandbox(*BUBBLEWRAP_PROBE)
        return "its sandbox needs the packages bubblewrap and socat; install them"

    def _read_settings(self) -> list[UntrustedJson]:
        """Return the administrator's and the user's settings, in order of precedence."""
        paths = [
            *(Path(parent, "managed-settings.json") for parent in MANAGED_SETTINGS_DIRECTORIES),
            self.get_config_directory("CLAUDE_CONFIG_DIR", ".claude") / "settings.json",
        ]
        return [UntrustedJson.read(path) for path in paths]

    def _get_variable(self, name: str) -> str:
        """Return the variable `name` as the CLI sees it: its settings override its environment."""
        configured_values = (settings["env"][name].text for settings in self._read_settings())
        return next(filter(None, configured_values), self.probe_env.get(name, ""))

    def _list_withheld_variables(self, request: ProviderRequest) -> set[str]:
        """Return the names of the CLI's variables that its commands must not get."""
        env = {**request.env, **self.settings.env}
        for settings in self._read_settings():
            env |= {name: settings["env"][name].text for name in settings["env"].keys}
        passed_names = select_command_variables(env, self.settings, request.passed_names)
        return set(filter(str.isidentifier, env.keys() - passed_names))


def _get_temporary_root() -> Path:
    """Return a short path. The CLI's default also has the files of the user's own sessions."""
    return Path(f"/tmp/relook-{os.getuid()}")
