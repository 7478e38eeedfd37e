"""Undoes a `setup` command's changes to tracked files in the copies that it installed."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from relook.adapters import filesystem


def restore_installed_copies(
    tree: Path, installed_paths: Iterable[str], committed_contents: Mapping[str, bytes]
) -> None:
    """Give each copy of a modified file, below `installed_paths`, its committed content.

    `committed_contents` has the modified files by their paths in `tree`. A copy has the name and
    the current content of one of them.
    """
    replacements_by_name: dict[str, dict[bytes, bytes]] = defaultdict(dict)
    for path, committed_content in committed_contents.items():
        # An empty file, such as `__init__.py`, equals many that are not copies of it.
        if content := _read_regular_file(tree, tree / path):
            replacements_by_name[os.path.basename(path)][content] = committed_content
    for installed_path in installed_paths if replacements_by_name else ():
        for directory, _, names in (tree / installed_path).walk():
            for name in replacements_by_name.keys() & names:
                content = _read_regular_file(tree, copy := directory / name)
                if content in replacements_by_name[name]:
                    mode = copy.stat().st_mode
                    copy.unlink()  # It may be a hard link to a package cache.
                    copy.write_bytes(replacements_by_name[name][content])
                    copy.chmod(mode)
                    filesystem.remove_path(directory / "__pycache__")


def _read_regular_file(tree: Path, path: Path) -> bytes:
    """Return the content of `path`, or none if it is absent or is reached through a symlink."""
    is_inside = filesystem.contains_file(tree, bytes(path.relative_to(tree)))
    return path.read_bytes() if is_inside and not path.is_symlink() else b""
