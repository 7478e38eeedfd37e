"""The gate's implementation of `Mode`: its roles, its run identity and its banner."""

import shlex
from collections.abc import Mapping
from typing import Any, override

from relook.adapters.providers.base import Access
from relook.adapters.providers.families import get_model_family
from relook.engine.errors import InvalidRequestError
from relook.engine.values import replace_fields
from relook.workflows.core.context import JobContext
from relook.workflows.core.mode import Mode
from relook.workflows.core.roles import ConfiguredProviders, ProviderSelection, Role, assign_role
from relook.workflows.core.text import format_count
from relook.workflows.modes.gate.config import FIXER, REVIEWER, GateConfig, GateRun
from relook.workflows.modes.gate.graph import GRAPH
from relook.workflows.modes.gate.independence import assign_independent_reviewer
from relook.workflows.modes.gate.ownership import renew_reservation
from relook.workflows.modes.gate.report import GateReportBuilder
from relook.workflows.reporting.model import Report
from relook.workflows.review.scope import Scope, compute_scope


class GateMode(Mode[GateConfig, Report]):
    name = "gate"
    graph = GRAPH
    config_type = GateConfig
    identity_fields = (
        "unit",
        "cadence",
        "author",
        "reviewer_ancestry",
        "focus",
        "plan",
        "standards",
        "assurance",
        "coverage_assist",
        "amendments",
        "inherited_grant",
        "repair_commit",
    )
    roles = frozendict({REVIEWER: Role(Access.READ), FIXER: Role(Access.EDIT)})

    @override
    def get_identity_values(self, config: GateConfig) -> object:
        """Add the commit id, since a receipt is bound to a commit and not only to its tree."""
        return [config.target.head, super().get_identity_values(config)]

    @override
    def assign_roles(
        self,
        config: GateConfig,
        selections: Mapping[str, ProviderSelection],
        configured: ConfiguredProviders,
    ) -> GateConfig:
        """Assign a fixer only if one is named. Without it, the user makes the repair."""
        assignments = {}
        grant = config.inherited_grant
        if not grant:
            selection = selections[REVIEWER]
            assignments[REVIEWER] = assign_independent_reviewer(config, selection, configured)
        may_need_fixer = not config.repair_commit and not (grant and grant.result)
        if selections[FIXER].provider and may_need_fixer:
            assignments[FIXER] = assign_role(
                FIXER, self.roles[FIXER], selections[FIXER], configured, config.unconfined
            )
        return replace_fields(config, role_assignments=assignments)

    @override
    def list_reviewer_roles(self, config: GateConfig) -> tuple[str, ...]:
        return () if config.inherited_grant else (REVIEWER,)

    @override
    def describe_work(self, context: JobContext[GateConfig]) -> list[str]:
        config = context.config
        unit_line = f"unit: {config.unit} ({config.cadence}), by {config.author}"
        if grant := config.inherited_grant:
            return [unit_line, f"review: none; run {grant.run_id} has reviewed this unit"]
        scope = compute_scope(context, REVIEWER, config.target.base, config.target.head)
        if not scope.files:
            path, reason = min(scope.skipped.items())
            raise InvalidRequestError(
                f"the candidate has no file that {config.role_assignments[REVIEWER]} can review"
                f" ({path}: {reason}), so no verdict is possible; name another reviewer, or review"
                " it manually",
                code="no-reviewable-files",
            )
        return [unit_line, *_describe_review(config, scope)]

    @override
    def find_fallback_error(self, config: GateConfig, role_name: str) -> str | None:
        return "a review receipt names one reviewer" if role_name == REVIEWER else None

    @override
    def prepare_resume(self, run: GateRun, context: JobContext[GateConfig]) -> None:
        renew_reservation(run, context)

    @override
    def get_answer_command(self, run: GateRun) -> str:
        config = run.plan
        check_options = [f"--check={check}" for check in config.checks or ["COMMAND"]]
        arguments = ["--unit", config.unit, "--author", config.author, *check_options]
        return shlex.join(["relook", "gate", *arguments])

    @override
    def build_report(self, run: GateRun, status: Mapping[str, Any]) -> Report:
        return GateReportBuilder(run, status).build_report()


def _describe_review(config: GateConfig, scope: Scope) -> list[str]:
    has_fixer = FIXER in config.role_assignments
    repair = "at most one repair" if has_fixer else "any repair is yours"
    assurance = f"the receipt of {config.assurance.issuer}" if config.assurance else "the checks"
    checks = "; ".join(config.checks) or "none, so a repair could not close the gate"
    calls = format_count(len(scope.partitions), "call")
    lines = [
        f"scope: {format_count(len(scope.files), 'file')} to review, {len(scope.skipped)} skipped",
        f"assurance: {assurance}",
        f"checks: {checks}",
        f"planned so far: one review in {calls}, and {repair}",
    ]
    if config.coverage_assist and config.coverage_assist.command:
        lines.append(f"coverage assist: {' '.join(config.coverage_assist.command)}")
    family = config.role_assignments[REVIEWER].family
    if family and family == get_model_family(config.author):
        lines.append(f"note: the reviewer and the author share the model family {family}")
    return lines


MODE = GateMode()
