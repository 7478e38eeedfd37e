"""Runs an `AgentRequest` on this machine."""

import hashlib
import json
import math
import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any, override

from relook.adapters.environments.command import build_check_command
from relook.adapters.environments.environment import relocate_variables
from relook.adapters.executors.conversations import CONTINUATION_PROMPT, AttemptConversation
from relook.adapters.executors.local_attempt import LocalAttempt
from relook.adapters.executors.messages import (
    AgentRequest,
    AgentResponse,
    FailureReport,
    get_tree_name,
)
from relook.adapters.executors.project_trees import ProjectTrees
from relook.adapters.filesystem import write_atomically
from relook.adapters.process.attempt_directory import AttemptDirectory
from relook.adapters.providers.base import (
    COMMAND_VARIABLE,
    Access,
    Conversation,
    Provider,
    ProviderOutput,
    ProviderRequest,
)
from relook.adapters.sandbox.confinement import CommandScope
from relook.adapters.sandbox.policy import SandboxPolicy
from relook.engine.errors import InvalidRequestError
from relook.engine.ports import Command, ProcessExit

MIN_IDLE_SECONDS = 1.0  # The output of a running worker is parsed only after this much silence.
_MAX_PATHS_SHOWN = 5
# These fields of a request may differ between the attempts of one conversation.
_ATTEMPT_FIELDS = ("slot", "interrupted_attempt_id", "max_cost_usd")


