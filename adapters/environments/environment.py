"""Provide the dependencies and variables with which checks test the code in a working tree."""

import json
import os
import shlex
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from relook.adapters import filesystem
from relook.adapters.environments import imports, inventory, redirect, relocate
from relook.adapters.environments.backups import DependencyBackup
from relook.adapters.git.paths import encode_paths, is_within
from relook.adapters.git.runner import get_clean_environment
from relook.adapters.process.supervisor import sync_file_system
from relook.engine.errors import InfrastructureError, InvalidRequestError
from relook.engine.ports import Command

_COMMON_VENV_NAMES = (".venv", "venv")
# Variables with these suffixes are not relocated: they locate credentials, which are not copied.
_UNRELOCATED_VARIABLE_SUFFIXES = ("HOME", "_CONFIG_DIR", "TMPDIR")
# 2000-01-01, so that `make` rebuilds a copied module. Zip files reject a date before 1980.
_COPIED_MODULE_TIMESTAMP = 946_684_800

# Paths in the state directory. Stored runs depend on these names.
_BACKUP_DIRECTORY_NAME = "spares"
_BUILD_OUTPUTS_FILE_NAME = "made.json"
_DEPENDENCY_PATHS_FILE_NAME = "kept.json"
_LOCK_FILE_NAME = "mutex"
_MODULE_COMMIT_FILE_NAME = "modules-commit"
_SITECUSTOMIZE_PATH = "python/sitecustomize.py"
_TEMPORARY_COPY_NAME = "draft"
_TREE_LOCATION_FILE_NAME = "copied-to"

# Keys of the build outputs file.
_ALL_OUTPUTS_KEY = "paths"
_IGNORED_OUTPUTS_KEY = "ignored"
_INVALIDATED_OUTPUTS_KEY = "disowned"


