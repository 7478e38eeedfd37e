"""Starts a run of a plug-in mode."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, override

from pydantic import ValidationError

from relook.adapters.git.target import pin_change
from relook.adapters.providers.base import Access
from relook.application.client_context import ClientContext
from relook.application.options import describe_invalid_fields
from relook.application.plugin_options import PluginOptions, create_options_type
from relook.application.run_request import RunRequest
from relook.application.settings import ROLE_NAMES
from relook.engine.errors import InvalidRequestError
from relook.workflows.core.roles import ProviderSelection
from relook.workflows.core.run_config import RunConfig
from relook.workflows.plugins.mode import PluginMode


class PluginRequest(RunRequest[RunConfig, PluginOptions]):
    repeats_after_dismissal = True

    def __init__(self, context: ClientContext, options: PluginOptions, staging_path: Path) -> None:
        directory = context.working_directory
        target = pin_change(staging_path, directory, options.ref, options.base, options.dirty)
        super().__init__(context, options, staging_path, target)
        values: dict[str, Any] = dict(options)
        for name in self.mode.roles.keys() - ROLE_NAMES:  # No config file has a key for these.
            self.selections[name] = ProviderSelection(values[name], values[f"{name}_model"])
        runs_commands = any(role.access != Access.READ for role in self.mode.roles.values())
        try:
            self.config = self.build_config(
                checks=(),
                setup=self.settings.setup if runs_commands else None,
                **{name: values[name] for name in self.mode.identity_fields},
            )
        except ValidationError as error:  # From a validator of the config class.
            raise InvalidRequestError(
                f"invalid option {describe_invalid_fields(error)}", code="invalid-option"
            ) from None

    @override
    def get_overrides(self) -> Mapping[str, object]:
        """Omit the mode's own options, which have another meaning than a setting of their name."""
        overrides = super().get_overrides().items()
        return {name: value for name, value in overrides if name not in self.mode.identity_fields}


@cache
def create_request_type(plugin_mode: PluginMode[Any]) -> type[PluginRequest]:
    class Request(PluginRequest):
        mode = plugin_mode
        options_type = create_options_type(plugin_mode)

    return Request
