"""Derives the options of a plug-in mode from its roles and its config."""

from functools import cache
from typing import Any

from pydantic import StrictBool, create_model

from relook.application.options import CacheOptions
from relook.workflows.plugins.mode import PluginMode

# The parameters of `Client.start_run` and the flags of a mode's command that are not options.
RESERVED_OPTION_NAMES = frozenset(
    "mode foreground budget detach dry_run json as_json help should_apply comment_on".split()
)


class PluginOptions(CacheOptions):
    """The options that every plug-in mode has."""

    ref: str | None = None
    base: str | None = None
    dirty: StrictBool = False


@cache
def create_options_type(mode: PluginMode[Any]) -> type[PluginOptions]:
    """Return the options of `mode`. Raises `TypeError` if two of them would have one name."""
    config_fields = mode.config_type.model_fields
    fields: list[tuple[str, Any]] = [
        (name, (config_fields[name].annotation, config_fields[name]))
        for name in mode.identity_fields
    ]
    for role_name in mode.roles:
        if not role_name.isidentifier():
            raise TypeError(f"the role name {role_name!r} is not an identifier")
        fields += [(name, (str | None, None)) for name in (role_name, f"{role_name}_model")]
    used_names = {*RESERVED_OPTION_NAMES, *PluginOptions.model_fields}
    for name, _ in fields:
        if name in used_names:
            raise TypeError(f"the option name {name!r} is already in use")
        used_names.add(name)
    return create_model("Options", __base__=PluginOptions, **dict(fields))
