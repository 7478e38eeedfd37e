"""Selects the provider that takes a role's calls during a long rate limit.

Fallbacks come only from the user's config. Each driver reads them again, so that the user can add
one to a run that is already waiting.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from relook.adapters.providers.base import Access, Provider
from relook.adapters.providers.families import are_different_families
from relook.adapters.providers.registry import create_provider, find_settings
from relook.workflows.core.context import AnyContext, FallbackProvider
from relook.workflows.core.mode import Mode
from relook.workflows.core.roles import ConfiguredProviders


@dataclass
class FallbackSelection:
    fallbacks: dict[str, FallbackProvider] = field(default_factory=dict)  # By role name.
    notes: list[str] = field(default_factory=list)  # One for each role with a configured fallback.


def select_fallbacks(
    mode: Mode[Any, Any], context: AnyContext, configured: ConfiguredProviders, *, needs_cost: bool
) -> FallbackSelection:
    """Return each configured fallback that can do its role's work in place of the role's provider.

    `needs_cost` is whether the run has a usd budget.
    """
    selection = FallbackSelection()
    for role_name, primary in context.providers.items():
        settings = find_settings(primary.name, configured)
        if not (settings and settings.fallback):
            continue
        candidate = create_provider(settings.fallback, None, configured)
        access = mode.roles[role_name].access if role_name in mode.roles else Access.READ
        error = mode.find_fallback_error(context.config, role_name)
        if not error and mode.has_independent_roles:
            error = _find_dependence(role_name, candidate, context, selection.fallbacks, configured)
        if not error and needs_cost and not candidate.reports_cost:
            error = "it reports no cost, so the usd budget could not be enforced"
        if error := error or _find_missing_capability(primary, candidate, access, context):
            selection.notes.append(f"{candidate.name} is not the {role_name}'s fallback: {error}")
            continue
        selection.fallbacks[role_name] = FallbackProvider(candidate, settings.fallback_after)
        selection.notes.append(
            f"{candidate.name} takes the {role_name}'s calls while {primary.name} has a limit of"
            f" {settings.fallback_after:g} s or more"
        )
    return selection


def _find_dependence(
    role_name: str,
    candidate: Provider,
    context: AnyContext,
    fallbacks: Mapping[str, FallbackProvider],
    configured: ConfiguredProviders,
) -> str | None:
    """Return an error if `candidate` is closer to another role than the role's own provider is."""
    primary = context.providers[role_name]
    for other_name, other in context.providers.items():
        if other_name == role_name:
            continue
        required = _list_differences(primary, other, configured)
        other_fallback = [fallbacks[other_name].provider] if other_name in fallbacks else []
        for provider in (other, *other_fallback):
            if not required <= _list_differences(candidate, provider, configured):
                return f"it would not be independent of the {other_name}, {provider.name}"
    return None


def _list_differences(
    first: Provider, second: Provider, configured: ConfiguredProviders
) -> set[str]:
    """Return the respects in which two providers are independent."""
    first_program, second_program = (
        configured[name].cli or name if name in configured else name
        for name in (first.name, second.name)
    )
    has_different_family = are_different_families(first.family, second.family)
    has_different_model = (first.name, first.model) != (second.name, second.model)
    has_unknown_family = not (first.family and second.family)
    differences = {
        "provider": first.name != second.name,
        "program": first_program != second_program,
        "model": has_different_model,
        "family": has_different_family,
        "possibly family": has_different_family or (has_different_model and has_unknown_family),
    }
    return {name for name, is_different in differences.items() if is_different}


def _find_missing_capability(
    primary: Provider, candidate: Provider, access: Access, context: AnyContext
) -> str | None:
    unconfined = context.config.unconfined
    if not candidate.is_agent:
        return "it is static analysis, not a model"
    if errors := candidate.run_preflight(access, unconfined).errors:
        return "; ".join(errors)
    needs_shell = access is not Access.READ and primary.has_shell(access, unconfined)
    if needs_shell and not candidate.has_shell(access, unconfined):
        return f"unlike {primary.name}, it cannot run commands"
    for path in _list_target_paths(context):
        if (reason := candidate.get_skip_reason(path)) and not primary.get_skip_reason(path):
            return f"it cannot review {path} ({reason})"
    return None


def _list_target_paths(context: AnyContext) -> list[str]:
    target, workspace = context.config.target, context.workspace
    if target.kind == "tree":
        return [entry.path for entry in workspace.list_files(target.head)]
    return [change.path for change in workspace.list_changes(target.base, target.head)]
