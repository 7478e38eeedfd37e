"""Writes a request's files into a working tree."""

from pathlib import Path, PurePosixPath

from relook.adapters.filesystem import is_real_directory, remove_path
from relook.engine.errors import InvalidRequestError


def replace_file(tree: Path, path: str, content: bytes) -> None:
    """Write `content` to `path` in `tree`. A symlink on that path is replaced, and not followed.

    Raises `InvalidRequestError` if `path` is not below `tree`.
    """
    relative_path = PurePosixPath(path)
    if relative_path.is_absolute() or ".." in relative_path.parts or not relative_path.parts:
        raise InvalidRequestError(f"{path!r} is not in the working tree", code="path-outside-root")
    directory = tree
    for name in relative_path.parent.parts:
        directory /= name
        if not is_real_directory(directory):
            remove_path(directory)
            directory.mkdir()
    remove_path(tree / relative_path)
    (tree / relative_path).write_bytes(content)
