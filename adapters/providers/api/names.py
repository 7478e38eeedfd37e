"""Resolves provider names of the form `API:MODEL`, such as `openai:gpt-5.5`."""

from collections.abc import Mapping

from relook.adapters.providers.api.endpoints import APIS
from relook.adapters.providers.settings import ProviderSettings
from relook.engine.errors import InvalidRequestError
from relook.engine.values import replace_fields


def find_api_settings(
    name: str, configured: Mapping[str, ProviderSettings]
) -> ProviderSettings | None:
    """Return the settings of `name`, with their `api`, or None if it is not an API provider.

    `PREFIX:MODEL` has the settings of its own table, or else those of `PREFIX`, which is an API
    or a table that has one. The caller applies `get_named_model`.
    """
    prefix = name.partition(":")[0]
    settings = configured.get(name)
    if settings is None:
        inherited = find_api_settings(prefix, configured) if prefix != name else None
        return inherited or _apply_api(ProviderSettings(), prefix)
    if settings.api:
        return settings
    return None if settings.command or settings.cli else _apply_api(settings, prefix)


def get_named_model(name: str) -> str | None:
    """Return the model in an API provider's `name`. It may have colons, as Ollama's tags do."""
    return name.partition(":")[2] or None


def _apply_api(settings: ProviderSettings, api_name: str) -> ProviderSettings | None:
    if api_name not in APIS:
        return None
    if settings.args:
        raise InvalidRequestError(
            f"{api_name} is a model API and takes no `args`; remove them",
            code="invalid-provider-settings",
        )
    return replace_fields(settings, api=api_name)
