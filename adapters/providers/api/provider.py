"""The provider that calls a model API, through a worker that implements the worker protocol."""

import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import cast, get_args, override

from relook.adapters.extras import require_extra
from relook.adapters.process.attempt_directory import AttemptDirectory
from relook.adapters.providers.api.endpoints import resolve_endpoint
from relook.adapters.providers.api.prices import compute_list_price
from relook.adapters.providers.api.probe import probe_endpoint
from relook.adapters.providers.api.worker_config import (
    KEY_VARIABLE,
    SHELL_VARIABLE_PREFIX,
    Effort,
    WorkerConfig,
)
from relook.adapters.providers.base import (
    Access,
    Preflight,
    Provider,
    ProviderOutput,
    ProviderRequest,
)
from relook.adapters.providers.command import build_protocol_variables
from relook.adapters.providers.environment import API_KEYS, build_worker_environment, omit_variables
from relook.adapters.providers.families import get_model_family
from relook.adapters.providers.settings import ProviderSettings
from relook.adapters.providers.transcripts import PrivateStore, TranscriptStore
from relook.adapters.providers.worker_events import WorkerEventParser
from relook.adapters.sandbox.backends import has_network_namespace, select_backend
from relook.adapters.sandbox.settings import SandboxSettings
from relook.engine.errors import InfrastructureError, InvalidRequestError
from relook.engine.ports import Command, ProcessExit
from relook.engine.usage import Usage

# -P and -E prevent a module of the reviewed repository from shadowing one that the worker imports.
WORKER_ARGV = (sys.executable, "-P", "-E", "-m", "relook.adapters.providers.api_worker")
DEFAULT_IDLE_TIMEOUT_SECONDS = 900.0  # For a response. The `stall` setting overrides it.
EXTRA_MODULE_NAMES = ("pydantic_ai", "openai", "anthropic", "google.genai", "genai_prices", "regex")
# The SDKs send the values of some of these as headers, such as `ANTHROPIC_CUSTOM_HEADERS`.
SDK_VARIABLE_PREFIXES = ("ANTHROPIC_", "OPENAI_")
EFFORT_LEVELS = get_args(Effort.__value__)


class ApiProvider(Provider):
    confines_readers = True
    has_effort_option = True
    reports_all_reads = True
    uses_relative_paths = True
    needs_shell_command = True

    def __init__(self, name: str, settings: ProviderSettings) -> None:
        require_extra("api", *EXTRA_MODULE_NAMES)
        if settings.effort not in (None, *EFFORT_LEVELS):
            raise InvalidRequestError(
                f"`effort` under [providers.{name}] is {settings.effort!r}; choose one of"
                f" {', '.join(EFFORT_LEVELS)}",
                code="invalid-provider-settings",
            )
        self.name = name
        self.settings = settings
        self.model = settings.model
        self.endpoint = resolve_endpoint(settings, {**os.environ, **settings.env})
        self.family = settings.family or get_model_family(self.model) or self.endpoint.vendor

    @cached_property
    @override
    def reports_cost(self) -> bool:  # type: ignore[override]
        """It is computed on demand, because loading the price data is slow."""
        if self.settings.price:
            return True
        list_price = compute_list_price(
            Usage(input_tokens=1, output_tokens=1),
            cache_write_tokens=0,
            model=self.model or "",
            vendor=self.endpoint.vendor,
            base_url=self.endpoint.base_url,
        )
        return list_price is not None

    @override
    def build_command(self, request: ProviderRequest) -> Command:
        config_path = request.directory.path / "worker.json"
        config_path.write_text(self._build_config(request).model_dump_json(), encoding="utf-8")
        env = self._build_sdk_variables(request.env)
        env |= build_protocol_variables(request) | self._build_shell_variables(request)
        env[KEY_VARIABLE] = self.endpoint.key or ""
        argv = [*WORKER_ARGV, str(config_path)]
        return Command(
            argv, request.cwd, env, self.settings.timeout, stdin=request.directory.prompt
        )

    @override
    def parse_output(
        self, directory: AttemptDirectory, process_exit: ProcessExit | None
    ) -> ProviderOutput:
        # A `family` in the config is the user's own label, which a model name cannot contradict.
        expected_family = None if self.settings.family else self.family
        return WorkerEventParser(directory, self.model).parse_output(process_exit, expected_family)

    @override
    def run_preflight(self, access: Access, unconfined: bool) -> Preflight:
        preflight = probe_endpoint(self.endpoint, self.model)
        errors, notes = [*preflight.errors], [*preflight.notes]
        if not self.settings.tools:
            notes.append("has `tools = false`, so it reads only its prompt and cannot edit")
        elif access is not Access.READ and unconfined:
            notes.append("its commands run unconfined, with all of your permissions")
        elif access is not Access.READ and not self.has_shell(access, unconfined):
            notes.append("has no shell without --unconfined, since no sandbox starts here")
        return replace(
            preflight,
            errors=[f"{self.name}: {error}" for error in errors],
            notes=[f"{self.name}: {note}" for note in notes],
        )

    @override
    def get_transcript_store(self, private_directory: Path) -> TranscriptStore:
        return PrivateStore(directory=private_directory)

    @override
    def has_shell(self, access: Access, unconfined: bool) -> bool:
        return access is not Access.READ and self.settings.tools and (unconfined or _has_sandbox())

    @override
    def isolates_network(self, sandbox: SandboxSettings | None) -> bool:
        return sandbox is not None and has_network_namespace(sandbox)

    def _build_config(self, request: ProviderRequest) -> WorkerConfig:
        assert request.conversation
        assert self.model
        settings, endpoint, shell_command = self.settings, self.endpoint, request.shell_command
        checks_truncation = settings.check_truncation
        return WorkerConfig(
            api=endpoint.api,
            base_url=endpoint.base_url,
            vendor=endpoint.vendor,
            model=self.model,
            effort=cast(Effort | None, settings.effort),
            max_output_tokens=settings.max_output_tokens,
            has_tools=settings.tools,
            checks_truncation=not endpoint.vendor
            if checks_truncation is None
            else checks_truncation,
            price=settings.price,
            idle_timeout_seconds=settings.stall or DEFAULT_IDLE_TIMEOUT_SECONDS,
            access=request.access,
            max_cost_usd=request.max_cost_usd,
            shell_argv=tuple(shell_command.argv) if shell_command else None,
            passed_names=() if request.unconfined else tuple(request.passed_names),
            transcript_directory=request.conversation.store.directory,
            is_continued=request.conversation.is_continued,
        )

    def _build_sdk_variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """An SDK would send a vendor's credentials from the environment to any endpoint."""
        if self.settings.base_url or self.endpoint.api == "ollama":
            sdk_names = [name for name in env if name.startswith(SDK_VARIABLE_PREFIXES)]
            env = omit_variables(env, sdk_names)
        return omit_variables(build_worker_environment(env, self.settings), API_KEYS)

    def _build_shell_variables(self, request: ProviderRequest) -> dict[str, str]:
        """Neither `pass_env` nor `--unconfined` passes an API key to a model's commands."""
        env = omit_variables(request.shell_command.env if request.shell_command else {}, API_KEYS)
        return {
            f"{SHELL_VARIABLE_PREFIX}{name}": value
            for name, value in env.items()
            if value.strip() != self.endpoint.key
        }


def _has_sandbox() -> bool:
    try:
        select_backend(None)
    except InfrastructureError:
        return False
    return True
