"""Builds a worker's environment variables."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from relook.adapters.providers.settings import ProviderSettings
from relook.adapters.sandbox.variables import select_variables
from relook.adapters.secrets.variables import list_secret_values

# An agent CLI sets these for the commands that it runs. A worker that inherited them would act as a
# nested session, and might fail to start or report to the agent that started relook.
SESSION_VARIABLES = (
    "CLAUDECODE",
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_MESSAGING_SOCKET",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_SSE_PORT",
    "CODEX_SANDBOX",
    "CODEX_SANDBOX_NETWORK_DISABLED",
    "CODEX_THREAD_ID",
    "COPILOT_CLI",
    "GEMINI_CLI",
    "GEMINI_CLI_IN_SHELL",
    "OPENCODE",
)

ANTHROPIC_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
OPENAI_KEYS = ("CODEX_API_KEY", "OPENAI_API_KEY")
GOOGLE_KEYS = ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY")
COPILOT_KEYS = ("COPILOT_PROVIDER_API_KEY",)
OLLAMA_KEYS = ("OLLAMA_API_KEY",)
API_KEYS = (*ANTHROPIC_KEYS, *OPENAI_KEYS, *GOOGLE_KEYS, *COPILOT_KEYS, *OLLAMA_KEYS)

# Tools fail if they cannot write to these caches, which a sandbox makes read-only.
CACHE_VARIABLES = ("XDG_CACHE_HOME", "GOCACHE", "UV_CACHE_DIR", "npm_config_cache", "CCACHE_DIR")
# Downloads in the user's cache directory, which a command without a network cannot repeat.
DOWNLOAD_PATHS_BY_VARIABLE = frozendict(
    COREPACK_HOME="node/corepack",
    DENO_DIR="deno",
    HF_HOME="huggingface",
    PLAYWRIGHT_BROWSERS_PATH="ms-playwright",
    POETRY_CACHE_DIR="pypoetry",
)
# An agent's commands get these besides the variables that a check gets.
AGENT_COMMAND_VARIABLES = (
    *("HOME", "TMPDIR", "CARGO_HOME", "GOPATH", "GOMODCACHE", "GIT_CEILING_DIRECTORIES"),
    *CACHE_VARIABLES,
    *DOWNLOAD_PATHS_BY_VARIABLE,
)
GIT_CONFIG_KEY_PATTERN = re.compile(r"GIT_CONFIG_KEY_\d+")  # It names a setting, not a key.


def build_worker_environment(
    base_env: Mapping[str, str], settings: ProviderSettings
) -> dict[str, str]:
    """Return `base_env` plus `settings.env`, without session variables or withheld API keys."""
    excluded_names = SESSION_VARIABLES + (() if settings.pass_api_key else API_KEYS)
    return omit_variables(base_env, excluded_names) | settings.env


def build_cache_variables(cache_directory: Path, base_env: Mapping[str, str]) -> dict[str, str]:
    """Return variables that move the caches of build tools to `cache_directory`."""
    variables = {name: str(cache_directory / name.lower()) for name in CACHE_VARIABLES}
    user_cache = Path(base_env.get("XDG_CACHE_HOME") or Path(base_env.get("HOME", "/"), ".cache"))
    for name, relative_path in DOWNLOAD_PATHS_BY_VARIABLE.items():
        if name not in base_env and os.path.isdir(user_cache / relative_path):
            variables[name] = str(user_cache / relative_path)
    return variables


def select_command_variables(
    env: Mapping[str, str], settings: ProviderSettings, passed_names: Collection[str]
) -> set[str]:
    """Return the names in a CLI's `env` that its commands get. None is an API key.

    They are those of a check, and those of `settings.env` that do not look like secrets.
    """
    configured_names = {
        name
        for name, value in settings.env.items()
        if GIT_CONFIG_KEY_PATTERN.fullmatch(name) or not list_secret_values({name: value}, ())
    }
    selected_names = select_variables(env, [*AGENT_COMMAND_VARIABLES, *passed_names])
    return {*selected_names, *configured_names}.difference(API_KEYS)


def omit_variables(env: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if name not in names}
