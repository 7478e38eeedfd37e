"""The interface through which the application layer runs the `fix` mode."""

from collections.abc import Iterable, Mapping
from typing import Any, override

from relook.adapters.providers.base import Access
from relook.engine.errors import InvalidRequestError
from relook.engine.values import replace_fields
from relook.workflows.core.agent_job import CHECKOUT_GROUP
from relook.workflows.core.context import JobContext
from relook.workflows.core.mode import Mode
from relook.workflows.core.roles import Role
from relook.workflows.core.text import format_count
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.verdicts import Verdict
from relook.workflows.modes.fix.audits import create_audit_jobs
from relook.workflows.modes.fix.config import FIXER, REVIEWER, FixConfig, FixRun
from relook.workflows.modes.fix.graph import GRAPH
from relook.workflows.modes.fix.report import FixReportBuilder
from relook.workflows.modes.fix.triage import list_findings_for_user
from relook.workflows.reporting.model import Report
from relook.workflows.review.reuse import describe_cache_hits
from relook.workflows.review.scheduling import preview_scope
from relook.workflows.review.scope import Scope
from relook.workflows.review.verifier import VerifyFindings


class FixMode(Mode[FixConfig, Report]):
    name = "fix"
    graph = GRAPH
    config_type = FixConfig
    has_independent_roles = False  # One provider may both review and fix.
    identity_fields = ("intent_command", "inherited", "broad", "ref", "min_severity")
    roles = frozendict(
        {REVIEWER: Role(Access.READ, "copilot"), FIXER: Role(Access.EDIT, "copilot")}
    )

    @override
    def get_identity_values(self, config: FixConfig) -> object:
        """Ignore the spelling of `ref`, unless an intent command receives it."""
        if not config.intent_command:
            config = replace_fields(config, ref="")
        return super().get_identity_values(config)

    @override
    def list_reviewer_roles(self, config: FixConfig) -> tuple[str, ...]:
        return () if config.inherited else (REVIEWER,)

    @override
    def describe_work(self, context: JobContext[FixConfig]) -> list[str]:
        config = context.config
        scope = preview_scope(context, REVIEWER)
        _validate_reviewer(config, scope)
        if config.inherited:
            lines = _describe_inherited_work(config)
        else:
            lines = _describe_first_review(config, scope)
        return [*lines, f"checks: {'; '.join(config.checks) or 'none configured'}"]

    @override
    def validate_resume(self, stored: FixConfig, requested: FixConfig) -> list[str]:
        if stored.max_batch_size == requested.max_batch_size:
            return []
        order = "sequential" if stored.max_batch_size == 1 else "parallel"
        return [f"this run started with {order} fixes, and keeps them; add --new to change that"]

    @override
    def get_group_limits(self, config: FixConfig) -> Mapping[str, int]:
        return {CHECKOUT_GROUP: config.max_batch_size}

    @override
    def get_answer_command(self, run: FixRun) -> str:
        most_severe = list_findings_for_user(run)[0]
        return f"relook dismiss {run.id} {most_severe.id} --reason REASON"

    @override
    def list_verdicts(self, run: FixRun) -> Iterable[tuple[str, bool]]:
        """Use each finding's first verdict, since only that is about the code that was reviewed."""
        first_verdicts: dict[str, Verdict] = {}
        for result in run.list_results(VerifyFindings, all_states=True):
            for finding_id, verdict in result.verdicts.items():
                first_verdicts.setdefault(finding_id, verdict)
        return [(REVIEWER, verdict.status.is_established) for verdict in first_verdicts.values()]

    @override
    def build_report(self, run: FixRun, status: Mapping[str, Any]) -> Report:
        return FixReportBuilder(run, status).build_report()


def _validate_reviewer(config: FixConfig, scope: Scope) -> None:
    """Raise `InvalidRequestError` if the reviewer is a static analyzer that cannot do the work."""
    reviewer = config.role_assignments[REVIEWER]
    if reviewer.is_agent:
        return
    target = config.target
    if create_audit_jobs(config, target.head):
        raise InvalidRequestError(
            f"{reviewer} cannot do an intent or broad review; name an agent with --reviewer",
            code="agent-required",
        )
    if not scope.readable_files and target.base_tree != target.head_tree:
        raise InvalidRequestError(
            f"the change has no Python for {reviewer} to review; name an agent with --reviewer",
            code="no-supported-files",
        )


def _describe_inherited_work(config: FixConfig) -> list[str]:
    open_count = sum(tracked.status == FindingStatus.OPEN for tracked in config.inherited)
    unverified_count = len(config.inherited) - open_count
    findings = format_count(open_count, "finding")
    return [
        f"scope: {findings} to fix, and {unverified_count} to verify again first",
        f"planned so far: {format_count(open_count, 'call')}, then a review of the fixes",
    ]


def _describe_first_review(config: FixConfig, scope: Scope) -> list[str]:
    audit_count = len(create_audit_jobs(config, config.target.head))
    call_count = len(scope.unread_partitions) + audit_count if scope.files else 0
    calls = format_count(call_count, "call")
    return [
        f"scope: {format_count(len(scope.files), 'file')} to review, {len(scope.skipped)} skipped",
        *describe_cache_hits(config, scope.reused_results, len(scope.files)),
        f"planned so far: {calls}; each finding adds a verification and a fix",
    ]


MODE = FixMode()
