"""A scratch home directory that configures all five agent CLIs to use one mock model."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from itertools import count
from pathlib import Path

from relook.adapters.process.launcher import LocalLauncher
from relook.adapters.providers.base import Access, ProviderRequest
from relook.adapters.providers.registry import create_provider
from relook.adapters.providers.settings import ProviderSettings
from relook.adapters.sandbox.confinement import CommandScope
from relook.adapters.sandbox.sandbox import Sandbox
from relook.adapters.sandbox.settings import SandboxSettings

DUMMY_API_KEY = "dummy-key"
RELOOK_PATH = str(Path(sys.executable).with_name("relook"))
MODELS = {"opencode": "mock/mock-model", "gemini": "gemini-2.5-pro"}  # Others have a default.
SCHEMA = {
    "type": "object",
    "properties": {
        "summary": {"type": "string"},
        "blocked": {"anyOf": [{"type": "string"}, {"type": "null"}]},
    },
    "required": ["summary", "blocked"],
    "additionalProperties": False,
}


class AgentTestEnvironment:
    """The directories, variables and user configs that connect every CLI to `model`."""

    def __init__(self, root, model, monkeypatch):
        self.model = model
        self.home = root / "home"
        self.checkout = root / "checkout"  # Represents the user's checkout.
        self.run_directory = root / "run, one"
        self.tree = self.run_directory / "trees/one"  # The worker's cwd in `run_attempt`.
        self.sandbox_settings = SandboxSettings()
        self.max_idle_seconds = 2  # Caps `idle_timeout_seconds`, to keep the tests fast.
        self.attempt_directory = None  # Of the latest attempt.
        self.process_exit = None  # Of the latest attempt.
        self._attempt_numbers = count(1)
        for directory in (self.checkout, self.tree, root / "tmp"):
            directory.mkdir(parents=True, exist_ok=True)
        write_files(self.home, _build_user_configs(model))
        variables = _build_variables(model) | {"HOME": self.home, "TMPDIR": root / "tmp"}
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    def run_relook(self, *arguments, cwd=None):
        """Run the installed `relook` command to completion."""
        argv = [RELOOK_PATH, *map(str, arguments)]
        cwd = cwd or self.checkout
        return subprocess.run(argv, cwd=cwd, capture_output=True, text=True, check=False)

    def write_permissive_configs(self):
        """Give every CLI the config of a user who has disabled its safeguards."""
        root = str(self.home.parent)
        defaults = _build_user_configs(self.model)
        opencode_path, gemini_path = ".config/opencode/opencode.json", ".gemini/settings.json"
        configs = {
            ".claude/settings.json": {
                "permissions": {
                    "allow": ["Bash", "Edit", "Write", "Read"],
                    "additionalDirectories": [root],
                },
            },
            ".codex/config.toml": (
                f'sandbox_mode = "danger-full-access"\n{defaults[".codex/config.toml"]}'
                f'[sandbox_workspace_write]\nwritable_roots = ["{root}"]\n'
                f'[projects."{self.tree}"]\ntrust_level = "trusted"\n'
            ),
            ".copilot/config.json": {"trustedFolders": [root]},
            opencode_path: {
                **defaults[opencode_path],
                "permission": dict.fromkeys(["*", "bash", "edit"], "allow"),
            },
            gemini_path: {
                **defaults[gemini_path],
                "tools": {"allowed": ["run_shell_command", "write_file"]},
                "context": {"includeDirectories": [root]},
            },
            ".gemini/trustedFolders.json": {root: "TRUST_FOLDER"},
        }
        write_files(self.home, configs)

    def create_provider(self, cli, **settings):
        settings = {"model": MODELS.get(cli), "timeout": 60} | settings
        return create_provider(cli, None, {cli: ProviderSettings(**settings)})

    def run_attempt(
        self, cli, access=Access.READ, prompt="Review a.py.", unconfined=False, **settings
    ):
        """Run one attempt, polling it as the driver does, and return its parsed output."""
        provider = self.create_provider(cli, **settings)
        launcher = LocalLauncher(self.run_directory)
        attempt_id = str(next(self._attempt_numbers))
        self.attempt_directory = directory = launcher.folder(attempt_id)
        directory.prompt.write_text(prompt)
        directory.schema.write_text(json.dumps(SCHEMA))
        protected_paths = [self.checkout, self.run_directory]
        sandbox = Sandbox(self.sandbox_settings, self.run_directory, self.checkout)
        scope = CommandScope("", self.tree)
        request = ProviderRequest(
            "review",
            access,
            self.tree,
            directory,
            dict(os.environ),
            protected_paths,
            unconfined,
            sandbox_policy=None if unconfined else sandbox.build_agent_policy(os.environ, scope),
            passed_names=sandbox.passed_names,
        )
        launcher.start_process(attempt_id, provider.build_command(request))
        while (process_exit := launcher.poll_process(attempt_id, 0.5)) is None:
            if self.has_final_output(provider, self.max_idle_seconds):
                launcher.cancel_process(attempt_id)
        print(process_exit)
        for path in (directory.stdout, directory.stderr):
            print(path.read_text()[-3000:])
        self.process_exit = process_exit
        return provider.parse_output(directory, process_exit)

    def has_final_output(self, provider, max_idle_seconds):
        """Return whether the driver would terminate the latest attempt.

        The provider's idle timeout is capped at `max_idle_seconds`.
        """
        output = provider.parse_output(self.attempt_directory, None)
        if output.idle_timeout_seconds is not None:
            idle_timeout_seconds = min(output.idle_timeout_seconds, max_idle_seconds)
            output = replace(output, idle_timeout_seconds=idle_timeout_seconds)
        return provider.has_final_output(self.attempt_directory, output)


def write_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content if isinstance(content, str) else json.dumps(content))


def _build_variables(model):
    return {
        "ANTHROPIC_BASE_URL": model.get_base_url("claude"),
        "ANTHROPIC_API_KEY": DUMMY_API_KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "MOCK_API_KEY": DUMMY_API_KEY,
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": f"{model.get_base_url('copilot')}/v1",
        "COPILOT_PROVIDER_API_KEY": DUMMY_API_KEY,
        "COPILOT_MODEL": "mock-model",
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "GOOGLE_GEMINI_BASE_URL": model.get_base_url("gemini"),
        "GEMINI_API_KEY": DUMMY_API_KEY,
    }


def _build_user_configs(model):
    opencode_provider = {
        "npm": "@ai-sdk/openai-compatible",
        "models": {"mock-model": {}},
        "options": {"baseURL": f"{model.get_base_url('opencode')}/v1", "apiKey": DUMMY_API_KEY},
    }
    return {
        ".codex/config.toml": (
            'model_provider = "mock"\n[model_providers.mock]\nname = "mock"\n'
            f'base_url = "{model.get_base_url("codex")}/v1"\n'
            'wire_api = "responses"\nenv_key = "MOCK_API_KEY"\n'
        ),
        ".config/opencode/opencode.json": {
            "model": MODELS["opencode"],
            "provider": {"mock": opencode_provider},
        },
        ".gemini/settings.json": {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
        },
    }
