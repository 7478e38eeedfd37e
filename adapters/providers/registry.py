"""Creates providers by name, from the `relook.providers` entry points and the user's config."""

import inspect
import shutil
from collections.abc import Callable, Mapping
from importlib.metadata import EntryPoint
from typing import cast

from pydantic import ValidationError

from relook.adapters.plugins.discovery import PluginGroup
from relook.adapters.providers.agent_cli import AgentCliProvider
from relook.adapters.providers.api.endpoints import APIS
from relook.adapters.providers.api.names import find_api_settings, get_named_model
from relook.adapters.providers.api.provider import ApiProvider
from relook.adapters.providers.base import Provider
from relook.adapters.providers.command import CommandProvider
from relook.adapters.providers.remote import OfferedProviders, RemoteProvider
from relook.adapters.providers.settings import API_SETTING_NAMES, ProviderSettings
from relook.engine.errors import InvalidRequestError

type ProviderFactory = Callable[[str, ProviderSettings], Provider]


def _import_plugin_provider(entry_point: EntryPoint) -> ProviderFactory:
    provider_type = entry_point.load()
    if not (isinstance(provider_type, type) and issubclass(provider_type, Provider)):
        raise TypeError(f"expected a subclass of Provider, not {provider_type!r}")
    if inspect.isabstract(provider_type):
        raise TypeError(f"it must implement {', '.join(sorted(provider_type.__abstractmethods__))}")
    return cast(ProviderFactory, provider_type)


PROVIDER_GROUP = PluginGroup("relook.providers", _import_plugin_provider, reserved_names=APIS)
BUILT_IN_PROVIDERS: Mapping[str, ProviderFactory] = frozendict(
    {name: PROVIDER_GROUP.load_built_in(name) for name in PROVIDER_GROUP.list_built_in_names()}
)
# In order of preference: the CLIs with a sandbox and a schema option come first.
AGENT_PROVIDERS: Mapping[str, type[AgentCliProvider]] = frozendict(
    {
        name: cast(type[AgentCliProvider], BUILT_IN_PROVIDERS[name])
        for name in ("claude", "codex", "copilot", "gemini", "opencode")
    }
)


def list_provider_names(configured: Mapping[str, ProviderSettings]) -> list[str]:
    """Return the names of the built-in providers, the plug-ins and the `configured` ones."""
    return list(
        dict.fromkeys([*BUILT_IN_PROVIDERS, *PROVIDER_GROUP.list_enabled_names(), *configured])
    )


def find_settings(name: str, configured: Mapping[str, ProviderSettings]) -> ProviderSettings | None:
    """Return the settings of the provider `name`, or None if there is no such provider."""
    if settings := find_api_settings(name, configured) or configured.get(name):
        return settings
    is_registered = name in BUILT_IN_PROVIDERS or PROVIDER_GROUP.find_plugin(name)
    return ProviderSettings() if is_registered else None


def create_provider(
    name: str,
    model: str | None,
    configured: Mapping[str, ProviderSettings],
    *,
    requires_model: bool = True,
) -> Provider:
    """Create the provider `name`. A `model` overrides the one in its `configured` settings.

    Raises `InvalidRequestError` if `name`, `model` or the provider's settings are invalid. An API
    provider can lack a model only without `requires_model`, and then can only run its"""
    if isinstance(configured, OfferedProviders):
        return _create_remote_provider(name, model, configured)
    if (settings := find_settings(name, configured)) is None:
        known_names = list_provider_names(configured)
        raise InvalidRequestError(
            f"there is no provider named {name!r}; choose one of {', '.join(known_names)},"
            f" name a model as API:MODEL with one of {', '.join(APIS)},"
            " or define it in your config",
            code="unknown-provider",
        )
    settings = _override_model(settings, _select_api_model(name, model) if settings.api else model)
    fallback = settings.fallback
    if fallback and (fallback == name or not find_settings(fallback, configured)):
        other_names = ", ".join(known for known in list_provider_names(configured) if known != name)
        raise InvalidRequestError(
            f"`fallback` under [providers.{name}] is {settings.fallback!r}; choose one of"
            f" {other_names}",
            code="invalid-provider-settings",
        )
    if settings.api:
        if requires_model and not settings.model:
            raise InvalidRequestError(
                f"{name} has no default model; name one, as in {name.rstrip(':')}:MODEL",
                code="invalid-model-name",
            )
        return ApiProvider(name, settings)
    if api_names := API_SETTING_NAMES & settings.model_dump(exclude_defaults=True).keys():
        raise InvalidRequestError(
            f'`{min(api_names)}` under [providers.{name}] needs `api`, such as `api = "openai"`',
            code="invalid-provider-settings",
        )
    factory = CommandProvider if settings.command else _load_factory(settings.cli or name)
    if factory is None:
        raise InvalidRequestError(
            f"[providers.{name}] needs `command = [...]`, or `api`,"
            f" or `cli` set to one of {', '.join(BUILT_IN_PROVIDERS)}",
            code="invalid-provider-settings",
        )
    provider = factory(name, settings)
    if settings.effort and not provider.has_effort_option:
        raise InvalidRequestError(
            f"{name} has no option for the reasoning effort; remove `effort` from"
            f" [providers.{name}]",
            code="invalid-provider-settings",
        )
    return provider


def list_installed_agents(configured: Mapping[str, ProviderSettings]) -> list[str]:
    """Return the built-in agent CLIs that are on PATH or on a host, in order of preference."""
    if isinstance(configured, OfferedProviders):
        return [name for name in AGENT_PROVIDERS if name in configured]
    return [
        name
        for name in AGENT_PROVIDERS
        if shutil.which(name, path=configured.get(name, ProviderSettings()).env.get("PATH"))
    ]


def _load_factory(name: str) -> ProviderFactory | None:
    """Raises `InvalidRequestError` if `name` is a plug-in that is disabled."""
    if name in BUILT_IN_PROVIDERS:
        return BUILT_IN_PROVIDERS[name]
    if not (plugin := PROVIDER_GROUP.find_plugin(name)):
        return None
    factory = PROVIDER_GROUP.load_plugin(plugin)

    def create_plugin_provider(provider_name: str, settings: ProviderSettings) -> Provider:
        with plugin.translate_errors():
            return factory(provider_name, settings)

    return create_plugin_provider


def _create_remote_provider(name: str, model: str | None, offered: OfferedProviders) -> Provider:
    offers = offered.list_offers(name)
    built_in = create_provider(offers[0].built_in, None, {}) if offers[0].built_in else None
    return RemoteProvider(offers, _override_model(ProviderSettings(), model).model, built_in)


def _select_api_model(name: str, model: str | None) -> str | None:
    named_model = get_named_model(name)
    if named_model and model not in (None, named_model):
        raise InvalidRequestError(
            f"{name} names its model, so it cannot also have the model {model!r}",
            code="invalid-model-name",
        )
    return named_model or model


def _override_model(settings: ProviderSettings, model: str | None) -> ProviderSettings:
    if model is None:
        return settings
    try:
        return ProviderSettings.model_validate({**dict(settings), "model": model})
    except ValidationError:
        raise InvalidRequestError(
            f"{model!r} is not a valid model name: it is empty or contains a control character",
            code="invalid-model-name",
        ) from None
