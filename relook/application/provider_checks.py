"""Runs the preflight of every provider, as `relook doctor` does. No token is spent."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from relook.adapters.providers.api.endpoints import list_apis_with_keys
from relook.adapters.providers.api.names import find_api_settings
from relook.adapters.providers.base import Access, Installation, Preflight
from relook.adapters.providers.registry import (
    BUILT_IN_PROVIDERS,
    PROVIDER_GROUP,
    create_provider,
    list_provider_names,
)
from relook.application.settings import ROLE_NAMES, UserConfig, load_user_config
from relook.engine.errors import InvalidRequestError
from relook.workflows.core.roles import ConfiguredProviders


@dataclass(frozen=True)
class ProviderCheck:
    name: str
    is_configured: bool  # Whether the user's config has a table for it.
    installation: Installation
    errors: Sequence[str]  # Each prevents a run, and names its fix.
    notes: Sequence[str]

    @property
    def is_ready(self) -> bool:
        return not self.errors

    def to_dict(self) -> dict[str, object]:
        """Return the provider's object in the output of `relook doctor --json`."""
        return {
            "name": self.name,
            "ready": self.is_ready,
            **asdict(self.installation),
            "faults": self.errors,
            "notes": self.notes,
        }


def list_providers(config_path: Path | None) -> list[str]:
    """Return the names of the built-in providers and of those in the user's config."""
    return list(list_provider_names(load_user_config(config_path).providers))


def check_providers(config_path: Path | None) -> list[ProviderCheck]:
    """Check the built-in and configured providers, and each model API whose key is set."""
    user_config = load_user_config(config_path)
    configured = user_config.providers
    api_names = [*list_apis_with_keys(os.environ), *_list_selected_apis(user_config)]
    names = dict.fromkeys([*list_provider_names(configured), *api_names])
    with ThreadPoolExecutor() as pool:
        return list(pool.map(partial(_check_provider, configured), names))


def _list_selected_apis(user_config: UserConfig) -> list[str]:
    role_providers = (getattr(user_config, role_name) for role_name in ROLE_NAMES)
    names = [*filter(None, role_providers), *user_config.reviewers, *user_config.slots]
    return [name for name in names if find_api_settings(name, user_config.providers)]


def _check_provider(configured: ConfiguredProviders, name: str) -> ProviderCheck:
    try:
        provider = create_provider(name, None, configured, requires_model=False)
        plugin = None if name in BUILT_IN_PROVIDERS else PROVIDER_GROUP.find_plugin(name)
        with plugin.translate_errors() if plugin else nullcontext():
            preflight = provider.run_preflight(Access.EDIT, unconfined=False)
    except InvalidRequestError as error:
        preflight = Preflight([str(error)], installation=Installation(installed=False))
    return ProviderCheck(
        name, name in configured, preflight.installation, preflight.errors, preflight.notes
    )
