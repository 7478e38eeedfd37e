"""Adapts the commands of `--check` to the directory in which the user typed them."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from relook.adapters.git.target import Target
from relook.adapters.git.workspace import Workspace
from relook.engine.errors import InvalidRequestError

# After one of these operators, the rest of a command would run even if a preceding `cd &&` failed.
_LIST_OPERATOR = re.compile(r"[;\n]|\|\||(?<![&<>])&(?!&)")


def bind_checks_to_directory(
    commands: Sequence[str], working_directory: Path, workspace: Workspace, target: Target
) -> tuple[str, ...]:
    """Return `commands` in a form that, from the root of `target`, runs in `working_directory`.

    The directory becomes part of each command, so a resumed run, its report and its prompts have it
    too. Raises `InvalidRequestError` if `target` has no such directory.
    """
    root, directory = Path(target.root).resolve(), working_directory.resolve()
    if not commands or root not in directory.parents:
        return tuple(commands)
    subdirectory = directory.relative_to(root).as_posix()
    paths = (f"{entry.path}/" for entry in workspace.list_files(target.head))
    if not any(path.startswith(f"{subdirectory}/") for path in paths):
        raise InvalidRequestError(
            f"--check runs in the current directory, but the code under review has no"
            f" {subdirectory}/; run relook from {root}",
            code="check-directory-missing",
        )
    return tuple(prepend_directory_change(command, subdirectory) for command in commands)


def prepend_directory_change(command: str, subdirectory: str) -> str:
    """Return a shell command that runs `command` in `subdirectory`, or fails if that is absent."""
    change = f"cd {shlex.quote(f'./{subdirectory}')}"  # With `./`, the shell ignores CDPATH.
    if command.startswith(f"{change} "):  # It was copied from a report or an advised command.
        return command
    separator = "|| exit;" if _LIST_OPERATOR.search(command) else "&&"
    return f"{change} {separator} {command}"
