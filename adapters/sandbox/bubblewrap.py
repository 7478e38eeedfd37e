"""The bubblewrap backend: new mount, process and network namespaces on Linux."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import override

from relook.adapters.sandbox.policy import PathAccess, SandboxBackend, SandboxPolicy

_PRIVATE_MOUNTS = ("--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--tmpfs", "/var/tmp")


class Bubblewrap(SandboxBackend):
    name = "bubblewrap"
    fix = "install bubblewrap, and allow it to create user namespaces"

    @override
    def wrap_argv(self, argv: Sequence[str], policy: SandboxPolicy) -> list[str]:
        options: list[str | Path] = ["--unshare-all", "--cap-drop", "ALL", *_PRIVATE_MOUNTS]
        if policy.allows_network:
            options.append("--share-net")
        options += _iter_mount_options(policy)
        options += ["--remount-ro", "/", "--setenv", "TMPDIR", "/tmp", "--chdir", policy.tree]
        return [shutil.which("bwrap") or "bwrap", *map(str, options), "--", *argv]


def _iter_mount_options(policy: SandboxPolicy) -> Iterator[str | Path]:
    masked_directories = []
    for path, access in policy.list_rules():
        if access != PathAccess.NONE:
            yield from ("--bind" if access == PathAccess.WRITE else "--ro-bind", path, path)
        elif path == policy.source_root:
            # Whatever still names the user's checkout finds the code under review.
            yield from ("--ro-bind", policy.tree, path)
        elif policy.get_access(path.parent) == PathAccess.NONE:
            continue
        elif path.is_dir():
            yield from ("--tmpfs", path)
            masked_directories.append(path)
        else:
            yield from ("--ro-bind", "/dev/null", path)
    for link, target in policy.symlinks.items():
        if policy.get_access(link.parent) == PathAccess.NONE:
            yield from ("--symlink", target, link)
    for path in masked_directories:
        yield from ("--remount-ro", path)
