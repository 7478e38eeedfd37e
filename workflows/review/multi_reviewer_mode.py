"""The base class of the modes that have several independent reviewers, each with a verifier."""

from collections.abc import Mapping
from typing import override

from relook.adapters.providers.base import Preflight
from relook.engine.errors import InvalidRequestError
from relook.engine.values import replace_fields
from relook.workflows.core.context import JobContext
from relook.workflows.core.mode import Mode
from relook.workflows.core.roles import (
    ConfiguredProviders,
    ProviderSelection,
    assign_role,
    run_role_preflights,
)
from relook.workflows.core.run_config import RoleAssignment
from relook.workflows.review.reviewer_config import (
    REVIEWER,
    VERIFIER,
    MultiReviewerConfig,
    make_role_name,
)
from relook.workflows.review.verifier_selection import READER_ROLE, select_verifier


class MultiReviewerMode[ConfigT: MultiReviewerConfig, ReportT](Mode[ConfigT, ReportT]):
    roles = frozendict({REVIEWER: READER_ROLE, VERIFIER: READER_ROLE})

    @override
    def assign_roles(
        self,
        config: ConfigT,
        selections: Mapping[str, ProviderSelection],
        configured: ConfiguredProviders,
    ) -> ConfigT:
        """Assign the reviewers, and a role for each distinct verifier of theirs."""

        def assign_selection(role_name: str) -> RoleAssignment:
            selection = selections[role_name]
            return assign_role(role_name, READER_ROLE, selection, configured, config.unconfined)

        reviewers = {name: assign_selection(name) for name in config.reviewer_roles}
        named_verifier = assign_selection(VERIFIER) if selections[VERIFIER].provider else None
        role_by_verifier: dict[RoleAssignment, str] = {}
        verifier_roles = {}
        for role_name, reviewer in reviewers.items():
            verifier = named_verifier or select_verifier(
                reviewer, list(reviewers.values()), configured, config.unconfined
            )
            _validate_verifier(reviewer, verifier)
            new_role_name = make_role_name(VERIFIER, len(role_by_verifier))
            verifier_roles[role_name] = role_by_verifier.setdefault(verifier, new_role_name)
        verifiers = {role_name: verifier for verifier, role_name in role_by_verifier.items()}
        return replace_fields(
            config, role_assignments=reviewers | verifiers, verifier_roles=verifier_roles
        )

    @override
    def run_preflight(self, context: JobContext[ConfigT]) -> Preflight:
        """Test each distinct provider once."""
        role_by_provider = {
            (assignment.provider, assignment.model): role_name
            for role_name, assignment in context.config.role_assignments.items()
        }
        return run_role_preflights(context, dict.fromkeys(role_by_provider.values(), READER_ROLE))

    @override
    def validate_resume(self, stored: ConfigT, requested: ConfigT) -> list[str]:
        if stored.reviewer_count != requested.reviewer_count:
            names = ", ".join(str(stored.role_assignments[name]) for name in stored.reviewer_roles)
            raise InvalidRequestError(
                f"this run's reviewers are {names}; name the same ones to resume it, or add --new"
                " to start another run",
                code="provider-changed",
            )
        return []


def _validate_verifier(reviewer: RoleAssignment, verifier: RoleAssignment) -> None:
    """Raise `InvalidRequestError` if `verifier` would refute whatever it cannot detect."""
    if not verifier.is_agent and verifier.provider != reviewer.provider:
        raise InvalidRequestError(
            f"{verifier} cannot verify the findings of {reviewer}; name an agent with --verifier",
            code="agent-required",
        )
