"""Find the untracked files that a checkout's checks need: dependencies and generated modules."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from relook.adapters.git import skip_rules, snapshot
from relook.adapters.git.runner import Git, find_repository_root

_MODULE_SUFFIXES = (".py", ".pyi", ".js", ".cjs", ".mjs", ".jsx", ".ts", ".tsx")
_TRANSPILED_SOURCE_SUFFIXES = (".ts", ".tsx", ".mts", ".cts", ".coffee")
_BUILD_DIRECTORY_NAMES = frozenset(
    {"__pycache__", "build", "coverage", "dist", "htmlcov", "lib", "out", "site", "target"}
)
_PRIVATE_FILE_NAME = re.compile(
    r"secret|credential|password|local_settings|(^|[._])local\.", re.IGNORECASE
)
# Packaging tools write these from a tag or a template, so no change to the source makes them stale.
_SOURCE_INDEPENDENT_MODULE_NAME = re.compile(r"_*version_*\.\w+|next-env\.d\.ts")
_MAX_MODULES_SHOWN = 5


def find_dependency_paths(root: Path) -> list[str]:
    """List the outermost installed dependencies and generated modules, relative to `root`."""
    if find_repository_root(root):
        git = Git.from_checkout(root)
        untracked_paths = _list_untracked_paths(git)
        ignored_paths = _list_untracked_paths(git, "--ignored", "--exclude-standard")
    else:
        all_paths = snapshot.list_directory_files(root)
        untracked_paths = [root / os.fsdecode(path) for path in all_paths if path.endswith(b"/")]
        ignored_paths = list(root.glob("*.egg-info"))
    dependencies = {path for path in untracked_paths if is_installation_directory(path)}
    for path in ignored_paths:
        if dependencies.isdisjoint(path.parents):
            dependencies.update(_iter_dependencies(path, root))
    outermost_paths = (path for path in dependencies if dependencies.isdisjoint(path.parents))
    return sorted(str(path.relative_to(root)) for path in outermost_paths)


def select_derived_modules(root: Path, dependency_paths: Iterable[str]) -> list[str]:
    """Return the modules in `dependency_paths` that may have been generated from `root`'s source.

    Nothing records their inputs, so the user's copies may be stale for any commit.
    """
    return [
        path
        for path in dependency_paths
        if path.endswith(_MODULE_SUFFIXES)
        and not (root / path).is_dir()
        and not _SOURCE_INDEPENDENT_MODULE_NAME.fullmatch(os.path.basename(path))
    ]


def describe_withheld_modules(root: Path) -> list[str]:
    """Return a banner note that names the generated modules in `root` that checks do not get."""
    if not (modules := select_derived_modules(root, find_dependency_paths(root))):
        return []
    names = ", ".join(modules[:_MAX_MODULES_SHOWN])
    if len(modules) > _MAX_MODULES_SHOWN:
        names += f" and {len(modules) - _MAX_MODULES_SHOWN} more"
    return [
        f"checks do not get your copy of {names}, which git ignores and which may be stale;"
        " if they need it, generate it with `setup` in relook.toml"
    ]


def is_installation_directory(path: Path) -> bool:
    """Return whether `path` is a `node_modules`, a virtual environment or an `.egg-info`."""
    if not os.path.isdir(path):
        return False
    return skip_rules.is_dependency_directory(path) or path.suffix == ".egg-info"


def _list_untracked_paths(git: Git, *options: str) -> list[Path]:
    records = git.read_records("ls-files", "-z", "--others", "--directory", *options)
    return [git.cwd / os.fsdecode(path) for path in records if path != b"./"]


def _iter_dependencies(path: Path, root: Path) -> Iterator[Path]:
    """Yield the installed dependencies and generated modules at or below the ignored `path`."""
    if is_installation_directory(path):
        yield path
    elif path.name.startswith(".") or path.is_symlink() or not os.access(path, os.R_OK):
        return
    elif path.is_file():
        if _is_generated_module(path):
            yield path
    elif path.is_dir() and _can_contain_modules(path, root):
        for child in path.iterdir():
            yield from _iter_dependencies(child, root)


def _can_contain_modules(directory: Path, root: Path) -> bool:
    if directory.name in _BUILD_DIRECTORY_NAMES or (directory / ".git").exists():
        return False
    if directory.parent != root:
        return True
    # An ignored top-level directory usually contains data or temporary files.
    return "gen" in directory.name or (directory / "__init__.py").exists()


def _is_generated_module(file: Path) -> bool:
    """Return whether `file` is a module that is neither private nor a sibling's compiled output."""
    stem = file.name.removesuffix(".d.ts") if file.name.endswith(".d.ts") else file.stem
    sources = (file.with_name(stem + suffix) for suffix in _TRANSPILED_SOURCE_SUFFIXES)
    # Such output was compiled from the user's source, and would be stale for the candidate.
    is_compiled_output = any(source != file and source.exists() for source in sources)
    is_private = bool(_PRIVATE_FILE_NAME.search(file.name))
    return file.suffix in _MODULE_SUFFIXES and not is_compiled_output and not is_private