class CandidateEnvironment:
    """The environment of the working tree `tree`, whose dependencies come from the user's `root`.

    Only one job may use it at a time. `state_directory` must be on the same file system as `tree`.
    """

    def __init__(self, root: Path, tree: Path, state_directory: Path) -> None:
        self.root = root.resolve()
        self.tree = tree.parent.resolve() / tree.name  # A worker may have made `tree` a symlink.
        self._state_directory = state_directory.resolve()
        self._lock_path = self._state_directory / _LOCK_FILE_NAME
        self._build_outputs_file = self._state_directory / _BUILD_OUTPUTS_FILE_NAME
        self._sitecustomize_file = self._state_directory / _SITECUSTOMIZE_PATH
        self.backup = DependencyBackup(self.tree, self._state_directory / _BACKUP_DIRECTORY_NAME)

    def list_dependency_paths(self) -> list[str]:
        """List the paths that `install_dependencies` copies. They are computed once for a run."""
        paths_file = self._state_directory / _DEPENDENCY_PATHS_FILE_NAME
        with filesystem.acquire_file_lock(self._lock_path):
            if not paths_file.exists():
                content = json.dumps(inventory.find_dependency_paths(self.root)).encode()
                filesystem.write_atomically(paths_file, content)
        paths: list[str] = json.loads(paths_file.read_bytes())
        return paths

    def list_modified_modules(self, since: float = _COPIED_MODULE_TIMESTAMP + 1) -> list[str]:
        """List the copied modules modified at or after the Unix time `since`, by default ever."""
        return [
            path
            for path in self.list_dependency_paths()
            if filesystem.contains_file(self.tree, os.fsencode(path))
            and (self.tree / path).lstat().st_mtime >= since
        ]

    def list_derived_modules(self) -> list[str]:
        """List the user's generated modules that checks must not get, since they may be stale."""
        return inventory.select_derived_modules(self.root, self.list_dependency_paths())

    def discard_stale_modules(self, commit: str, *, has_setup: bool) -> None:
        """Remove each derived module from the tree, unless a command built it there from `commit`.

        With `has_setup`, a module that was built from another commit causes the removal of the
        whole tree, because a stamp file in `.venv` could make `setup` skip the rebuild.
        """
        if not (modules := set(self.list_derived_modules())):
            return
        commit_file = self._state_directory / _MODULE_COMMIT_FILE_NAME
        built_modules = modules.intersection(self.list_modified_modules())
        if commit_file.exists() and commit_file.read_text() == commit:
            modules -= built_modules
        elif built_modules and has_setup:
            filesystem.remove_path(self.tree)
        if filesystem.is_real_directory(self.tree):
            for path in modules:
                if filesystem.exists_without_symlink(self.tree, os.fsencode(path)):
                    filesystem.remove_path(self.tree / path)
        filesystem.write_atomically(commit_file, commit.encode())

    def record_build_outputs(
        self,
        paths: Sequence[str] = (),
        ignored: Sequence[str] = (),
        invalidated: Sequence[str] = (),
    ) -> None:
        """Replace the stored record of what the `setup` command created.

        Args:
            paths: The untracked files and directories that it created.
            ignored: The files at or below `paths` that git ignores.
            invalidated: The result for `list_invalidated_outputs`.
        """
        record = {
            _ALL_OUTPUTS_KEY: paths,
            _IGNORED_OUTPUTS_KEY: ignored,
            _INVALIDATED_OUTPUTS_KEY: invalidated,
        }
        filesystem.write_atomically(self._build_outputs_file, json.dumps(record).encode())

    def has_build_output_record(self) -> bool:
        """Return whether the tree exists, and `record_build_outputs` has been called for it."""
        return self._build_outputs_file.exists() and self.tree.exists()

    def list_build_outputs(self, hidden: Sequence[str] = (), *, ignored: bool = False) -> list[str]:
        """List what the last `setup` created, or with `ignored` only the files that git ignores.

        Paths within `hidden` are omitted, except for installed packages, which are never hidden.
        """
        hidden_paths = encode_paths(hidden)
        outputs = self._read_build_outputs(_IGNORED_OUTPUTS_KEY if ignored else _ALL_OUTPUTS_KEY)
        return [
            path
            for path in outputs
            if not is_within(os.fsencode(path), hidden_paths)
            or inventory.is_installation_directory(self.tree / path)
        ]

    def invalidate_build(self, modules: Sequence[str]) -> None:
        """Forget all build outputs except installed packages, and mark `modules` as invalidated.

        Call it when a command modified tracked files, so that the build does not match the commit.
        """
        installed_paths = [
            path
            for path in self.list_build_outputs()
            if inventory.is_installation_directory(self.tree / path)
        ]
        invalidated_paths = [*self.list_invalidated_outputs(), *modules]
        self.record_build_outputs(installed_paths, invalidated=invalidated_paths)

    def list_invalidated_outputs(self) -> list[str]:
        """List the modules of an invalidated build. The user's copies may be equally stale."""
        return self._read_build_outputs(_INVALIDATED_OUTPUTS_KEY)

    def install_dependencies(
        self, without: Collection[str] = (), *, for_checks: bool = False
    ) -> None:
        """Copy each missing dependency path into the tree, and remove those in `without`.

        Call it after each reset of the tree. Raises `InfrastructureError` if a copy fails.
        With `for_checks`, no derived module is copied.
        """
        withheld_paths = set(self.list_derived_modules() if for_checks else ()).difference(without)
        dependency_paths = [
            path for path in self.list_dependency_paths() if path not in withheld_paths
        ]
        location_file = self._state_directory / _TREE_LOCATION_FILE_NAME
        with filesystem.acquire_file_lock(self._lock_path):
            has_moved = location_file.exists() and location_file.read_bytes() != bytes(self.tree)
            if has_moved:
                self._relocate_build_outputs(Path(os.fsdecode(location_file.read_bytes())))
            for path in dependency_paths:
                try:
                    self._install_dependency(path, has_moved, is_excluded=path in without)
                except OSError as error:
                    raise InfrastructureError(
                        f"Cannot copy {path} for the checks: {error}", code="dependency-copy-failed"
                    ) from error
            filesystem.write_atomically(location_file, bytes(self.tree))
            self._write_sitecustomize()

    def build_variables(self, base: Mapping[str, str]) -> dict[str, str]:
        """Return the environment variables `base`, adjusted for a check or worker in the tree."""
        variables = relocate_variables(base, self.root, self.tree)
        dependency_paths = self.list_dependency_paths()
        bin_directories = []
        if venv := self._find_venv(dependency_paths, active_venv=variables.get("VIRTUAL_ENV")):
            variables["VIRTUAL_ENV"] = str(venv)
            bin_directories.append(venv / "bin")
        if "node_modules" in dependency_paths:
            bin_directories.append(self.tree / "node_modules/.bin")
        python_path = (self.sitecustomize_directory, variables.get("PYTHONPATH", ""))
        return variables | {
            "PATH": _join_search_path(*bin_directories, variables.get("PATH", os.defpath)),
            "PWD": str(self.tree),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONPATH": _join_search_path(*python_path),
            "UV_NO_SYNC": "1",
        }

    def list_interpreters(self) -> list[Path]:
        """List the Python interpreters of the user's virtual environments, which are not copied."""
        directories = (self.root / path / "bin" for path in self.list_dependency_paths())
        programs = (path for directory in directories for path in directory.glob("py*"))
        return [path.parent / path.readlink() for path in programs if path.is_symlink()]

    @property
    def sitecustomize_directory(self) -> Path:
        return self._sitecustomize_file.parent

    def relocate_command(self, command_line: str) -> str:
        """Replace the path of the user's checkout with the tree's in a shell `command_line`."""
        root, tree = str(self.root), str(self.tree)
        root_pattern = relocate.compile_path_pattern(root, root.replace(" ", "\\ "))
        return root_pattern.sub(
            lambda match: _quote_for_shell(tree, preceding_text=command_line[: match.start()]),
            command_line,
        )

    def verify_imports(
        self, command_lines: Sequence[str], confine: Callable[[Command], Command]
    ) -> None:
        """Raise `InvalidRequestError` if a check would import a project module from elsewhere.

        Call it after `install_dependencies`. Each probe runs under `confine`, as its check will.
        """
        variables = self.build_variables(get_clean_environment())
        for command_line in command_lines:
            relocated_line = self.relocate_command(command_line)
            external_imports = imports.iter_external_imports(
                relocated_line, self.tree, variables, confine
            )
            for module, origin in external_imports:
                raise InvalidRequestError(
                    f"The check `{command_line}` would import {module} from {origin}, not from the "
                    "code under review. Add a `setup` command to relook.toml that installs the "
                    "project into the current directory, such as `python3 -m venv .venv && "
                    ".venv/bin/pip install -e .`, and run the check with that Python.",
                    code="check-imports-original",
                )

    def _read_build_outputs(self, key: str) -> list[str]:
        if not self._build_outputs_file.exists():
            return []
        paths: list[str] = json.loads(self._build_outputs_file.read_bytes())[key]
        return paths

    def _relocate_build_outputs(self, old_tree: Path) -> None:
        """Replace `old_tree` in what `setup` installed, and discard the backups, which name it."""
        for path in self.list_build_outputs():
            directory = self.tree / path
            if directory.is_dir() and directory.resolve() == directory:  # Follow no symlink.
                relocate.relocate_directory(directory, directory, {old_tree: self.tree})
        self.backup.discard_backup()

    def _install_dependency(self, path: str, has_moved: bool, *, is_excluded: bool) -> None:
        source, destination = self.root / path, self.tree / path
        if filesystem.has_symlink_parent(self.tree, os.fsencode(path)):
            return
        if is_excluded:
            filesystem.remove_path(destination)
            return
        has_stale_paths = has_moved and source.is_dir()
        is_missing = destination.is_symlink() or not destination.exists()
        if source.exists() and (has_stale_paths or is_missing):
            self._copy_dependency(path)

    def _copy_dependency(self, path: str) -> None:
        """Replace `path` in the tree by renames, since a partial copy would appear complete."""
        source, destination = self.root / path, self.tree / path
        temporary_path = self._state_directory / _TEMPORARY_COPY_NAME
        filesystem.remove_path(temporary_path)
        if os.path.lexists(destination):
            if filesystem.is_real_directory(destination):
                filesystem.ensure_directory(destination)  # A read-only directory cannot be moved.
            destination.rename(temporary_path)
            filesystem.remove_path(temporary_path)
        if source.is_dir():
            relocate.copy_directory(path, self.root, self.tree, temporary_path)
        else:
            shutil.copy(source, temporary_path)
            os.utime(temporary_path, (_COPIED_MODULE_TIMESTAMP, _COPIED_MODULE_TIMESTAMP))
        # Otherwise a power loss could leave the copied files empty.
        sync_file_system(str(self._state_directory))
        destination.parent.mkdir(parents=True, exist_ok=True)
        temporary_path.rename(destination)

    def _write_sitecustomize(self) -> None:
        """Write the source of `redirect.py`, followed by a call that configures it for the tree."""
        root_hash = redirect.hash_path(str(self.root))
        source_roots = imports.find_source_roots(self.tree)
        call = f"redirect_imports({root_hash!a}, {str(self.tree)!a}, {source_roots!a})\n"
        source = Path(redirect.__file__).read_bytes()
        filesystem.write_atomically(self._sitecustomize_file, source + call.encode())

    def _find_venv(self, dependency_paths: list[str], active_venv: str | None) -> Path | None:
        """Return the copy of `active_venv`, or else a top-level venv, preferring a common name."""
        directories = (self.tree / path for path in dependency_paths)
        venvs = [directory for directory in directories if (directory / "pyvenv.cfg").exists()]
        return min(
            (venv for venv in venvs if str(venv) == active_venv or venv.parent == self.tree),
            key=lambda venv: (str(venv) != active_venv, venv.name not in _COMMON_VENV_NAMES),
            default=None,
        )


def relocate_variables(base: Mapping[str, str], root: Path, tree: Path) -> dict[str, str]:
    """Return the environment variables `base`, with the path `root` replaced by `tree`."""
    replacements = {str(root): str(tree)}
    variables = {name: value for name, value in base.items() if name != "OLDPWD"}
    for name, value in variables.items():
        if not name.endswith(_UNRELOCATED_VARIABLE_SUFFIXES):
            variables[name] = relocate.replace_paths(value, replacements)
    return variables


def _join_search_path(*entries: Path | str) -> str:
    return os.pathsep.join(str(entry) for entry in entries if entry)


def _quote_for_shell(text: str, preceding_text: str) -> str:
    """Quote `text` for insertion after `preceding_text`, which may end inside a quoted string."""
    open_quote, is_escaped = "", False
    for character in preceding_text:
        if not is_escaped and character in "'\"" and open_quote in ("", character):
            open_quote = "" if open_quote else character
        is_escaped = character == "\\" and not is_escaped and open_quote != "'"
    quoted_text = shlex.quote(text)
    return text if quoted_text == text else f"{open_quote}{quoted_text}{open_quote}"
