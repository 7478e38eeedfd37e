"""Translates a worker's restrictions into overrides of Codex's config."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from relook.adapters.providers.base import Access, ProviderRequest
from relook.adapters.sandbox.policy import PathAccess

type TomlValue = str | bool | list[str] | Mapping[str, TomlValue]

_PROFILE_NAME = "relook"


def build_permission_overrides(
    request: ProviderRequest, program_paths: Iterable[Path], temporary_directory: Path
) -> dict[str, TomlValue]:
    """Return a permission profile in which only the tree and `temporary_directory` are writable.

    `program_paths` are Codex's own files, which it executes inside the sandbox.
    """
    filesystem = {":root": "read"}
    if policy := request.sandbox_policy:
        filesystem = {":minimal": "read"} | dict.fromkeys(map(str, program_paths), "read")
        for path, access in policy.list_effective_rules():
            filesystem[str(path)] = "deny" if access == PathAccess.NONE else "read"
    filesystem[str(request.cwd.resolve())] = "read" if request.access is Access.READ else "write"
    filesystem[str(temporary_directory.resolve())] = "write"
    return {
        "default_permissions": _PROFILE_NAME,
        f"permissions.{_PROFILE_NAME}": {"filesystem": filesystem},
    }


def format_override(key: str, value: TomlValue) -> str:
    """Return the argument of `codex -c` that sets `key` to `value`."""
    return f"{key}={_format_toml(value)}"


def _format_toml(value: TomlValue) -> str:
    if not isinstance(value, Mapping):
        return json.dumps(value, ensure_ascii=False)
    entries = (f"{_format_toml(key)}={_format_toml(item)}" for key, item in value.items())
    return f"{{{','.join(entries)}}}"
