"""The interface through which a run restricts the commands that it starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from relook.adapters.sandbox.policy import SandboxPolicy
from relook.engine.ports import Command


@dataclass(frozen=True)
class CommandScope:
    """What one command needs from its run."""

    command_line: str
    tree: Path
    read_paths: Sequence[Path] = ()
    interpreters: Sequence[Path] = ()  # Those that the tree's virtual environments link to.
    allows_network: bool = False
    linked_paths: Sequence[Path] = ()  # Dependencies outside the user's checkout. Read-only.


class Confinement(Protocol):
    @property
    def passed_names(self) -> Sequence[str]:
        """The patterns for the variables that commands get, besides those of a toolchain."""

    def build_agent_policy(
        self, variables: Mapping[str, str], scope: CommandScope
    ) -> SandboxPolicy | None:
        """Return what an agent's own sandbox must limit reads to, or None for no limit."""

    def confine_command(self, command: Command, scope: CommandScope) -> Command:
        """Return `command` under the restrictions, or raise `InfrastructureError`."""

    def describe_denials(
        self, variables: Mapping[str, str], scope: CommandScope, output: str
    ) -> list[str]:
        """Explain the `output` of a failed command, whose unconfined environment is `variables`."""
