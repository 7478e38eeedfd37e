"""Builds the command of a plug-in mode from the mode's roles and config."""

import inspect
from typing import Any, get_origin

import click
from pydantic.fields import FieldInfo

from relook.application.mode_registry import load_mode
from relook.cli.options import Decorator, combine_decorators
from relook.cli.run_commands import run_mode
from relook.cli.run_options import add_role_options, mode_options, no_cache_option


def create_plugin_command(mode_name: str) -> click.Command:
    """Return the command of the mode. Raises `InvalidRequestError` if the plug-in is disabled."""
    mode = load_mode(mode_name)

    def run_command(**options: Any) -> None:
        omitted_names = {name for name in mode.identity_fields if options[name] in (None, ())}
        run_mode(mode_name, **{name: options[name] for name in options.keys() - omitted_names})

    fields = mode.config_type.model_fields
    add_parameters = combine_decorators(
        click.argument("ref", required=False),
        click.argument("base", required=False),
        click.option("--dirty", is_flag=True, help="Include staged, unstaged and untracked work."),
        *(_create_option(name, fields[name]) for name in mode.identity_fields),
        *(add_role_options(name, f"The {name}'s provider.") for name in mode.roles),
        no_cache_option,
        mode_options,
    )
    help_text = inspect.cleandoc(type(mode).__doc__ or "")
    return click.command(mode_name, help=help_text)(add_parameters(run_command))


def _create_option(name: str, field: FieldInfo) -> Decorator:
    """Return the option for a config field. The client converts its text to the field's type."""
    flag = name.replace("_", "-")
    has_default_text = not (field.is_required() or field.default_factory) and field.default
    default_text = f"[{field.default}]" if has_default_text else ""
    help_text = f"{field.description or ''} {default_text}".strip()
    if field.annotation is bool:
        return click.option(f"--{flag}/--no-{flag}", name, default=None, help=help_text)
    is_repeatable = get_origin(field.annotation) in (list, tuple)
    return click.option(
        f"--{flag}", name, multiple=is_repeatable, required=field.is_required(), help=help_text
    )
