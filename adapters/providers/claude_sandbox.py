"""Translates a worker's restrictions into Claude Code's sandbox settings and permission rules."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from relook.adapters.providers.base import ProviderRequest
from relook.adapters.providers.untrusted_json import UntrustedJson
from relook.adapters.sandbox.policy import PathAccess, SandboxPolicy

_BASE_SETTINGS = frozendict(enabled=True, failIfUnavailable=True, allowUnsandboxedCommands=False)
_READ_RULE_PREFIXES = ("Read", "Grep", "Glob", "*")
_PRIVATE_MOUNTS = (Path("/dev"), Path("/proc"))  # The sandbox mounts its own.


def build_settings(
    request: ProviderRequest,
    withheld_names: Iterable[str],
    user_permissions: Sequence[UntrustedJson],
    *,
    is_sandboxed: bool,
) -> dict[str, Any]:
    """Return the settings for `request`. Commands do not get the variables `withheld_names`.

    `user_permissions` are the `permissions` objects of the user's settings files.
    """
    unwritable_paths = [
        str(path)
        for root in request.protected_paths
        for path in _list_unwritable_paths(root, request.cwd)
    ]
    rules = [f"Edit(/{path}{suffix})" for path in unwritable_paths for suffix in ("", "/**")]
    permissions: dict[str, Any] = {"deny": rules}
    filesystem = {"denyWrite": unwritable_paths}
    if policy := request.sandbox_policy:
        filesystem |= _build_read_rules(policy)
        # The file tools run outside the sandbox, and an allow rule would widen them. This setting
        # prevents that, but also rejects harmless commands, such as those with a substitution.
        if not is_sandboxed or _has_read_rule(user_permissions):
            permissions["blockReadsOutsideWorkingDirectories"] = True
        rules += [
            f"Read(/{path}{suffix})"
            for directory in _list_additional_directories(user_permissions)
            for path in _iter_unreadable_paths(directory.resolve(), policy)
            for suffix in ("", "/**")
        ]
    variables = [{"name": name, "mode": "deny"} for name in sorted(withheld_names)]
    sandbox = {**_BASE_SETTINGS, "filesystem": filesystem, "credentials": {"envVars": variables}}
    return {"permissions": permissions, "sandbox": sandbox if is_sandboxed else {"enabled": False}}


def _has_read_rule(user_permissions: Iterable[UntrustedJson]) -> bool:
    rules = (rule.text for entry in user_permissions for rule in entry["allow"].children)
    return any(rule.startswith(_READ_RULE_PREFIXES) for rule in rules)


def _list_additional_directories(user_permissions: Iterable[UntrustedJson]) -> list[Path]:
    """Return the absolute directories that the user's settings add to every session."""
    paths = (
        Path(os.path.expanduser(directory.text))
        for entry in user_permissions
        for directory in entry["additionalDirectories"].children
    )
    return [path for path in paths if path.is_absolute()]


def _build_read_rules(policy: SandboxPolicy) -> dict[str, list[str]]:
    """Deny each top-level directory that `policy` does not grant, then allow the exceptions.

    Everything is readable by default. These rules do not name the checkout to a blind worker.
    """
    top_level_paths = [
        path
        for path in sorted(Path("/").iterdir())
        if not path.is_symlink()
        and path not in _PRIVATE_MOUNTS
        and policy.get_access(path) == PathAccess.NONE
    ]
    denied_paths, allowed_paths = [*top_level_paths], []
    for path, access in policy.list_effective_rules():
        if access == PathAccess.NONE:
            denied_paths.append(path)
        elif any(map(path.is_relative_to, denied_paths)):
            allowed_paths.append(path)
    return {"denyRead": list(map(str, denied_paths)), "allowRead": list(map(str, allowed_paths))}


def _iter_unreadable_paths(path: Path, policy: SandboxPolicy) -> Iterator[Path]:
    """Yield the outermost paths in `path` that contain nothing that `policy` grants."""
    if path.is_symlink() or policy.get_access(path) != PathAccess.NONE:
        return
    granted_paths = (other for other, access in policy.rules.items() if access != PathAccess.NONE)
    if not any(other.is_relative_to(path) for other in granted_paths):
        yield path
        return
    for child in sorted(path.glob("*")):
        yield from _iter_unreadable_paths(child, policy)


def _list_unwritable_paths(root: Path, working_tree: Path) -> list[Path]:
    """Return paths that cover `root`, except for the child that contains `working_tree`.

    A deny rule for an ancestor would override the permission to write in `working_tree`.
    """
    root, working_tree = root.resolve(), working_tree.resolve()
    if not working_tree.is_relative_to(root):
        return [root]
    return [child for child in root.iterdir() if not working_tree.is_relative_to(child.resolve())]
