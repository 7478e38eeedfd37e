"""Runs a `CommandRequest` or a `CheckRequest` on this machine."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import override

from relook.adapters.environments.command import build_check_command
from relook.adapters.environments.installed_copies import restore_installed_copies
from relook.adapters.executors.added_files import replace_file
from relook.adapters.executors.local_attempt import LocalAttempt
from relook.adapters.executors.messages import (
    CHECKOUT_TREE,
    LOCK_FILE_SUFFIXES,
    CheckRequest,
    CommandRequest,
    CommandResponse,
    FailureReport,
)
from relook.adapters.executors.project_trees import ProjectTrees
from relook.adapters.filesystem import remove_path
from relook.adapters.git import case_folding
from relook.adapters.git.paths import format_path
from relook.adapters.process.attempt_directory import AttemptDirectory, read_tail
from relook.adapters.process.exits import classify_exit, was_killed
from relook.adapters.sandbox.confinement import CommandScope
from relook.engine.errors import InfrastructureError, InvalidRequestError
from relook.engine.failures import Failure, Kind
from relook.engine.ports import Command, ExitReason, ProcessExit
from relook.engine.values import replace_fields


class _ShellAttempt(LocalAttempt):
    """Runs the user's command line in a working tree, under the run's confinement."""

    def __init__(
        self,
        request: CommandRequest | CheckRequest,
        directory: AttemptDirectory,
        trees: ProjectTrees,
        tree_name: str,
        *,
        allows_network: bool,
    ) -> None:
        self.directory = directory
        self._trees = trees
        self._environment = trees.get_environment(tree_name)
        self._command_line = request.command
        self._timeout_seconds = request.timeout_seconds
        self._max_output_bytes = request.max_output_bytes
        self._tree_name = tree_name
        self._allows_network = allows_network

    @cached_property
    def _scope(self) -> CommandScope:
        """It is built after the tree is reset, which creates the objects of its submodules."""
        return self._trees.build_scope(
            self._tree_name, self._command_line, allows_network=self._allows_network
        )

    def _build_unconfined_command(self) -> Command:
        return build_check_command(self._command_line, self._environment, self._timeout_seconds)

    def _build_command(self) -> Command:
        command = self._build_unconfined_command()
        return self._trees.confinement.confine_command(command, self._scope)

    def _read_response(self, process_exit: ProcessExit) -> CommandResponse:
        directory = self.directory
        failure = classify_exit(process_exit, directory)
        stdout = read_tail(directory.stdout, self._max_output_bytes)
        if failure:
            variables = self._build_unconfined_command().env
            if denials := self._trees.confinement.describe_denials(variables, self._scope, stdout):
                stdout = "\n".join([stdout.rstrip(), *denials])
        return CommandResponse(
            process_exit=process_exit,
            failure=FailureReport.from_failure(failure),
            stdout=stdout,
            stderr=read_tail(directory.stderr, self._max_output_bytes),
            output_bytes=directory.get_output_size(),
            was_killed=was_killed(process_exit),
        )


class CommandAttempt(_ShellAttempt):
    def __init__(
        self, request: CommandRequest, directory: AttemptDirectory, trees: ProjectTrees
    ) -> None:
        super().__init__(request, directory, trees, CHECKOUT_TREE, allows_network=True)
        self._request = request

    @override
    def prepare_command(self) -> Command:
        self._trees.reset_runnable_tree(CHECKOUT_TREE, self._request.commit)
        command = self._build_command()
        return replace(command, env={**command.env, **self._request.variables})

    @override
    def build_response(self, process_exit: ProcessExit) -> CommandResponse:
        return self._read_response(process_exit)


class CheckAttempt(_ShellAttempt):
    def __init__(
        self, request: CheckRequest, directory: AttemptDirectory, trees: ProjectTrees
    ) -> None:
        super().__init__(
            request, directory, trees, request.tree_name, allows_network=request.is_setup
        )
        self._request = request
        self._workspace = trees.workspace

    @override
    def prepare_command(self) -> Command:
        request, environment = self._request, self._environment
        if request.prepares_scratch_tree:
            environment.backup.discard_backup()
            remove_path(environment.tree)  # Workers may have used it, and for another commit.
        if request.is_first:
            if request.is_repeat or environment.list_invalidated_outputs():
                remove_path(environment.tree)  # All of it: a stamp in .venv could skip a rebuild.
            environment.record_build_outputs()
        # After a command that rewrote the source, the next would not be testing the commit.
        is_rewritten = request.follows_rewrite or (
            request.is_repeat and not request.is_first and self._list_modified_paths()
        )
        if request.is_first or is_rewritten:
            self._trees.reset_runnable_tree(request.tree_name, request.commit, for_checks=True)
            self._verify_paths_are_distinct()
            self._verify_imports()
        for path, text in request.files.items():
            replace_file(environment.tree, path, text.encode())
        try:
            return self._build_command()
        except InfrastructureError as error:
            if request.is_optional and error.code == "sandbox-unavailable":
                raise Failure(Kind.MISSING_PROGRAM, str(error)) from error
            raise

    @override
    def build_response(self, process_exit: ProcessExit) -> CommandResponse:
        request, environment = self._request, self._environment
        response = self._read_response(process_exit)
        if process_exit.reason not in (ExitReason.EXITED, ExitReason.TIMEOUT):
            return response
        modified_paths = self._list_modified_paths()
        if modified_paths and not request.is_setup:
            rewritten_tree = self._trees.capture_rewrite(request.tree_name, request.commit)
            response = replace_fields(response, rewritten_tree=rewritten_tree)
        if request.is_setup:
            self._record_build_outputs()
            self._restore_installed_copies(modified_paths)
        if not all(path.endswith(LOCK_FILE_SUFFIXES) for path in modified_paths):
            self._invalidate_build()
        if request.prepares_scratch_tree:
            paths = [*environment.list_dependency_paths(), *environment.list_build_outputs()]
            environment.backup.create_backup(paths)
        return replace_fields(response, modified_paths=modified_paths)

    def _verify_paths_are_distinct(self) -> None:
        """Raise `InvalidRequestError` if the file system cannot hold every file of the commit."""
        if not case_folding.is_case_insensitive(self._environment.tree):
            return
        paths = [entry.raw_path for entry in self._workspace.list_files(self._request.commit)]
        if ambiguous_paths := case_folding.find_ambiguous_paths(paths, hidden_paths=()):
            raise InvalidRequestError(
                f"{format_path(min(ambiguous_paths))} differs from another path only in case, so"
                " the checks would run without both. Rename one, or start a new run with"
                " `--rundir` on a case-sensitive volume.",
                code="case-collision",
            )

    def _restore_installed_copies(self, modified_paths: Sequence[str]) -> None:
        request = self._request
        contents = self._workspace.read_files(request.commit, modified_paths)
        committed_contents = {
            path: content
            for path, content in zip(modified_paths, contents, strict=True)
            if content is not None and not path.endswith(LOCK_FILE_SUFFIXES)
        }
        installed_paths = self._trees.list_installed_paths(request.tree_name)
        restore_installed_copies(self._environment.tree, installed_paths, committed_contents)

    def _verify_imports(self) -> None:
        for command_line in self._request.import_checked_commands:
            scope = self._trees.build_scope(
                self._request.tree_name, command_line, allows_network=False
            )
            confine = partial(self._trees.confinement.confine_command, scope=scope)
            self._environment.verify_imports([command_line], confine)

    def _list_modified_paths(self) -> tuple[str, ...]:
        request = self._request
        return tuple(self._workspace.list_modified_paths(request.tree_name, request.commit))

    def _record_build_outputs(self) -> None:
        tree_name, ignored_paths = self._request.tree_name, []
        if tree_name == CHECKOUT_TREE:  # Installed directories are kept whole, and are large.
            installed_paths = self._trees.list_installed_paths(tree_name)
            ignored_paths = self._workspace.list_ignored_paths(tree_name, outside=installed_paths)
        untracked_paths = self._workspace.list_untracked_paths(tree_name)
        self._environment.record_build_outputs(untracked_paths, ignored_paths)

    def _invalidate_build(self) -> None:
        """Discard what the command built, since it was built from rewritten source."""
        started_at = self.directory.start_marker.stat().st_mtime
        tracked_paths = {entry.path for entry in self._workspace.list_files(self._request.commit)}
        modules = self._environment.list_modified_modules(started_at)
        self._environment.invalidate_build([path for path in modules if path not in tracked_paths])
