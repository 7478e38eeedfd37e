"""The base class of the agent CLI providers. A subclass adds its arguments and event parser."""

import os
import re
import shutil
import sys
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import ClassVar, override

from relook.adapters.process.attempt_directory import AttemptDirectory
from relook.adapters.process.probes import ProbeResult, run_probe
from relook.adapters.providers.base import (
    Access,
    Conversation,
    Installation,
    Preflight,
    Provider,
    ProviderOutput,
    ProviderRequest,
)
from relook.adapters.providers.environment import build_worker_environment, omit_variables
from relook.adapters.providers.event_stream import EventStreamParser
from relook.adapters.providers.families import get_model_family
from relook.adapters.providers.settings import ProviderSettings
from relook.engine.errors import InvalidRequestError
from relook.engine.failures import Failure, Kind
from relook.engine.ports import Command, ProcessExit

DEFAULT_IDLE_TIMEOUT_SECONDS = 900.0  # The `stall` setting overrides it.
MODEL_ARGUMENT_PATTERN = re.compile(r"(-m|-p|--model|--oss|--profile|model|model_provider)(=|$)")


@dataclass(frozen=True)
class ToolNames:
    """A CLI's tool names, grouped by the capability that they give a worker."""

    read: tuple[str, ...]
    shell: tuple[str, ...]
    edit: tuple[str, ...]

    def list_allowed(self, *, has_shell: bool, can_edit: bool) -> tuple[str, ...]:
        return self.read + (self.shell if has_shell else ()) + (self.edit if can_edit else ())


