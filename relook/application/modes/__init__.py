"""The options and the start-up logic of each mode.

The module of a built-in mode defines `REQUEST_TYPE`, and `plugin` serves every plug-in mode.
"""

from importlib import import_module
from typing import Any, cast

from relook.application.mode_registry import list_built_in_modes, load_mode
lazy from relook.application.modes.plugin import create_request_type
lazy from relook.workflows.plugins.mode import PluginMode


def load_request_type(mode_name: str) -> Any:
    """Return the subclass of `RunRequest` for the mode `mode_name`."""
    if mode_name in list_built_in_modes():
        return import_module(f"{__name__}.{mode_name}").REQUEST_TYPE
    return create_request_type(cast(PluginMode[Any], load_mode(mode_name)))
