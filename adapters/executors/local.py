"""The executor that runs attempts on this machine, each under its own supervisor."""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace

from relook.adapters.executors.local_attempt import LocalAttempt
from relook.adapters.executors.messages import (
    AgentRequest,
    AttemptRequest,
    AttemptResponse,
    CheckRequest,
    CommandRequest,
)
from relook.adapters.executors.project_trees import ProjectTrees
from relook.adapters.forges.tokens import omit_tokens
from relook.adapters.process.launcher import LocalLauncher
from relook.adapters.providers.base import Provider
from relook.adapters.secrets.output import OutputRedactor
from relook.adapters.secrets.variables import list_secret_values
from relook.engine.errors import InfrastructureError
from relook.engine.ports import ProcessExit
lazy from relook.adapters.executors.agent_attempt import AgentAttempt
lazy from relook.adapters.executors.command_attempt import CheckAttempt, CommandAttempt
lazy from relook.adapters.executors.redact_attempt import build_redactor_argv
lazy from relook.adapters.executors.redaction import redact_agent_output, redact_output_files


class LocalExecutor:
    """An `AttemptExecutor`. `providers` has the provider of each role, by role name.

    `fallback_providers` has the fallback of each role that has one.

    Secrets are redacted from each attempt's output, as are the values of the variables that match
    `passed_names`. No attempt gets any of `forge_tokens`.

    Each attempt is used by one thread, and several attempts can run at once.
    """

    def __init__(
        self,
        trees: ProjectTrees,
        providers: Mapping[str, Provider],
        passed_names: Collection[str] = (),
        fallback_providers: Mapping[str, Provider] = frozendict(),
        forge_tokens: Collection[str] = (),
    ) -> None:
        secret_values = list_secret_values(os.environ, passed_names)
        self._redactor = OutputRedactor([*secret_values, *forge_tokens])
        self._forge_tokens = forge_tokens
        self._passed_names = passed_names
        self._trees = trees
        self._providers = providers
        self._fallback_providers = fallback_providers
        self._launcher = LocalLauncher(trees.run_path)
        self._attempts: dict[str, LocalAttempt] = {}

    def submit_attempt(self, attempt_id: str, request: AttemptRequest) -> None:
        attempt = self._create_attempt(attempt_id, request)
        if not self._launcher.has_started(attempt_id):
            redactor_argv = build_redactor_argv(
                attempt.directory, self._passed_names, is_agent=isinstance(attempt, AgentAttempt)
            )
            command = attempt.prepare_command()
            command = replace(command, env=omit_tokens(command.env, self._forge_tokens))
            self._launcher.start_process(attempt_id, command, redactor_argv)
        self._attempts[attempt_id] = attempt

    def poll_attempt(self, attempt_id: str, timeout_seconds: float) -> AttemptResponse | None:
        """To read a response a second time, submit the request again."""
        if process_exit := self._launcher.poll_process(attempt_id, timeout_seconds):
            response = self._build_response(self._attempts.pop(attempt_id), process_exit)
            self._launcher.confirm_redaction(attempt_id)
            return response
        if self._attempts[attempt_id].has_final_output():
            self.cancel_attempt(attempt_id)
        return None

    def cancel_attempt(self, attempt_id: str) -> None:
        self._launcher.cancel_process(attempt_id)

    def _build_response(self, attempt: LocalAttempt, process_exit: ProcessExit) -> AttemptResponse:
        if not isinstance(attempt, AgentAttempt):
            # The whole output is redacted before its tail is read, which could split a secret.
            redact_output_files(self._redactor, attempt.directory)
            return attempt.build_response(process_exit)
        self._redactor.redact_file(attempt.directory.stderr)
        response = attempt.build_response(process_exit)  # Its quotes must match the source.
        return redact_agent_output(self._redactor, attempt.directory, response)

    def _create_attempt(self, attempt_id: str, request: AttemptRequest) -> LocalAttempt:
        directory = self._launcher.folder(attempt_id)
        match request:
            case AgentRequest():
                return AgentAttempt(request, directory, self._get_provider(request), self._trees)
            case CheckRequest():
                return CheckAttempt(request, directory, self._trees)
            case CommandRequest():
                return CommandAttempt(request, directory, self._trees)

    def _get_provider(self, request: AgentRequest) -> Provider:
        provider = self._providers[request.role_name]
        if request.is_fallback:
            provider = self._fallback_providers.get(request.role_name, provider)
        if (provider.name, provider.model) != (request.provider, request.model):
            raise InfrastructureError(
                f"the {request.role_name} must be {request.provider} with the model"
                f" {request.model}, but it is configured as {provider.name} with {provider.model}",
                code="provider-changed",
            )
        return provider
