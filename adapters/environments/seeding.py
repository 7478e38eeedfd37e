"""Give another editor's tree the dependencies and the `setup` output of the first one.

Installed packages are hard links, so a tree costs little time and space. Editors can therefore see
each other's writes to a package. The user's checkout and the checks' tree share no file with them.
"""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from relook.adapters import filesystem
from relook.adapters.environments import relocate
from relook.adapters.environments.environment import CandidateEnvironment
from relook.adapters.process.supervisor import sync_file_system
from relook.engine.errors import InfrastructureError


def seed_environment(
    environment: CandidateEnvironment, source: CandidateEnvironment, installed_paths: Iterable[str]
) -> None:
    """Fill the tree of `environment` from that of `source`, unless that has been done.

    An editor may be working in the source tree. Raises `InfrastructureError` if a copy fails.
    """
    if environment.has_build_output_record():
        return
    if not source.has_build_output_record():  # No check has run in it.
        source.tree.mkdir(parents=True, exist_ok=True)
        source.install_dependencies()
    filesystem.remove_path(environment.tree)  # A crash may have left it incomplete.
    environment.tree.mkdir()
    ignored_outputs = source.list_build_outputs(ignored=True)
    try:
        for path in installed_paths:
            _link_directory(path, source.tree, environment.tree)
        for path in ignored_outputs:
            _copy_build_output(path, source.tree, environment.tree)
    except OSError as error:
        raise InfrastructureError(
            f"Cannot copy the dependencies to {environment.tree}: {error}",
            code="dependency-copy-failed",
        ) from error
    sync_file_system(str(environment.tree))
    environment.record_build_outputs(source.list_build_outputs(), ignored_outputs)


def _link_directory(path: str, source_tree: Path, tree: Path) -> None:
    if filesystem.has_symlink_parent(source_tree, os.fsencode(path)) or (tree / path).exists():
        return
    if filesystem.is_real_directory(source_tree / path):
        relocate.copy_directory(path, source_tree, tree, tree / path, copy_file=_link_file)


def _link_file(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except FileNotFoundError:
        pass  # The editor in the source tree has removed it.
    except OSError:
        shutil.copy2(source, destination)  # The file system has no hard links.


def _copy_build_output(path: str, source_tree: Path, tree: Path) -> None:
    """Copy instead of linking, since an editor's build overwrites its output in place."""
    if filesystem.has_symlink_parent(source_tree, os.fsencode(path)):
        return
    (tree / path).parent.mkdir(parents=True, exist_ok=True)
    # The editor in the source tree may have removed it. Git lists a nested repository as a whole.
    with suppress(FileNotFoundError, IsADirectoryError):
        shutil.copy2(source_tree / path, tree / path, follow_symlinks=False)
