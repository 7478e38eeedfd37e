"""Turns paths as they are named into the real paths and links of a `SandboxPolicy`."""

import os
from collections.abc import Iterable
from pathlib import Path

from relook.adapters.sandbox.policy import PathAccess, SandboxPolicy


class PolicyBuilder:
    def __init__(self) -> None:
        self._rules: dict[Path, PathAccess] = {}
        self._symlinks: dict[Path, Path] = {}
        self._visited_paths: set[Path] = set()  # Most paths share their ancestors.

    def add_rules(self, paths: Iterable[Path], access: PathAccess) -> None:
        """Set the access to each of `paths` that exists, replacing any earlier rule for it."""
        for path in filter(os.path.exists, paths):
            self._rules[path.resolve()] = access
            if access != PathAccess.NONE:
                self._record_symlinks(path)

    def build_policy(self, tree: Path, source_root: Path, *, allows_network: bool) -> SandboxPolicy:
        """Return the policy, without the grants that an enclosing rule already makes."""
        rules: dict[Path, PathAccess] = {}
        policy = SandboxPolicy(rules, self._symlinks, tree, source_root, allows_network)
        for path in sorted(self._rules, key=lambda path: path.parts):
            access = self._rules[path]
            if access == PathAccess.NONE or access != policy.get_access(path):
                rules[path] = access
        return policy

    def _record_symlinks(self, path: Path) -> None:
        """Record each link that is followed to resolve `path`, by its own real location."""
        for part in (path, *path.parents):
            if part in self._visited_paths:
                continue
            self._visited_paths.add(part)
            if os.path.islink(part):
                link = part.parent.resolve() / part.name
                self._symlinks[link] = link.readlink()
                self._record_symlinks(link.parent / link.readlink())
