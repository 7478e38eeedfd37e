"""The interface through which the application layer runs the `eval` mode."""

from collections.abc import Mapping
from typing import Any, override

from relook.engine.errors import InvalidRequestError
from relook.engine.values import replace_fields
from relook.workflows.core.context import JobContext
from relook.workflows.core.roles import ConfiguredProviders, ProviderSelection, assign_role
from relook.workflows.core.text import format_count
from relook.workflows.modes.eval.config import JUDGE, EvalRun, EvalRunConfig
from relook.workflows.modes.eval.graph import GRAPH
from relook.workflows.modes.eval.report import EvalReportBuilder, describe_cases
from relook.workflows.reporting.model import Report
from relook.workflows.review.multi_reviewer_mode import MultiReviewerMode
from relook.workflows.review.verifier_selection import READER_ROLE


class EvalMode(MultiReviewerMode[EvalRunConfig, Report]):
    name = "eval"
    graph = GRAPH
    config_type = EvalRunConfig
    identity_fields = ("cases", "min_severity")
    roles = MultiReviewerMode.roles | frozendict({JUDGE: READER_ROLE})

    @override
    def assign_roles(
        self,
        config: EvalRunConfig,
        selections: Mapping[str, ProviderSelection],
        configured: ConfiguredProviders,
    ) -> EvalRunConfig:
        """Also assign the judge, if a label needs one. relook never selects it."""
        config = super().assign_roles(config, selections, configured)
        if not (judged_case := next((case for case in config.cases if case.needs_judge), None)):
            return config
        if not selections[JUDGE].provider:
            raise InvalidRequestError(
                f"the case {judged_case.id} has a label without a location; name a model to match"
                " it with --judge",
                code="missing-option",
            )
        judge = assign_role(JUDGE, READER_ROLE, selections[JUDGE], configured, config.unconfined)
        if not judge.is_agent:
            raise InvalidRequestError(
                f"{judge} cannot match labels; name an agent with --judge", code="agent-required"
            )
        return replace_fields(config, role_assignments=config.role_assignments | {JUDGE: judge})

    @override
    def find_fallback_error(self, config: EvalRunConfig, role_name: str) -> str:
        return "an evaluation measures the providers that it names"

    @override
    def describe_work(self, context: JobContext[EvalRunConfig]) -> list[str]:
        config = context.config
        reviews = format_count(len(config.cases) * config.reviewer_count, "review")
        return [
            f"scope: {describe_cases(config)}",
            f"planned so far: {reviews} of one call or more, then the verification of any findings",
        ]

    @override
    def build_report(self, run: EvalRun, status: Mapping[str, Any]) -> Report:
        return EvalReportBuilder(run, status).build_report()


MODE = EvalMode()
