"""Looks up a mode in the entry-point group `relook.modes`. It is imported only when it is used."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any
lazy from importlib.metadata import EntryPoint

from relook.engine.errors import InvalidRequestError
lazy from relook.adapters.plugins.discovery import Plugin, PluginGroup
lazy from relook.application.plugin_options import create_options_type
lazy from relook.workflows.core.mode import Mode
lazy from relook.workflows.plugins.mode import PluginMode
lazy from relook.workflows.reporting.model import Report

CUSTOM_GRAPH_MODE = "own"  # The mode that `run_graph` stores.
# A mode's name is also its command's, so no plug-in can have the name of another command.
COMMAND_NAMES = frozenset(
    """
    amend answer apply approve cache cancel cluster comment completion demo diff dismiss dismissals
    doctor drain gc graph hook init list logs mcp reject report resolve-attempt resolve-unit
    resume skills stats status unpark watch worker
    """.split()
)


def get_mode_group() -> PluginGroup[Mode[Any, Report]]:
    return PluginGroup("relook.modes", _import_plugin_mode, {*COMMAND_NAMES, CUSTOM_GRAPH_MODE})


def list_built_in_modes() -> list[str]:
    return get_mode_group().list_built_in_names()


def list_mode_names() -> list[str]:
    """Return the built-in modes and then the plug-ins, without importing any of them."""
    return [*list_built_in_modes(), *get_mode_group().list_enabled_names()]


def validate_mode_name(name: str) -> None:
    """Raise `InvalidRequestError` unless an entry point has `name`."""
    _find_plugin(name)


def load_mode(name: str) -> Mode[Any, Report]:
    """Return the mode `name`. Raises `InvalidRequestError` if it is unknown or disabled."""
    plugin, group = _find_plugin(name), get_mode_group()
    return group.load_plugin(plugin) if plugin else group.load_built_in(name)


def iterate_modes() -> Iterator[Mode[Any, Report]]:
    """Yield each mode that can be loaded."""
    for name in list_mode_names():
        with suppress(InvalidRequestError):
            yield load_mode(name)


def _find_plugin(name: str) -> Plugin | None:
    """Return None for a built-in mode, and raise `InvalidRequestError` for an unknown one."""
    if name == CUSTOM_GRAPH_MODE:
        raise InvalidRequestError(
            "this run has a custom graph, which only the program that started it can load;"
            " run that program again",
            code="custom-graph-run",
        )
    group = get_mode_group()
    if group.is_built_in(name):
        return None
    if plugin := group.find_plugin(name):
        return plugin
    raise InvalidRequestError(
        f"there is no mode {name!r}; this relook has {', '.join(list_mode_names())}",
        code="unknown-mode",
    )


def _import_plugin_mode(entry_point: EntryPoint) -> Mode[Any, Report]:
    # Job names are global. The built-in modes take theirs first, so a clash disables the plug-in.
    for name in list_built_in_modes():
        load_mode(name)
    mode = entry_point.load()
    if not isinstance(mode, PluginMode):
        raise TypeError(f"expected an instance of PluginMode, not {mode!r}")
    if mode.name != entry_point.name:
        raise ValueError(f"the mode's name is {mode.name!r}, which is not its entry point's")
    create_options_type(mode)
    return mode
