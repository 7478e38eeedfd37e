"""The interface through which the application layer runs the `review` mode."""

from collections.abc import Iterable, Mapping
from typing import Any, override

from relook.adapters.providers.definition import describe_provider
from relook.engine.values import replace_fields
from relook.workflows.caching.result_cache import compute_digest
from relook.workflows.core.context import JobContext
from relook.workflows.core.roles import ConfiguredProviders, ProviderSelection
from relook.workflows.core.text import format_count
from relook.workflows.findings.tracking import TrackedFinding
from relook.workflows.modes.review.config import ReviewRun, ReviewRunConfig
from relook.workflows.modes.review.graph import GRAPH, VERIFY
from relook.workflows.modes.review.report import ReviewReportBuilder
from relook.workflows.modes.review.reviewing import get_source_roles
from relook.workflows.reporting.model import Report
from relook.workflows.review.multi_reviewer_mode import MultiReviewerMode
from relook.workflows.review.reuse import describe_cache_hits
from relook.workflows.review.scheduling import preview_scope


class ReviewMode(MultiReviewerMode[ReviewRunConfig, Report]):
    name = "review"
    graph = GRAPH
    outcome_state = VERIFY
    has_fixable_findings = True
    config_type = ReviewRunConfig
    identity_fields = ("fail_on", "branch")

    @override
    def assign_roles(
        self,
        config: ReviewRunConfig,
        selections: Mapping[str, ProviderSelection],
        configured: ConfiguredProviders,
    ) -> ReviewRunConfig:
        """Also record what the providers are, since their definitions can change later."""
        config = super().assign_roles(config, selections, configured)
        providers = self.create_providers(config, configured)
        definitions = {name: describe_provider(provider) for name, provider in providers.items()}
        return replace_fields(config, provider_digest=compute_digest(definitions))

    @override
    def list_reviewer_roles(self, config: ReviewRunConfig) -> tuple[str, ...]:
        return tuple(config.reviewer_roles)

    @override
    def requires_checks(self, config: ReviewRunConfig) -> bool:
        return False  # A reproducer that cannot run counts as not run.

    @override
    def describe_work(self, context: JobContext[ReviewRunConfig]) -> list[str]:
        config = context.config
        scopes = [preview_scope(context, role_name) for role_name in config.reviewer_roles]
        files = {*scope.files for scope in scopes}
        skipped_files = {*scope.skipped for scope in scopes} - files
        calls = format_count(sum(len(scope.unread_partitions) for scope in scopes), "call")
        return [
            f"scope: {format_count(len(files), 'file')} to review, {len(skipped_files)} skipped",
            *describe_cache_hits(config, [*scope.reused_results for scope in scopes], len(files)),
            f"planned so far: {calls}, then the verification of any findings",
        ]

    @override
    def list_verdicts(self, run: ReviewRun) -> Iterable[tuple[str, bool]]:
        return [
            (role_name, tracked.verdict.status.is_established)
            for tracked in run.list_records(TrackedFinding)
            if tracked.verdict
            for role_name in get_source_roles(run, tracked.id)
        ]

    @override
    def build_report(self, run: ReviewRun, status: Mapping[str, Any]) -> Report:
        return ReviewReportBuilder(run, status).build_report()


MODE = ReviewMode()
