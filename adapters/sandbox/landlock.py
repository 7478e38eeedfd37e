"""The Landlock backend, for Linux machines on which bubblewrap is missing or cannot start."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import override

from relook.adapters.sandbox.policy import PathAccess, SandboxBackend, SandboxPolicy

_LAUNCHER = (sys.executable, "-I", "-m", "relook.adapters.sandbox.landlock_launcher")
_SHARED_MEMORY = Path("/dev/shm")
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx")


class Landlock(SandboxBackend):
    name = "landlock"
    fix = "use Linux 6.7 or later with Landlock enabled"

    @override
    def wrap_argv(self, argv: Sequence[str], policy: SandboxPolicy) -> list[str]:
        grants = [("/proc", "read"), *((f"/dev/{name}", "write") for name in _DEVICES)]
        grants.append(("/dev/pts", "write"))  # Pseudoterminals need it.
        grants.append((str(policy.source_root), "list"))
        for path, access in policy.list_rules():
            grants += _split_rule(path, access, policy)
        options = {
            "allows_network": policy.allows_network,
            "replaces_shared_memory": policy.get_access(_SHARED_MEMORY) != PathAccess.WRITE,
            # A mount would hide a tree or a granted path that is in it.
            "can_mount_shared_memory": not any(
                _SHARED_MEMORY in path.parents for path in policy.rules
            ),
        }
        settings = json.dumps({"grants": grants, "options": options})
        return [*_LAUNCHER, settings, *argv]


def _split_rule(path: Path, access: PathAccess, policy: SandboxPolicy) -> Iterator[tuple[str, str]]:
    """Landlock can only grant access, so grant a directory's entries, but not the exceptions."""
    if access == PathAccess.NONE:
        return
    weaker_levels = {PathAccess.NONE, PathAccess.READ} - {access}
    if not any(
        path in other.parents and level in weaker_levels for other, level in policy.rules.items()
    ):
        yield str(path), access
        return
    yield str(path), "list"
    with suppress(OSError):
        for child in path.iterdir():
            if child not in policy.rules and not child.is_symlink():
                yield from _split_rule(child, access, policy)
