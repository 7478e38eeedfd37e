"""Describes a host's providers to drivers."""

import hashlib
import json
from collections.abc import Mapping

from relook.adapters.providers.base import Access
from relook.adapters.providers.definition import describe_provider
from relook.adapters.providers.registry import BUILT_IN_PROVIDERS, create_provider, find_settings
from relook.adapters.providers.remote import ProviderOffer
from relook.adapters.providers.settings import ProviderSettings
from relook.adapters.sandbox.settings import SandboxSettings
from relook.engine.errors import InvalidRequestError


def create_offer(
    name: str, configured: Mapping[str, ProviderSettings], sandbox: SandboxSettings
) -> ProviderOffer:
    """Raise `InvalidRequestError` if the provider `name` cannot run on this machine."""
    provider = create_provider(name, None, configured)
    if errors := provider.run_preflight(Access.EDIT, unconfined=False).errors:
        raise InvalidRequestError("; ".join(errors), code="provider-not-ready")
    settings = find_settings(name, configured) or ProviderSettings()
    built_in = settings.cli or name
    definition = json.dumps(describe_provider(provider), sort_keys=True)

    def isolates_network(run_sandbox: SandboxSettings | None) -> bool:
        declared = settings.isolates_network
        return provider.isolates_network(run_sandbox) if declared is None else declared

    return ProviderOffer(
        name=name,
        built_in=built_in if built_in in BUILT_IN_PROVIDERS and not settings.command else None,
        is_program=bool(settings.command),
        model=provider.model,
        family=provider.family,
        has_fixed_family=bool(settings.family),
        is_agent=provider.is_agent,
        confines_readers=provider.confines_readers,
        reports_cost=provider.reports_cost,
        shell_accesses=tuple(access for access in Access if provider.has_shell(access, False)),
        unconfined_shell_accesses=tuple(
            access for access in Access if provider.has_shell(access, True)
        ),
        isolates_network=isolates_network(sandbox),
        isolates_network_unconfined=isolates_network(None),
        definition_digest=hashlib.sha256(definition.encode()).hexdigest(),
    )