class AgentAttempt(LocalAttempt):
    def __init__(
        self,
        request: AgentRequest,
        directory: AttemptDirectory,
        provider: Provider,
        trees: ProjectTrees,
    ) -> None:
        self.directory = directory
        self._request, self._provider, self._trees = request, provider, trees
        self._workspace = trees.workspace
        # Only readers that cannot write share a tree, so no worker can mislead another.
        self._shares_tree = (
            request.access == Access.READ
            and provider.confines_readers
            and not request.needs_private_tree
        )
        self._tree_name = self._choose_tree_name()
        self._tree_path = trees.get_tree_path(self._tree_name)
        self._conversation = AttemptConversation(directory, provider)
        self._partial_output: tuple[int, ProviderOutput] | None = None  # With its size in bytes.

    @override
    def prepare_command(self) -> Command:
        request, directory = self._request, self.directory
        directory.task.write_text(json.dumps(request.task), encoding="utf-8")
        directory.schema.write_text(request.reply_schema, encoding="utf-8")
        conversation = self._begin_conversation()
        is_continued = conversation is not None and conversation.is_continued
        prompt = CONTINUATION_PROMPT if is_continued else request.prompt
        directory.prompt.write_text(prompt, encoding="utf-8")
        if self._shares_tree or not is_continued:
            self._prepare_working_tree()
        if conversation and not is_continued and not self._shares_tree:
            self._workspace.set_tree_holder(self._tree_name, directory.path.name)
        variables = self._build_variables()
        provider_request = ProviderRequest(
            request.task_type,
            request.access,
            self._tree_path,
            directory,
            variables,
            self._list_protected_paths(),
            request.is_unconfined,
            conversation=conversation,
            sandbox_policy=self._build_sandbox_policy(variables),
            passed_names=self._trees.confinement.passed_names,
            shell_command=self._build_shell_command(),
            max_cost_usd=request.max_cost_usd,
        )
        command = replace(self._provider.build_command(provider_request), sync_on_exit=True)
        return _resolve_program(command) if request.is_blind else command

    @override
    def has_final_output(self) -> bool:
        if self.directory.get_idle_seconds() < MIN_IDLE_SECONDS:
            return False
        size_bytes = self.directory.get_output_size()
        if not self._partial_output or self._partial_output[0] != size_bytes:
            self._partial_output = size_bytes, self._provider.parse_output(self.directory, None)
        return self._provider.has_final_output(self.directory, self._partial_output[1])

    @override
    def build_response(self, process_exit: ProcessExit) -> AgentResponse:
        request = self._request
        if request.is_blind and self._shares_tree:
            self._validate_snapshot()
        output = self._provider.parse_output(self.directory, process_exit)
        output = self._conversation.end_conversation(output, process_exit)
        if output.failure:
            return AgentResponse(
                process_exit=process_exit,
                usage=output.usage,
                failure=FailureReport.from_failure(output.failure),
                reply=self._remove_tree_path(output.partial_reply),
            )

        edits, modified_paths = None, []
        if request.access == Access.EDIT:
            patterns = self._provider.generated_file_patterns
            edits = self._trees.capture_edits(request.commit, patterns, self._tree_name)
        elif not self._shares_tree:
            modified_paths = self._workspace.list_modified_paths(self._tree_name, request.commit)
        dependencies = output.dependencies
        commands = output.commands and [
            replace(executed, command=self._remove_tree_path(executed.command))
            for executed in output.commands
        ]
        return AgentResponse(
            process_exit=process_exit,
            usage=output.usage,
            reply=self._remove_tree_path(output.reply),
            commands=None if commands is None else tuple(commands),
            file_reads=tuple(
                replace(file_read, path=self._remove_tree_path(file_read.path))
                for file_read in output.file_reads or ()
            ),
            has_all_reads=self._provider.reports_all_reads and not commands,
            search_patterns=tuple(output.search_patterns),
            dependencies=None
            if dependencies is None
            else tuple(map(self._remove_tree_path, dependencies)),
            modified_paths=tuple(modified_paths),
            edits=edits,
            continued_attempt_ids=self._conversation.list_earlier_attempt_ids(),
            fallback_provider=request.provider if request.is_fallback else None,
        )

    def _begin_conversation(self) -> Conversation | None:
        # A conversation that names files by their absolute paths needs the same directory.
        tree = self._tree_name if self._provider.uses_relative_paths else str(self._tree_path)
        inputs = self._request.model_dump(exclude=set(_ATTEMPT_FIELDS))
        input_digest = hashlib.sha256(json.dumps([tree, inputs]).encode())
        return self._conversation.begin_conversation(
            self._request.interrupted_attempt_id,
            input_digest.hexdigest(),
            self._is_tree_intact,
        )

    def _is_tree_intact(self, holder: str) -> bool:
        return self._shares_tree or self._workspace.get_tree_holder(self._tree_name) == holder

    def _choose_tree_name(self) -> str:
        if self._shares_tree:
            return "-".join(["snapshot", *self._provider.hidden_paths]).replace("/", "-")
        return get_tree_name(self._request)

    def _prepare_working_tree(self) -> None:
        request, name = self._request, self._tree_name
        hidden_paths = [*self._provider.hidden_paths, *request.hidden_paths]
        if request.access == Access.EDIT:
            self._trees.reset_editor_tree(name, request.commit, hidden_paths)
        elif request.access == Access.RUN:
            self._trees.reset_scratch_tree(name, request.commit, hidden_paths)
        elif request.is_blind and self._shares_tree:
            self._prepare_validated_snapshot(hidden_paths)
        else:
            self._workspace.reset_working_tree(name, request.commit, hidden=hidden_paths)

    def _prepare_validated_snapshot(self, hidden_paths: list[str]) -> None:
        ready_marker = self._workspace.directory / f"{self._tree_name}.ready"
        if ready_marker.exists() and self._tree_path.exists():
            self._validate_snapshot()  # A reset would hide a modification.
            return
        ready_marker.unlink(missing_ok=True)
        commit = self._request.commit
        self._workspace.reset_working_tree(self._tree_name, commit, hidden=hidden_paths)
        write_atomically(ready_marker, b"")

    def _validate_snapshot(self) -> None:
        if paths := self._workspace.list_modified_paths(self._tree_name, self._request.commit):
            raise InvalidRequestError(
                f"the readers' snapshot was modified ({', '.join(paths[:_MAX_PATHS_SHOWN])}), so"
                " their results cannot be trusted; find what wrote to it, then start a new run",
                code="snapshot-modified",
            )

    def _build_variables(self) -> dict[str, str]:
        variables = self._trees.build_worker_variables()
        if self._request.access != Access.READ:
            return self._trees.get_environment(self._tree_name).build_variables(variables)
        if self._request.is_blind:
            return relocate_variables(variables, self._trees.source_root, self._tree_path)
        return variables

    def _build_sandbox_policy(self, variables: dict[str, str]) -> SandboxPolicy | None:
        if not self._provider.restricts_reads:
            return None
        scope = CommandScope("", self._tree_path)
        if self._request.access != Access.READ:
            scope = self._trees.build_agent_scope(self._tree_name)
        return self._trees.confinement.build_agent_policy(variables, scope)

    def _build_shell_command(self) -> Command | None:
        request, provider = self._request, self._provider
        if not provider.needs_shell_command or not provider.has_shell(
            request.access, request.is_unconfined
        ):
            return None
        environment = self._trees.get_environment(self._tree_name)
        command = build_check_command(f'eval "${COMMAND_VARIABLE}"', environment, math.inf)
        scope = self._trees.build_agent_scope(self._tree_name)
        return self._trees.confinement.confine_command(command, scope)

    def _list_protected_paths(self) -> list[Path]:
        """A rule that protects the checkout also names it, so a blind worker rarely gets it."""
        is_source_at_risk = (
            self._request.access != Access.READ and self._provider.can_write_outside_tree()
        )
        if self._request.is_blind and not is_source_at_risk:
            return [*self._trees.run_paths, *self._trees.cache_paths]
        if self._request.access == Access.READ:  # Its tree has no links to dependencies.
            return [self._trees.source_root, *self._trees.run_paths, *self._trees.cache_paths]
        return list(self._trees.protected_paths)

    def _remove_tree_path(self, value: Any) -> Any:
        """Return the JSON `value` with `.` for the tree's path, which agents often give in full."""
        match value:
            case str():
                return value.replace(str(self._tree_path), ".")
            case list():
                return list(map(self._remove_tree_path, value))
            case dict():
                return {key: self._remove_tree_path(item) for key, item in value.items()}
        return value


def _resolve_program(command: Command) -> Command:
    """Find a program that is installed in the user's checkout, which left the worker's PATH."""
    program, *arguments = command.argv
    if os.sep in program or shutil.which(program, path=command.env.get("PATH")):
        return command
    return replace(command, argv=[shutil.which(program) or program, *arguments])
