"""Assigns a provider to each slot, from an adapter.json or from the configured providers."""

from collections.abc import Mapping
from pathlib import Path

from relook.adapters.providers.base import Access
from relook.adapters.providers.registry import create_provider, list_installed_agents
from relook.adapters.providers.settings import ProviderSettings
from relook.adapters.providers.slot import SlotProvider
from relook.adapters.providers.slot_file import AdapterFile
from relook.engine.errors import InvalidRequestError
from relook.engine.values import dump_fields, replace_fields
from relook.workflows.core.input_files import parse_json, read_text
from relook.workflows.core.roles import ConfiguredProviders, ProviderSelection, Role, assign_role
from relook.workflows.core.run_config import RoleAssignment
from relook.workflows.modes.panel.config import SLOT_A, SLOT_B, SLOTS, PanelConfig, SlotDescription

ROLES = frozendict.fromkeys(SLOTS, Role(Access.RUN))
PINNED_SLOT_FIELDS = ("runtime", "model", "account", "adapter")  # A resume cannot change them.
DEFAULT_LANE_CAPACITY = 2  # For an adapter.json that has `lanes` in place of `slots`.


def load_adapter(path: str) -> tuple[dict[str, SlotProvider], dict[str, SlotDescription]]:
    """Return each slot's provider and description, from the adapter.json at `path`."""
    adapter_file = parse_json(AdapterFile, read_text(Path(path)), path)
    providers = dict(zip(SLOTS, map(SlotProvider, adapter_file.slot_settings), strict=True))
    default_capacity = DEFAULT_LANE_CAPACITY if adapter_file.lanes else None
    descriptions = {
        slot: SlotDescription(
            **dump_fields(provider.settings, "runtime", "model", "adapter"),
            account=provider.name,
            read_only=provider.settings.read_only.permission,
            write_capable=provider.settings.write_capable.permission,
            capacity=provider.settings.slots or default_capacity,
            isolates_network=provider.isolates_network(None),
        )
        for slot, provider in providers.items()
    }
    return providers, descriptions


def assign_slots(
    config: PanelConfig,
    selections: Mapping[str, ProviderSelection],
    configured: ConfiguredProviders,
) -> PanelConfig:
    """Return `config` with its `role_assignments` and `slots`."""
    if config.adapter:
        providers, descriptions = load_adapter(config.adapter)
        assignments = {
            slot: RoleAssignment(
                provider=provider.name, model=provider.model, family=provider.family, has_shell=True
            )
            for slot, provider in providers.items()
        }
    else:
        assignments = _assign_providers(selections, configured, config.unconfined)
        descriptions = {
            slot: _describe_slot(config, assignment, configured)
            for slot, assignment in assignments.items()
        }
    config = replace_fields(config, role_assignments=assignments, slots=descriptions)
    first, second = descriptions[SLOT_A], descriptions[SLOT_B]
    if config.rung == "one-runtime" and first.model != second.model:
        models = " and ".join(slot.model or "its default" for slot in (first, second))
        raise InvalidRequestError(
            f"both slots run {first.runtime}, but with different models ({models}); give them the"
            " same model, or different runtimes",
            code="slot-models-differ",
        )
    return config


def validate_slots_unchanged(
    stored: Mapping[str, SlotDescription], requested: Mapping[str, SlotDescription]
) -> None:
    """Raise `InvalidRequestError` if `requested` differs from `stored` in a pinned field."""
    for slot, description in requested.items():
        for field_name in PINNED_SLOT_FIELDS:
            stored_value = getattr(stored[slot], field_name)
            requested_value = getattr(description, field_name)
            if stored_value != requested_value:
                raise InvalidRequestError(
                    f"this run's {slot} has the {field_name} {stored_value!r}, not"
                    f" {requested_value!r}; restore it to resume the run, or add --new to start"
                    " another",
                    code="provider-changed",
                )


def _assign_providers(
    selections: Mapping[str, ProviderSelection], configured: ConfiguredProviders, unconfined: bool
) -> dict[str, RoleAssignment]:
    defaults = {}
    if not selections[SLOT_A].provider:
        if not (preferred := list_installed_agents(configured)[: len(SLOTS)]):
            raise InvalidRequestError(
                "no agent CLI is installed; install one (see `relook doctor`), or name two"
                " providers with --slots, or give an --adapter",
                code="no-agent-installed",
            )
        defaults = {SLOT_A: preferred[0], SLOT_B: preferred[-1]}
    return {
        slot: assign_role(
            slot, Role(Access.RUN, defaults.get(slot)), selections[slot], configured, unconfined
        )
        for slot in SLOTS
    }


def _describe_slot(
    config: PanelConfig, assignment: RoleAssignment, configured: ConfiguredProviders
) -> SlotDescription:
    settings = configured.get(assignment.provider, ProviderSettings())
    provider = create_provider(assignment.provider, assignment.model, configured)
    if settings.command:
        adapter = "your own command, run as written"
        read_permission = run_permission = "not confined by relook; works in a copy of its own"
    else:
        adapter = "built in"
        read_permission = (
            "cannot write" if provider.confines_readers else "works in a copy of its own"
        )
        run_permission = "no shell, so it runs nothing"
        if assignment.has_shell and assignment.is_agent:
            shell = "an unconfined shell" if config.unconfined else "a sandboxed shell"
            run_permission = f"{shell}, in a scratch copy"
    return SlotDescription(
        runtime=settings.cli or assignment.provider,
        model=assignment.model,
        account=assignment.provider,
        adapter=adapter,
        read_only=read_permission,
        write_capable=run_permission,
        isolates_network=assignment.has_shell and _isolates_network(config, assignment, configured),
    )


def _isolates_network(
    config: PanelConfig, assignment: RoleAssignment, configured: ConfiguredProviders
) -> bool:
    """Return whether the provider of `assignment`, and any fallback of it, isolate the network."""
    sandbox = None if config.unconfined else config.sandbox

    def is_isolated(name: str, model: str | None) -> bool:
        declared = configured.get(name, ProviderSettings()).isolates_network
        if declared is not None:
            return declared
        return create_provider(name, model, configured).isolates_network(sandbox)

    fallback = configured.get(assignment.provider, ProviderSettings()).fallback
    return is_isolated(assignment.provider, assignment.model) and (
        fallback is None or is_isolated(fallback, None)
    )
