"""What a sandboxed command may access, independent of the mechanism that enforces it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path


class PathAccess(StrEnum):
    NONE = "none"
    READ = "read"
    WRITE = "write"


@dataclass(frozen=True)
class SandboxPolicy:
    """The rule for the longest matching path applies, and a path without a rule is inaccessible.

    The paths in `rules` exist and contain no symbolic link. Each command also gets an empty
    temporary directory, and a loopback network that has only its own servers.
    """

    rules: Mapping[Path, PathAccess]
    symlinks: Mapping[Path, Path]  # Links through which accessible paths are usually named.
    tree: Path  # The working directory.
    source_root: Path  # The user's checkout. Imports probe it, but must not read its files.
    allows_network: bool

    def get_access(self, path: Path) -> PathAccess:
        candidates = (path, *path.parents)
        return next(
            (self.rules[item] for item in candidates if item in self.rules), PathAccess.NONE
        )

    def list_rules(self) -> list[tuple[Path, PathAccess]]:
        """Return the rules with each directory before its contents."""
        return sorted(self.rules.items(), key=lambda rule: rule[0].parts)

    def list_effective_rules(self) -> list[tuple[Path, PathAccess]]:
        """Return `list_rules`, without the denials of paths that are inaccessible anyway."""
        return [
            (path, access)
            for path, access in self.list_rules()
            if access != PathAccess.NONE or self.get_access(path.parent) != PathAccess.NONE
        ]


class SandboxBackend(ABC):
    name: str
    fix: str  # What the user can do if it does not start.

    @abstractmethod
    def wrap_argv(self, argv: Sequence[str], policy: SandboxPolicy) -> list[str]:
        """Return a command line that runs `argv` under `policy`, with `TMPDIR` set."""
