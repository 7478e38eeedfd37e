"""The `ultimate` mode as the application layer runs it: its roles, its banner and its report."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, override

from relook.adapters.providers.base import Access, Preflight, Provider
from relook.adapters.providers.families import are_different_families
from relook.adapters.providers.registry import create_provider, list_installed_agents
from relook.engine.errors import InvalidRequestError
from relook.engine.values import replace_fields
from relook.workflows.core.mode import Mode
from relook.workflows.core.roles import (
    ConfiguredProviders,
    ProviderSelection,
    Role,
    assign_role,
    run_role_preflights,
)
from relook.workflows.core.run_config import RoleAssignment
from relook.workflows.core.text import format_one_line
from relook.workflows.modes.ultimate.base_job import UltimateContext
from relook.workflows.modes.ultimate.comments import TrackedComment
from relook.workflows.modes.ultimate.config import AUTHOR, REVIEWER, UltimateConfig, UltimateRun
from relook.workflows.modes.ultimate.graph import GRAPH
from relook.workflows.modes.ultimate.report import UltimateReportBuilder
from relook.workflows.reporting.model import Report

MAX_BANNER_REQUEST_LENGTH = 80
DEFAULT_REVIEWERS = ("codex", "claude")  # The second is for an author of the first one's family.
ROLES = frozendict(
    {AUTHOR: Role(Access.EDIT, "claude"), REVIEWER: Role(Access.READ, DEFAULT_REVIEWERS[0])}
)


class UltimateMode(Mode[UltimateConfig, Report]):
    name = "ultimate"
    graph = GRAPH
    config_type = UltimateConfig
    identity_fields = ("request",)
    roles = ROLES

    @override
    def assign_roles(
        self,
        config: UltimateConfig,
        selections: Mapping[str, ProviderSelection],
        configured: ConfiguredProviders,
    ) -> UltimateConfig:
        """Also test the reviewer's provider. If it is unusable, the run starts without it."""
        author = assign_role(
            AUTHOR, ROLES[AUTHOR], selections[AUTHOR], configured, config.unconfined
        )
        reviewer = _assign_reviewer(author, selections[REVIEWER], configured, config.unconfined)
        provider = create_provider(reviewer.provider, reviewer.model, configured)
        preflight = provider.run_preflight(Access.READ, config.unconfined)
        reviewer_error = "; ".join(preflight.errors) or None
        assignments = {AUTHOR: author, REVIEWER: reviewer}
        _validate_assignments(assignments, is_reviewer_absent=reviewer_error is not None)
        return replace_fields(config, role_assignments=assignments, reviewer_error=reviewer_error)

    @override
    def create_providers(
        self, config: UltimateConfig, configured: ConfiguredProviders
    ) -> dict[str, Provider]:
        if config.reviewer_error:
            author_only = {AUTHOR: config.role_assignments[AUTHOR]}
            config = replace_fields(config, role_assignments=author_only)
        return super().create_providers(config, configured)

    @override
    def run_preflight(self, context: UltimateContext) -> Preflight:
        """Report only the author's errors. A reviewer that fails is replaced by a self-audit."""
        author_preflight = run_role_preflights(context, {AUTHOR: ROLES[AUTHOR]})
        return replace(super().run_preflight(context), errors=author_preflight.errors)

    @override
    def describe_work(self, context: UltimateContext) -> list[str]:
        config = context.config
        reviews = "2 self-audits" if config.reviewer_error else "2 reviewer calls"
        return [
            f"cost: {reviews} and 4 author calls, one of them the build;"
            " findings add an audit, adjudications, tweaks or a rebuild",
            *_describe_absent_reviewer(config),
            f"request: {format_one_line(config.request, MAX_BANNER_REQUEST_LENGTH)}",
            "gates: plan audit, pride, implementation review; it asks only before a hazardous step",
            f"checks: {'; '.join(config.checks) or 'none configured, so at best SHIP-WITH-NOTES'}",
        ]

    @override
    def validate_resume(self, stored: UltimateConfig, requested: UltimateConfig) -> list[str]:
        return _describe_absent_reviewer(stored)

    @override
    def list_verdicts(self, run: UltimateRun) -> Iterable[tuple[str, bool]]:
        return [
            (REVIEWER, comment.is_accepted)
            for comment in run.list_records(TrackedComment)
            if comment.is_from_reviewer and comment.has_disposition
        ]

    @override
    def build_report(self, run: UltimateRun, status: Mapping[str, Any]) -> Report:
        return UltimateReportBuilder(run, status).build_report()


def _assign_reviewer(
    author: RoleAssignment,
    selection: ProviderSelection,
    configured: ConfiguredProviders,
    is_unconfined: bool,
) -> RoleAssignment:
    """Return the provider that `selection` names, or else one of another family than `author`.

    Installed providers are preferred, and among those, `DEFAULT_REVIEWERS`.
    """

    def assign_provider(provider_name: str) -> RoleAssignment:
        named_selection = ProviderSelection(provider_name, selection.model)
        return assign_role(REVIEWER, ROLES[REVIEWER], named_selection, configured, is_unconfined)

    if selection.provider:
        return assign_provider(selection.provider)
    installed = list_installed_agents(configured)
    names = sorted([*DEFAULT_REVIEWERS, *installed], key=lambda name: name not in installed)
    candidates = [assign_provider(name) for name in names]
    eligible_candidates = (
        candidate
        for candidate in candidates
        if are_different_families(author.family, candidate.family)
    )
    reviewer = next(eligible_candidates, candidates[0])
    return replace_fields(reviewer, was_named=reviewer.provider not in installed)


def _validate_assignments(
    assignments: Mapping[str, RoleAssignment], *, is_reviewer_absent: bool
) -> None:
    """Raise `InvalidRequestError` unless both roles have models, of different families."""
    for role_name, assignment in assignments.items():
        if not assignment.is_agent:
            raise InvalidRequestError(
                f"{assignment} is not a model, so it cannot be the {role_name};"
                f" name an agent with --{role_name}",
                code="provider-not-agent",
            )
        if not assignment.family and not is_reviewer_absent:
            raise InvalidRequestError(
                "the author and the reviewer must be of different model families, and that of"
                f" {assignment} is unknown; pass --{role_name}-model, or set `family` under"
                f" [providers.{assignment.provider}]",
                code="unknown-model-family",
            )
    author, reviewer = assignments[AUTHOR], assignments[REVIEWER]
    are_families_known = author.family and reviewer.family
    if are_families_known and not are_different_families(author.family, reviewer.family):
        raise InvalidRequestError(
            f"the author, {author}, and the reviewer, {reviewer}, are both of the model family"
            f" {author.family}; name another provider with --author or --reviewer",
            code="same-model-family",
        )


def _describe_absent_reviewer(config: UltimateConfig) -> list[str]:
    """Return the banner's line about an absent reviewer, if the run has one."""
    if not config.reviewer_error:
        return []
    return [
        f"degraded: the reviewer is absent ({config.reviewer_error}); the author will self-audit,"
        " and the verdict can be no better than SHIP-WITH-NOTES"
    ]


MODE = UltimateMode()
