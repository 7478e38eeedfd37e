"""Decides whether a plug-in's files belong to code under review, and so must not be imported.

The directories under review are kept for the whole process, like the modules that it has imported:
a plug-in that one client loads would also run in the reviews of every other client.
"""

import os
from collections.abc import Iterable
from pathlib import Path

TRUSTED_DIRECTORY_VARIABLE = "RELOOK_TRUSTED_PLUGIN_DIR"

_working_directories: set[Path] = set()
_reviewed_directories: set[Path] = set()


def register_working_directory(path: Path) -> None:
    """Distrust the checkout that contains the absolute `path`, and the modules directly in it."""
    _working_directories.add(path)


def register_reviewed_directory(path: Path) -> None:
    """Distrust the checkout that contains the absolute `path`, and everything below `path`."""
    _reviewed_directories.add(path)


def find_untrusted_path(paths: Iterable[Path]) -> Path | None:
    """Return the first of the resolved `paths` that is under review and is not trusted."""
    working_directories = {Path.cwd(), *_working_directories}
    checkouts = map(_find_checkout, {*working_directories, *_reviewed_directories})
    untrusted_roots = {*_reviewed_directories, *filter(None, checkouts)}
    trusted_directory = Path(os.environ.get(TRUSTED_DIRECTORY_VARIABLE, ""))
    for path in paths:
        # A relative value would name whichever repository is the current directory.
        if trusted_directory.is_absolute() and path.is_relative_to(trusted_directory.resolve()):
            continue
        # Outside a checkout, a working directory may be the home directory, which contains pipx's
        # environments. Only what `sys.path` finds directly in it is untrusted.
        if path.parent in working_directories or any(map(path.is_relative_to, untrusted_roots)):
            return path
    return None


def _find_checkout(path: Path) -> Path | None:
    """Git is not asked, because it fails in a checkout that another user owns."""
    return next((root for root in (path, *path.parents) if os.path.lexists(root / ".git")), None)
