"""Assigns a provider to each role, once for each run, and tests that it can work."""

from collections.abc import Mapping
from dataclasses import dataclass

from relook.adapters.providers.base import Access, Preflight
from relook.adapters.providers.registry import create_provider, list_installed_agents
from relook.adapters.providers.settings import ProviderSettings
from relook.engine.errors import InvalidRequestError
from relook.workflows.core.context import AnyContext
from relook.workflows.core.run_config import RoleAssignment

ConfiguredProviders = Mapping[str, ProviderSettings]


@dataclass(frozen=True)
class Role:
    access: Access  # The most that any of its jobs is given.
    default: str | None = None  # The procedure's preferred provider, if that is installed.


@dataclass(frozen=True)
class ProviderSelection:
    """The provider and model that flags and configuration name for a role, if any."""

    provider: str | None = None
    model: str | None = None


def assign_role(
    role_name: str,
    role: Role,
    selection: ProviderSelection,
    configured: ConfiguredProviders,
    unconfined: bool,
) -> RoleAssignment:
    """Assign the provider that `selection` names, or else an installed agent."""
    provider_name = selection.provider or _select_installed_agent(role_name, role, configured)
    provider = create_provider(provider_name, selection.model, configured)
    return RoleAssignment(
        provider=provider_name,
        model=provider.model,
        family=provider.family,
        is_agent=provider.is_agent,
        has_shell=provider.has_shell(role.access, unconfined),
        was_named=selection.provider is not None,
    )


def _select_installed_agent(role_name: str, role: Role, configured: ConfiguredProviders) -> str:
    if not (installed := list_installed_agents(configured)):
        raise InvalidRequestError(
            f"no agent CLI is installed to be the {role_name}; install one (see `relook doctor`),"
            f" or name a provider with --{role_name} (`openai:MODEL` and the like need only an API"
            " key; `ruff` needs no account, and reads only Python)",
            code="no-agent-installed",
        )
    return role.default if role.default in installed else installed[0]


def validate_role_assignments(
    assignments: Mapping[str, RoleAssignment], selections: Mapping[str, ProviderSelection]
) -> None:
    """Raise `InvalidRequestError` if `selections` name other providers or models than a run has."""
    for role_name, assignment in assignments.items():
        selection = selections.get(role_name, ProviderSelection())
        is_same_provider = selection.provider in (None, assignment.provider)
        if not is_same_provider or selection.model not in (None, assignment.model):
            provider = selection.provider or assignment.provider
            requested = RoleAssignment(provider=provider, model=selection.model)
            raise InvalidRequestError(
                f"this run's {role_name} is {assignment}, not {requested}; name the same one to"
                " resume it, or add --new to start another run",
                code="provider-changed",
            )


def run_role_preflights(context: AnyContext, roles: Mapping[str, Role]) -> Preflight:
    """Return the combined preflight of the providers of `roles`, without duplicate messages."""
    preflights = [
        context.providers[name].run_preflight(role.access, context.config.unconfined)
        for name, role in roles.items()
        if name in context.providers
    ]
    errors = (error for preflight in preflights for error in preflight.errors)
    notes = (note for preflight in preflights for note in preflight.notes)
    return Preflight(errors=list(dict.fromkeys(errors)), notes=list(dict.fromkeys(notes)))
