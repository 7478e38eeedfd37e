"""What remains of confinement under `--unconfined`: a guard against accidental writes."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from relook.adapters.process.probes import run_probe
from relook.adapters.sandbox.confinement import CommandScope
from relook.engine.ports import Command

_BIND_ROOT_OPTIONS = ("--dev-bind", "/", "/")


@dataclass(frozen=True)
class Unconfined:
    """A `Confinement` that only makes `read_only_paths` read-only, and only if bubblewrap works."""

    read_only_paths: Sequence[Path] = ()
    passed_names: Sequence[str] = ("*",)

    def build_agent_policy(self, variables: Mapping[str, str], scope: CommandScope) -> None:
        return None

    def confine_command(self, command: Command, scope: CommandScope) -> Command:
        if not (bubblewrap := find_bubblewrap()):
            return command
        options = [*_BIND_ROOT_OPTIONS]
        for path in (*scope.linked_paths, *self.read_only_paths):
            options += ["--ro-bind-try", str(path.resolve()), str(path.resolve())]
        tree = str(scope.tree)
        options += ["--bind", tree, tree, "--chdir", tree]
        return replace(command, argv=[bubblewrap, *options, *command.argv])

    def describe_denials(
        self, variables: Mapping[str, str], scope: CommandScope, output: str
    ) -> list[str]:
        return []


@cache
def find_bubblewrap() -> str | None:
    """Return the path of `bwrap` if it works. Many containers have it, but deny it namespaces."""
    if not (program := shutil.which("bwrap")):
        return None
    argv = [program, *_BIND_ROOT_OPTIONS, "--ro-bind", "/etc", "/etc", "/bin/sh", "-c", ":"]
    return program if run_probe(argv, os.environ).succeeded else None