class AgentCliProvider(Provider):
    """A provider that runs an agent CLI headless and parses its JSON event stream."""

    program: ClassVar[str]
    npm_package: ClassVar[str]
    tested_version: ClassVar[str]
    login_hint: ClassVar[str]
    parser_class: ClassVar[type[EventStreamParser]]
    api_keys: ClassVar[Sequence[str]]
    unsafe_variables: ClassVar[Sequence[str]] = ()  # They would widen its trust or permissions.
    has_schema_option: ClassVar[bool] = False  # Otherwise the schema is appended to the prompt.
    priced_family: ClassVar[str | None] = None  # Its events have the cost of all of these models.
    ephemeral_arguments: ClassVar[Sequence[str]] = ()  # They stop it from saving a transcript.
    effort_option: ClassVar[str | None] = None  # One argument, with `{}` for the effort.
    effort_levels: ClassVar[tuple[str, ...] | None] = None  # None if they depend on the model.
    confines_readers = True

    def __init__(self, name: str, settings: ProviderSettings) -> None:
        self.name = name
        self.settings = settings
        self.model = settings.model
        self.has_effort_option = self.effort_option is not None
        self._validate_effort()
        self.probe_env = self._build_environment(os.environ)
        model = self.model or self._infer_model()
        self._inferred_family = self.get_family(model) if model else None
        self.family = settings.family or self._inferred_family
        self.reports_cost = settings.price is not None or (
            self.priced_family is not None and self._inferred_family in (self.priced_family, None)
        )

    @abstractmethod
    def build_arguments(self, request: ProviderRequest) -> list[str]:
        """Return the CLI's arguments, except `--model` and the user's `args`.

        May write files to `request.directory`.
        """

    def build_conversation_arguments(self, conversation: Conversation) -> list[str]:
        """Return the last arguments, which start or continue `conversation`."""
        return [f"{'--resume' if conversation.is_continued else '--session-id'}={conversation.id}"]

    def build_variables(self, request: ProviderRequest) -> dict[str, str]:
        """Return the environment variables that the CLI requires. They override the user's."""
        return {}

    def get_default_model(self) -> str | None:
        """Return enough of the name of the CLI's default model to identify its family."""
        return None

    def get_family(self, model: str) -> str | None:
        """Return the family of the model that the CLI requests for the name or alias `model`."""
        return get_model_family(model)

    def is_logged_in(self) -> bool | None:
        """Return the login status, or None if it is uncertain."""
        return None

    def find_sandbox_error(self) -> str | None:
        """Return why the CLI's sandbox is unavailable, with any fix, or None if it works."""
        return "relook supports no sandbox for this CLI"

    @override
    def build_command(self, request: ProviderRequest) -> Command:
        prompt_path = request.directory.prompt
        if not self.has_schema_option:
            prompt_path = request.directory.path / "prompt-with-schema.md"
            prompt_path.write_bytes(request.build_prompt_with_schema())
        return Command(
            self._build_argv(request),
            request.cwd,
            self._build_environment(request.env) | self.build_variables(request),
            self.settings.timeout,
            self.settings.stall or DEFAULT_IDLE_TIMEOUT_SECONDS,
            stdin=prompt_path,
        )

    @override
    def parse_output(
        self, directory: AttemptDirectory, process_exit: ProcessExit | None
    ) -> ProviderOutput:
        # A `family` in the config is the user's own label, which a model name cannot contradict.
        expected_family = None if self.settings.family else self.family
        parser = self.parser_class(directory, self.model)
        output = parser.parse_output(process_exit, expected_family)
        failure = output.failure and self._add_hint(output.failure)
        usage = self.settings.apply_price(output.usage, parser.cache_write_tokens)
        return replace(output, failure=failure, usage=usage)

    @override
    def has_shell(self, access: Access, unconfined: bool) -> bool:
        return access is not Access.READ and (unconfined or not self.find_sandbox_error())

    @override
    def get_skip_reason(self, path: str) -> str | None:
        if sys.platform == "darwin":  # Its file system ignores case by default.
            path = path.casefold()
        if any(map(PurePosixPath(path).is_relative_to, self.hidden_paths)):
            return f"hidden from {self.program}, which would load it as its own configuration"
        return None

    @override
    def run_preflight(self, access: Access, unconfined: bool) -> Preflight:
        if not shutil.which(self.program, path=self.probe_env.get("PATH")):
            error = f"{self.program} is not installed; run `npm install -g {self.npm_package}`"
            installation = Installation(installed=False, tested_version=self.tested_version)
            return Preflight([f"{self.name}: {error}"], installation=installation)
        version_match = re.search(r"\d+\.\d+\.\d+", self.run_probe("--version").stdout)
        installation = Installation(
            version=version_match[0] if version_match else None,
            tested_version=self.tested_version,
            logged_in=self.is_logged_in(),
            api_keys=[key for key in self.api_keys if self.probe_env.get(key)],
            sandbox_works=not self.find_sandbox_error(),
        )
        errors = self.list_preflight_errors(installation, unconfined)
        notes = self._list_preflight_notes(installation, access, unconfined)
        return Preflight(
            [f"{self.name}: {error}" for error in errors],
            [f"{self.name}: {note}" for note in notes],
            installation,
        )

    def list_preflight_errors(self, installation: Installation, unconfined: bool) -> list[str]:
        """Return the errors that prevent an installed CLI from running, each with its fix."""
        probe = self.run_probe("--version")
        if not probe.succeeded:
            return [f"{self.program} does not start ({probe.error_message}); reinstall it"]
        return [f"not logged in; {self.login_hint}"] if installation.logged_in is False else []

    def run_probe(self, *arguments: str) -> ProbeResult:
        """Run the CLI with `arguments`, or return the cached result."""
        return run_probe([self.program, *arguments], self.probe_env)

    def probe_sandbox(self, *argv: str) -> str | None:
        """Run `argv`, which starts a sandbox, and return an error message if it fails."""
        probe = run_probe(argv, self.probe_env)
        return None if probe.succeeded else f"its sandbox cannot start ({probe.error_message})"

    def get_config_directory(self, variable: str, default_name: str) -> Path:
        """Return the CLI's user config directory: `$variable`, or else `$HOME/default_name`."""
        home_directory = self.probe_env.get("HOME", "")
        return Path(self.probe_env.get(variable) or Path(home_directory, default_name))

    def _list_preflight_notes(
        self, installation: Installation, access: Access, unconfined: bool
    ) -> list[str]:
        notes = []
        if installation.version and installation.version != self.tested_version:
            notes.append(
                f"version {installation.version}; relook was tested with {self.tested_version}"
            )
        if inherited_keys := [key for key in installation.api_keys if key not in self.settings.env]:
            notes.append(
                f"{' and '.join(inherited_keys)} from your environment may be billed; to withhold"
                f" it, set `pass_api_key = false` under [providers.{self.name}]"
            )
        if sandbox_error := self.find_sandbox_error():
            if self.has_shell(access, unconfined):
                notes.append("its commands run unconfined, with all of your permissions")
            elif access is not Access.READ:
                notes.append(f"has no shell without --unconfined: {sandbox_error}")
        return notes

    def _build_argv(self, request: ProviderRequest) -> list[str]:
        argv = [self.program, *self.build_arguments(request)]
        if not request.conversation:
            argv += self.ephemeral_arguments
        if self.model:
            argv.append(f"--model={self.model}")
        if self.effort_option and self.settings.effort:
            argv.append(self.effort_option.format(self.settings.effort))
        argv += self.settings.args
        if request.conversation:
            argv += self.build_conversation_arguments(request.conversation)
        return argv

    def _validate_effort(self) -> None:
        effort, levels = self.settings.effort, self.effort_levels
        if effort and levels and effort not in levels:
            raise InvalidRequestError(
                f"`effort` under [providers.{self.name}] is {effort!r}; choose one of"
                f" {', '.join(levels)}",
                code="invalid-provider-settings",
            )

    def _build_environment(self, base_env: Mapping[str, str]) -> dict[str, str]:
        safe_env = omit_variables(base_env, self.unsafe_variables)
        return build_worker_environment(safe_env, self.settings)

    def _infer_model(self) -> str | None:
        """Return the CLI's default model, or None if the user's `args` may select another."""
        if any(map(MODEL_ARGUMENT_PATTERN.match, self.settings.args)):
            return None
        return self.get_default_model()

    def _add_hint(self, failure: Failure) -> Failure:
        match failure.kind:
            case Kind.NO_LOGIN:
                hint = f"is not logged in; {self.login_hint}"
            case Kind.NO_CREDIT:
                hint = "has no credit; add credit, or raise the account's plan or spend cap"
            case Kind.REFUSAL:
                hint = "was stopped by a safety filter; choose another model or provider"
            case Kind.UNKNOWN_MODEL:
                hint = "could not use the requested model; name one that your account can use"
            case _:
                return failure
        return Failure(failure.kind, f"{self.name} {hint} ({failure.detail})")
