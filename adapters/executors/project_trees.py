"""The working trees of a run on this machine, with what the project needs to run in them."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath

lazy from pathspec import GitIgnoreSpec

from relook.adapters.cache.store import CACHE_DIRECTORY_VARIABLE
from relook.adapters.environments.build_caches import retain_build_caches
from relook.adapters.environments.directory_links import (
    DirectoryLink,
    create_directory_links,
    find_directory_links,
)
from relook.adapters.environments.environment import CandidateEnvironment
from relook.adapters.environments.linked_dependencies import find_linked_paths, link_relative_paths
from relook.adapters.environments.seeding import seed_environment
from relook.adapters.environments.tree_storage import (
    ENVIRONMENTS_DIRECTORY_NAME,
    get_storage_path,
    prepare_storage,
)
from relook.adapters.executors.messages import CHECKOUT_TREE, Edits
from relook.adapters.git.linked_content import LinkedContent
from relook.adapters.git.runner import get_clean_environment
from relook.adapters.git.target import Target
from relook.adapters.git.workspace import Workspace
from relook.adapters.sandbox.confinement import CommandScope, Confinement
from relook.adapters.sandbox.sandbox import Sandbox
from relook.adapters.sandbox.settings import SandboxSettings
from relook.adapters.sandbox.unconfined import Unconfined

_SETUP_OUTPUT_DIRECTORIES = (".venv", "venv", "node_modules")


class ProjectTrees:
    """`sandbox` is None for an unconfined run. `has_setup` is whether it has a `setup` command.

    `cache_paths` are the directories of the review cache, which are kept from every command.
    `trusts_commands` is false if commands come from another machine, and must not widen `sandbox`.
    """

    def __init__(
        self,
        run_path: Path,
        workspace: Workspace,
        target: Target,
        sandbox: SandboxSettings | None,
        *,
        has_setup: bool,
        checks: Sequence[str] = (),
        cache_paths: Sequence[Path] = (),
        trusts_commands: bool = True,
    ) -> None:
        self.run_path = run_path
        self.workspace = workspace
        self.source_root = Path(target.root)
        prepare_storage(run_path, workspace.get_tree_path(CHECKOUT_TREE).parent, self.source_root)
        # The run directory, and the directory of its trees if that is another.
        self.run_paths = tuple(dict.fromkeys((run_path, get_storage_path(run_path))))
        self.cache_paths = tuple(cache_paths)
        self.confinement: Confinement = (
            Unconfined((self.source_root, *self.run_paths))
            if sandbox is None
            else Sandbox(
                sandbox,
                run_path,
                self.source_root,
                self.cache_paths,
                trusts_commands=trusts_commands,
            )
        )
        self._target = target
        self._has_setup = has_setup
        self._checks = checks
        self._linked_content = LinkedContent(workspace, self.source_root)

    @property
    def protected_paths(self) -> tuple[Path, ...]:
        """The directories in which no worker or check may write."""
        linked_directories = (path.resolve() for path in self._linked_paths if path.is_dir())
        return (self.source_root, *self.run_paths, *self.cache_paths, *linked_directories)

    def get_tree_path(self, tree_name: str) -> Path:
        """Return the path of a tree as its commands see it, without symlinks above it."""
        return self.workspace.get_tree_path(tree_name).parent.resolve() / tree_name

    def get_environment(self, tree_name: str) -> CandidateEnvironment:
        state_directory = self.run_path / ENVIRONMENTS_DIRECTORY_NAME / tree_name
        tree_path = self.workspace.get_tree_path(tree_name)
        return CandidateEnvironment(self.source_root, tree_path, state_directory)

    def build_worker_variables(self) -> dict[str, str]:
        """Return a worker's environment, in which git cannot find a repository above the run."""
        variables = get_clean_environment()
        variables.pop("OLDPWD", None)
        variables.pop(CACHE_DIRECTORY_VARIABLE, None)
        return variables | {"GIT_CEILING_DIRECTORIES": os.fspath(self.run_paths[-1])}

    def build_scope(
        self, tree_name: str, command_line: str, *, allows_network: bool
    ) -> CommandScope:
        """Return what `command_line` needs in order to run in a tree."""
        environment = self.get_environment(tree_name)
        return CommandScope(
            environment.relocate_command(command_line),
            environment.tree,
            read_paths=[
                *self._linked_content.list_read_paths(),
                environment.sitecustomize_directory,
            ],
            interpreters=environment.list_interpreters(),
            allows_network=allows_network,
            linked_paths=[*self._linked_paths, *self._link_relative_paths(tree_name)],
        )

    def build_agent_scope(self, tree_name: str) -> CommandScope:
        """Return what an agent's shell needs in a tree, including the checks' programs."""
        return self.build_scope(tree_name, "\n".join(self._checks), allows_network=False)

    def list_installed_paths(self, tree_name: str) -> list[str]:
        """Return the untracked paths of a tree that outlast a reset and stay uncommitted."""
        return [*self.get_environment(tree_name).list_dependency_paths(), *self._setup_directories]

    def reset_runnable_tree(
        self,
        tree_name: str,
        commit: str,
        hidden_paths: Sequence[str] = (),
        *,
        for_checks: bool = False,
    ) -> Path:
        """Reset a tree to `commit`, install the project's dependencies in it, and return its path.

        Checks keep everything that their series' `setup` built, and the build caches that cannot be
        stale. An editor keeps only the part of the former that git ignores.
        """
        environment = self.get_environment(tree_name)
        if for_checks:
            environment.discard_stale_modules(commit, has_setup=self._has_setup)
        build_outputs = environment.list_build_outputs() if for_checks else []
        if for_checks:
            tracked_paths = {entry.path for entry in self.workspace.list_files(commit)}
            build_outputs += retain_build_caches(environment.tree, tracked_paths)
        invalidated_outputs = environment.list_invalidated_outputs() if for_checks else []
        self._link_relative_paths(tree_name)
        path = self._linked_content.reset_working_tree(
            tree_name,
            commit,
            is_required=for_checks,
            hidden=hidden_paths,
            keep=[*self.list_installed_paths(tree_name), *build_outputs],
            leave=environment.list_build_outputs(hidden_paths, ignored=True),
        )
        environment.install_dependencies(without=invalidated_outputs, for_checks=for_checks)
        if for_checks:
            create_directory_links(self._directory_links, path, self.workspace, commit)
        return path

    def reset_editor_tree(self, tree_name: str, commit: str, hidden_paths: Sequence[str]) -> Path:
        """Reset an editor's tree. `setup` runs only in `CHECKOUT_TREE`, which seeds the others."""
        if tree_name != CHECKOUT_TREE:
            seed_environment(
                self.get_environment(tree_name),
                source=self.get_environment(CHECKOUT_TREE),
                installed_paths=self.list_installed_paths(CHECKOUT_TREE),
            )
        return self.reset_runnable_tree(tree_name, commit, hidden_paths)

    def reset_scratch_tree(self, tree_name: str, commit: str, hidden_paths: Sequence[str]) -> Path:
        """Reset a tree to `commit`, and undo earlier workers' changes to its dependencies."""
        environment = self.get_environment(tree_name)
        kept_paths = [
            *environment.list_dependency_paths(),
            *environment.list_build_outputs(hidden_paths),
        ]
        self._link_relative_paths(tree_name)
        path = self._linked_content.reset_working_tree(
            tree_name, commit, hidden=hidden_paths, keep=kept_paths
        )
        environment.backup.restore_backup(kept_paths)
        environment.install_dependencies(without=environment.list_invalidated_outputs())
        environment.backup.create_backup(kept_paths)
        return path

    def capture_rewrite(self, tree_name: str, commit: str) -> str:
        """Return the git tree of `commit` with a check's edits. The tree then needs a reset."""
        self._linked_content.remove_unmodified_submodules(tree_name, commit)
        return self.workspace.capture_tree(tree_name, commit, exclude=["*"]).tree

    def capture_edits(
        self, commit: str, generated_file_patterns: Sequence[str], tree_name: str = CHECKOUT_TREE
    ) -> Edits:
        """Return how an editor's tree differs from `commit`, whatever the worker reported."""
        modified_modules = self.get_environment(tree_name).list_modified_modules()
        # If git takes one of these, it is because the worker has stopped ignoring it.
        adopted_paths = self._select_ignored_by_target(modified_modules)
        installed_paths = set(self.list_installed_paths(tree_name)) - adopted_paths
        patterns = [*(f"/{path}" for path in sorted(installed_paths)), *generated_file_patterns]
        self._linked_content.remove_unmodified_submodules(tree_name, commit)
        capture = self.workspace.capture_tree(
            tree_name, commit, exclude=patterns, adopt=sorted(adopted_paths)
        )
        return Edits(tree=capture.tree, excluded_paths=capture.excluded_paths)

    @cached_property
    def _directory_links(self) -> dict[str, DirectoryLink]:
        return find_directory_links(self.source_root.resolve(), self.workspace, self._target.base)

    @cached_property
    def _linked_paths(self) -> list[Path]:
        """The dependencies outside the user's checkout. None of them overlaps with the run."""
        dependency_paths = self.get_environment(CHECKOUT_TREE).list_dependency_paths()
        targets = (link.target for link in self._directory_links.values())
        return [
            path
            for path in find_linked_paths(self.source_root.resolve(), dependency_paths, targets)
            if not any(_are_nested(path, run_path) for run_path in self.run_paths)
        ]

    def _link_relative_paths(self, tree_name: str) -> list[Path]:
        """Make `../library` resolve from a tree, and return the links through which it does."""
        tree = self.get_tree_path(tree_name)
        return link_relative_paths(self._linked_paths, self.source_root.resolve(), tree)

    @cached_property
    def _setup_directories(self) -> list[str]:
        """A directory with tracked files other than dotfiles is the project's own."""
        if not self._has_setup:
            return []
        paths = (entry.path for entry in self.workspace.list_files(self._target.head))
        tracked_names = {path.partition("/")[0] for path in paths if "/." not in path}
        return [name for name in _SETUP_OUTPUT_DIRECTORIES if name not in tracked_names]

    def _select_ignored_by_target(self, paths: Sequence[str]) -> set[str]:
        """Apply the target's `.gitignore` files only: the tree lacks the user's other rules."""
        paths_by_ancestor: defaultdict[PurePosixPath, list[PurePosixPath]] = defaultdict(list)
        for path in map(PurePosixPath, paths):
            for ancestor in path.parents:
                paths_by_ancestor[ancestor].append(path.relative_to(ancestor))
        ignored_paths: set[str] = set()
        for ancestor, relative_paths in paths_by_ancestor.items():
            rules = self.workspace.read_file(self._target.head, f"{ancestor}/.gitignore") or b""
            with suppress(ValueError, re.error):  # Git skips a malformed pattern.
                spec = GitIgnoreSpec.from_lines(rules.decode("utf-8-sig", "replace").splitlines())
                ignored_paths.update(
                    str(ancestor / path) for path in relative_paths if spec.match_file(path)
                )
        return ignored_paths


def _are_nested(first: Path, second: Path) -> bool:
    first, second = first.resolve(), second.resolve()
    return first.is_relative_to(second) or second.is_relative_to(first)
