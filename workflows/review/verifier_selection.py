"""Selects each reviewer's verifier, of another model family if one is available."""

from collections.abc import Iterator, Sequence

from relook.adapters.providers.base import Access
from relook.adapters.providers.registry import (
    AGENT_PROVIDERS,
    create_provider,
    list_installed_agents,
)
from relook.engine.values import replace_fields
from relook.workflows.core.roles import ConfiguredProviders, ProviderSelection, Role, assign_role
from relook.workflows.core.run_config import RoleAssignment
from relook.workflows.review.reviewer_config import VERIFIER

READER_ROLE = Role(Access.READ)


def select_verifier(
    reviewer: RoleAssignment,
    reviewers: Sequence[RoleAssignment],
    configured: ConfiguredProviders,
    unconfined: bool,
) -> RoleAssignment:
    """Return a provider of another family than `reviewer`, or else `reviewer` itself.

    The run's other `reviewers` come first. Static analysis always verifies its own findings.
    """
    if not reviewer.is_agent:
        return reviewer
    for candidate in reviewers:
        if is_other_family(reviewer, candidate):
            return candidate
    for name in _list_peer_providers(reviewer.provider, configured):
        candidate = assign_role(
            VERIFIER, READER_ROLE, ProviderSelection(name), configured, unconfined
        )
        if is_other_family(reviewer, candidate) and _is_ready(name, configured, unconfined):
            return replace_fields(candidate, was_named=False)
    return reviewer


def is_other_family(reviewer: RoleAssignment, verifier: RoleAssignment) -> bool:
    """Return whether both are models whose families are known and differ."""
    families = {reviewer.family, verifier.family}
    return reviewer.is_agent and verifier.is_agent and None not in families and len(families) > 1


def _list_peer_providers(provider_name: str, configured: ConfiguredProviders) -> Iterator[str]:
    """Yield the providers of the same kind: the user's programs, or the built-in agent CLIs.

    A user who reviews with a private model has not agreed to send the code to a vendor.
    """
    program_names = [name for name, settings in configured.items() if settings.command]
    if provider_name in program_names:
        yield from program_names
    elif provider_name in AGENT_PROVIDERS:
        yield from list_installed_agents(configured)


def _is_ready(name: str, configured: ConfiguredProviders, unconfined: bool) -> bool:
    provider = create_provider(name, None, configured)
    return not provider.run_preflight(READER_ROLE.access, unconfined).errors
