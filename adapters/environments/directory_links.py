"""Symlinks in the user's checkout to directories outside it, which are recreated for checks.

A working tree omits every symlink that may escape it, since a change could point one anywhere.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from relook.adapters import filesystem
from relook.adapters.environments.inventory import is_installation_directory
from relook.adapters.environments.linked_dependencies import is_external_path
from relook.adapters.git.runner import Git, find_repository_root
from relook.adapters.git.workspace import Workspace

_PACKAGE_FILE_NAMES = (
    "__init__.py Cargo.toml go.mod package.json pyproject.toml setup.py CMakeLists.txt".split()
)


class DirectoryLink(NamedTuple):
    text: str  # The content of the symlink.
    target: Path  # The absolute path that it names.
    blob: str | None  # Its object id, or None if it is untracked.


def find_directory_links(root: Path, workspace: Workspace, base: str) -> dict[str, DirectoryLink]:
    """Return the links that the commit `base` has, and `root`'s untracked links to packages."""
    entries = [entry for entry in workspace.list_files(base) if entry.kind == "symlink"]
    texts = workspace.read_blobs(entry.blob for entry in entries)
    candidates: list[tuple[str, str, str | None]] = [
        (os.fsdecode(entry.raw_path), os.fsdecode(text), entry.blob)
        for entry, text in zip(entries, texts, strict=True)
    ]
    candidates += ((path, os.readlink(root / path), None) for path in _iter_package_links(root))
    links = {}
    for path, text, blob in candidates:
        target = Path(os.path.normpath((root / path).parent / text))
        if os.path.isdir(target) and is_external_path(target, root) and not _is_private(target):
            links[path] = DirectoryLink(text, target, blob)
    return links


def create_directory_links(
    links: Mapping[str, DirectoryLink], tree: Path, workspace: Workspace, commit: str
) -> None:
    """Add each of `links` to `tree`, unless its `commit` changes or removes that link."""
    blobs = {entry.path: entry.blob for entry in workspace.list_files(commit)} if links else {}
    for path, link in links.items():
        is_free = not os.path.lexists(tree / path)
        has_symlink_parent = filesystem.has_symlink_parent(tree, os.fsencode(path))
        if blobs.get(path) == link.blob and is_free and not has_symlink_parent:
            with suppress(FileExistsError, NotADirectoryError):  # A parent is a file in `commit`.
                (tree / path).parent.mkdir(parents=True, exist_ok=True)
                (tree / path).symlink_to(link.text if link.blob else link.target)


def _iter_package_links(root: Path) -> Iterator[str]:
    if not (root.is_dir() and find_repository_root(root)):
        return
    git = Git.from_checkout(root)
    for record in git.read_records("ls-files", "-z", "--others", "--directory"):
        path = filesystem.join_path(root, record)
        children = path.glob("*") if filesystem.is_real_directory(path) else ()
        if not is_installation_directory(path):  # Those are copied.
            for link in filter(os.path.islink, (path, *children)):
                if any(os.path.exists(link / name) for name in _PACKAGE_FILE_NAMES):
                    yield str(link.relative_to(root))


def _is_private(directory: Path) -> bool:
    """Return whether `directory` is in a dot directory of the home, where tools keep logins."""
    path, home = directory.resolve(), Path.home().resolve()
    return home in path.parents and path.relative_to(home).parts[0].startswith(".")
