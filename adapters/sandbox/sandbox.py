"""Applies the sandbox to a command: its policy, its environment and its backend."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from relook.adapters.environments.tree_storage import get_storage_path
from relook.adapters.git.skip_rules import is_secret_path
from relook.adapters.sandbox.backends import select_backend
from relook.adapters.sandbox.confinement import CommandScope
from relook.adapters.sandbox.denials import describe_denials
from relook.adapters.sandbox.home import SandboxHome
from relook.adapters.sandbox.policy import PathAccess, SandboxPolicy
from relook.adapters.sandbox.policy_builder import PolicyBuilder
from relook.adapters.sandbox.settings import SandboxSettings
from relook.adapters.sandbox.toolchains import (
    SYSTEM_CREDENTIAL_PATHS,
    SYSTEM_PATHS,
    find_toolchain_paths,
    is_toolchain_directory,
    iter_program_paths,
)
from relook.adapters.sandbox.variables import select_variables
from relook.engine.ports import Command

_HOME_PATH = "environments/sandbox-home"  # In the run's storage directory.
_REPLACED_VARIABLES = ("HOME", "TMPDIR", "_")


class Sandbox:
    """The `Confinement` of one run, which is kept in `run_path` and reviews `source_root`.

    No setting opens `denied_paths` to a command. Without `trusts_commands`, a command gets no
    access to a program by naming its absolute path.
    """

    def __init__(
        self,
        settings: SandboxSettings,
        run_path: Path,
        source_root: Path,
        denied_paths: Sequence[Path] = (),
        *,
        trusts_commands: bool = True,
    ) -> None:
        self._trusts_commands = trusts_commands
        self._settings = settings
        self._denied_paths = denied_paths
        self._run_path = run_path.resolve()
        self._storage_path = get_storage_path(self._run_path)
        self._home_path = self._storage_path / _HOME_PATH
        self._source_root = source_root.resolve()
        self._user_home = Path.home()

    @property
    def passed_names(self) -> Sequence[str]:
        return self._settings.pass_env

    def build_agent_policy(
        self, variables: Mapping[str, str], scope: CommandScope
    ) -> SandboxPolicy:
        # An agent's commands keep the user's HOME, where Go reads the unpacked modules.
        go_modules = SandboxHome(self._home_path, self._user_home, variables).go_modules
        scope = replace(scope, read_paths=[*scope.read_paths, go_modules])
        # Its sandbox cannot recreate a link, such as pyenv's to a version, so grant the directory.
        links = self._build_policy(variables, scope, [scope.tree]).symlinks
        directories = [link.parent for link in links if is_toolchain_directory(link.parent)]
        read_paths = [*scope.read_paths, *filter(self._is_safe_to_read, directories)]
        return self._build_policy(variables, replace(scope, read_paths=read_paths), [scope.tree])

    def confine_command(self, command: Command, scope: CommandScope) -> Command:
        backend = select_backend(self._settings.backend)
        home = SandboxHome(self._home_path, self._user_home, command.env)
        home.prepare_directory(self._settings.granted_paths)
        policy = self._build_policy(command.env, scope, [scope.tree, self._home_path])
        variables = select_variables(command.env, self._settings.pass_env)
        variables["HOME"] = str(home.path)
        if not policy.allows_network and home.go_downloads.is_dir():
            variables["GOPROXY"] = home.go_downloads.as_uri()  # Go fills its own cache from there.
        return replace(command, argv=backend.wrap_argv(command.argv, policy), env=variables)

    def describe_denials(
        self, variables: Mapping[str, str], scope: CommandScope, output: str
    ) -> list[str]:
        passed_names = select_variables(variables, self._settings.pass_env)
        withheld_names = sorted(variables.keys() - {*passed_names, *_REPLACED_VARIABLES})
        policy = self._build_policy(variables, scope, [scope.tree, self._home_path])
        homes = (self._home_path, self._user_home)
        return describe_denials(scope.command_line, output, policy, withheld_names, homes)

    def _build_policy(
        self, variables: Mapping[str, str], scope: CommandScope, writable_paths: Sequence[Path]
    ) -> SandboxPolicy:
        settings, user_home = self._settings, self._user_home
        toolchain_paths = [
            *SandboxHome(self._home_path, user_home, variables).list_package_paths(),
            *find_toolchain_paths(
                scope.command_line,
                select_variables(variables, ()),
                scope.tree,
                user_home,
                trusts_command=self._trusts_commands,
            ),
        ]
        for interpreter in scope.interpreters:
            toolchain_paths += iter_program_paths(interpreter, user_home)
        existing_paths = filter(os.path.exists, dict.fromkeys(toolchain_paths))
        builder = PolicyBuilder()
        builder.add_rules(SYSTEM_PATHS, PathAccess.READ)
        builder.add_rules(filter(self._is_safe_to_read, existing_paths), PathAccess.READ)
        linked_paths = list(filter(self._is_safe_to_read, scope.linked_paths))
        builder.add_rules(linked_paths, PathAccess.READ)
        builder.add_rules(_iter_private_children(linked_paths), PathAccess.NONE)
        private_paths = [user_home] if user_home != user_home.parent else []
        builder.add_rules([*SYSTEM_CREDENTIAL_PATHS, *private_paths], PathAccess.NONE)
        builder.add_rules(map(Path, settings.read), PathAccess.READ)
        builder.add_rules(map(Path, settings.write), PathAccess.WRITE)
        builder.add_rules([self._source_root, self._run_path, self._storage_path], PathAccess.NONE)
        builder.add_rules(self._denied_paths, PathAccess.NONE)
        builder.add_rules(scope.read_paths, PathAccess.READ)
        builder.add_rules(writable_paths, PathAccess.WRITE)
        allows_network = scope.allows_network or settings.network
        return builder.build_policy(scope.tree, self._source_root, allows_network=allows_network)

    def _is_safe_to_read(self, path: Path) -> bool:
        """A variable may name a directory that has more than a toolchain, such as the home."""
        real_path = path.resolve()
        contains_private_path = real_path in self._private_paths_and_ancestors
        return not contains_private_path and not real_path.is_relative_to(self._source_root)

    @cached_property
    def _private_paths_and_ancestors(self) -> set[Path]:
        private_paths = (
            self._user_home.resolve(),
            self._source_root,
            self._run_path,
            self._storage_path,
        )
        return {ancestor for path in private_paths for ancestor in (path, *path.parents)}


def _iter_private_children(directories: Iterable[Path]) -> Iterator[Path]:
    """A linked dependency may be another checkout, with its own `.env` and its remotes' logins."""
    for directory in directories:
        for child in directory.glob("*"):
            is_private = child.name == ".git" or is_secret_path(os.fsencode(child.name))
            if is_private and not child.is_symlink():
                yield child
