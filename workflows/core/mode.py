"""The interface through which the application layer runs a mode."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from relook.adapters.providers.base import Preflight, Provider
from relook.adapters.providers.registry import create_provider
from relook.engine.driver import Stop
from relook.engine.graph import Graph, State
from relook.engine.run import RunView
from relook.engine.status import Code
from relook.engine.values import dump_fields, replace_fields
from relook.workflows.core.context import JobContext
from relook.workflows.core.roles import (
    ConfiguredProviders,
    ProviderSelection,
    Role,
    assign_role,
    run_role_preflights,
)
from relook.workflows.core.run_config import RunConfig

# Increase it when a field that an identity covers gets another name or default. The run index then
# computes the identities of stored runs again.
IDENTITY_VERSION = 2
COMMON_IDENTITY_FIELDS = ("checks", "setup", "check_timeout", "exclude", "intent", "rules")


class Mode[ConfigT: RunConfig, ReportT](ABC):
    """A review procedure: its graph, its roles, its config, and how it reports."""

    name: str
    graph: Graph
    config_type: type[ConfigT]
    roles: Mapping[str, Role]  # By role name.
    identity_fields: tuple[str, ...]  # The fields of `config_type` that define the task.
    # The state whose edges choose the outcome again when a finished run's findings are dismissed.
    # Without one, the outcome is final.
    outcome_state: State | None = None
    # If true, a fallback must differ from the other roles' providers as the role's own one does.
    has_independent_roles: bool = True
    has_fixable_findings: bool = False  # Whether `fix --from` takes its established findings.
    has_resolvable_units: bool = False  # Whether `resolve-attempt` and `resolve-unit` apply.

    @abstractmethod
    def describe_work(self, context: JobContext[ConfigT]) -> list[str]:
        """Return the banner's lines about the planned work. May reject it, but launches nothing."""

    @abstractmethod
    def build_report(self, run: RunView[ConfigT], status: Mapping[str, Any]) -> ReportT:
        """Return the report of `run` in its current state, whether or not it has finished."""

    def list_reviewer_roles(self, config: ConfigT) -> Sequence[str]:
        """Return the roles that start the run by reviewing the target's change."""
        return ()

    def get_identity_values(self, config: ConfigT) -> object:
        """Return the values that make a command the same command, given its mode and repository.

        Fields at their default are omitted, so that adding a field changes no identity.
        """
        field_names = (*COMMON_IDENTITY_FIELDS, *self.identity_fields)
        task = dump_fields(config, *field_names, exclude_defaults=True)
        return [config.target.kind, config.target.base_tree, config.target.head_tree, task]

    def needs_current_tree(self, requested: ConfigT) -> bool:
        """Return whether an unfinished run with this identity is useless once files change."""
        return False

    def assign_roles(
        self,
        config: ConfigT,
        selections: Mapping[str, ProviderSelection],
        configured: ConfiguredProviders,
    ) -> ConfigT:
        """Return the `config` of a new run, with a provider assigned to each role."""
        assignments = {
            name: assign_role(name, role, selections[name], configured, config.unconfined)
            for name, role in self.roles.items()
        }
        return replace_fields(config, role_assignments=assignments)

    def create_providers(
        self, config: ConfigT, configured: ConfiguredProviders
    ) -> dict[str, Provider]:
        """Return the provider of each assigned role, by role name."""
        return {
            name: create_provider(assignment.provider, assignment.model, configured)
            for name, assignment in config.role_assignments.items()
        }

    def find_fallback_error(self, config: ConfigT, role_name: str) -> str | None:
        """Return why no other provider may take the calls of `role_name`, or None if one may."""
        return None

    def requires_checks(self, config: ConfigT) -> bool:
        """Return whether the run cannot finish without running its checks or its `setup`."""
        return bool(config.checks or config.setup)

    def run_preflight(self, context: JobContext[ConfigT]) -> Preflight:
        """Test the providers without spending a token."""
        return run_role_preflights(context, self.roles)

    def validate_resume(self, stored: ConfigT, requested: ConfigT) -> list[str]:
        """Return more banner lines for a command that matches a stored run. May reject it."""
        return []

    def prepare_resume(self, run: RunView[ConfigT], context: JobContext[ConfigT]) -> None:
        """Called each time before a driver continues `run`. May reject that."""

    def get_answer_command(self, run: RunView[ConfigT]) -> str:
        """Return the command that `status` suggests while `run` waits for the user."""
        return f"relook approve {run.id}"

    def list_verdicts(self, run: RunView[ConfigT]) -> Iterable[tuple[str, bool]]:
        """Return, for each verified finding, the role that raised it and whether it was real."""
        return ()

    def handle_event(self, run_path: Path, event: Mapping[str, Any]) -> None:
        """Called with each event of the run log."""

    def get_group_limits(self, config: ConfigT) -> Mapping[str, int]:
        """Return the concurrent job limit of each concurrency group that allows several jobs."""
        return {}

    def get_provider_limits(self, config: ConfigT) -> Mapping[str, int]:
        """Return the concurrent call limit of each provider that has its own limit."""
        return {}

    def get_exit_code(self, config: ConfigT, stop: Stop) -> Code:
        return stop.code
