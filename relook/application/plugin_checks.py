"""Loads every plug-in, as `relook doctor` does."""

from dataclasses import dataclass
from typing import Any

from relook.adapters.plugins.discovery import Plugin, PluginGroup
from relook.adapters.providers.registry import PROVIDER_GROUP
from relook.application.mode_registry import get_mode_group
from relook.engine.errors import InvalidRequestError


@dataclass(frozen=True)
class PluginCheck:
    name: str
    group: str  # "relook.modes" or "relook.providers".
    distribution: str
    version: str
    error: str | None = None  # Why it is disabled.
    error_code: str | None = None


def check_plugins() -> list[PluginCheck]:
    groups: list[PluginGroup[Any]] = [get_mode_group(), PROVIDER_GROUP]
    return [_check_plugin(group, plugin) for group in groups for plugin in group.list_plugins()]


def _check_plugin(group: PluginGroup[Any], plugin: Plugin) -> PluginCheck:
    identity = plugin.name, group.name, plugin.distribution, plugin.version
    try:
        group.load_plugin(plugin)
    except InvalidRequestError as error:
        return PluginCheck(*identity, str(error), error.code)
    return PluginCheck(*identity)
