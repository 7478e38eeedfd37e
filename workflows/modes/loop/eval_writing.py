"""Has a worker write the evals that the user did not give, and proposes the first contract."""

from typing import Any, override

from pydantic import Field

from relook.workflows.core.agent_job import ParsedReply
from relook.workflows.core.approval import ApprovalRecord
from relook.workflows.core.context import JobContext
from relook.workflows.core.replies import Reply, ReplyModel, make_reply_error
from relook.workflows.editing.commits import find_new_commit, format_commit_message
from relook.workflows.editing.editor import EditJob, get_edits
from relook.workflows.editing.weakened_checks import is_grader_file
from relook.workflows.modes.loop.approvals import dump_approvals, list_approvals
from relook.workflows.modes.loop.config import LoopConfig, LoopRun
from relook.workflows.modes.loop.contract import Contract, ContractProposal
from relook.workflows.modes.loop.evals import Eval, RiskTier
from relook.workflows.modes.loop.frozen_files import restore_frozen_files
from relook.workflows.modes.loop.intake import find_assessment, get_risk_tier
from relook.workflows.modes.loop.suite_edits import (
    SuiteEditResult,
    apply_suite_changes,
    format_diff,
)


class DraftEval(ReplyModel):
    id: str = Field(description="A short name")
    description: str = ""
    command: str | None = Field(None, description="A shell command that exits 0 only on success")
    rubric: str | None = Field(None, description="Or else what a model must find to be true")
    hard: bool = Field(True, description="False if it only adds to the soft score")
    weight: float = Field(1, description="Within the soft score")
    trials: int = Field(1, description="More than 1 only if the result can vary")
    rollback: bool = Field(False, description="True if it shows that the change can be undone")

    def to_eval_fields(self) -> dict[str, Any]:
        """Return the fields of an `Eval`. The weight of a hard eval is ignored, not rejected."""
        return self.model_dump(exclude={"weight"} if self.hard else None)


class WriteEvalsReply(Reply):
    evals: list[DraftEval]
    threshold: float | None = Field(None, description="The share of soft weight that must pass")
    summary: str = Field("", description="What the evals cover, and what they cannot")


class WriteEvals(EditJob[LoopConfig, WriteEvalsReply, SuiteEditResult], name="loop.evals"):
    task_type = "evals"
    template = "modes/loop/prompts/evals.md"

    tier: RiskTier | None
    approvals: tuple[ApprovalRecord, ...]
    rejected_evals: tuple[Eval, ...]  # The previous draft, if any.

    @property
    @override
    def label(self) -> str:
        return "write the evals"

    @override
    def build_task(self, context: JobContext[LoopConfig]) -> dict[str, Any]:
        return {
            "task": context.config.task,
            "given": context.config.user_suite.eval,
            "tier": self.tier,
            "decisions": dump_approvals(self.approvals),
            "rejected": self.rejected_evals,
        }

    @override
    def validate_reply(
        self, context: JobContext[LoopConfig], parsed: ParsedReply[WriteEvalsReply]
    ) -> SuiteEditResult:
        user_suite, reply = context.config.user_suite, parsed.reply
        suite = apply_suite_changes(
            user_suite,
            eval=[*user_suite.eval, *(draft.to_eval_fields() for draft in reply.evals)],
            threshold=user_suite.threshold or reply.threshold or None,
        )
        if not any(eval_.hard for eval_ in suite.eval):
            raise make_reply_error("give at least one hard eval")
        if suite.needs_rollback_eval(self.tier):
            raise make_reply_error("the risk is high, so give an eval with `rollback` true")
        edits = restore_frozen_files(
            context, get_edits(parsed), self.commit, _is_product_file, "not a test or an eval"
        )
        diff = format_diff(context, self.commit, edits.tree)
        return SuiteEditResult(summary=reply.summary, edits=edits, suite=suite, diff=diff)

    @override
    def build_commit_message(self, result: SuiteEditResult) -> str:
        return format_commit_message("Write the evals", result.summary)


def _is_product_file(path: str) -> bool:
    return not is_grader_file(path)


def create_evals_jobs(run: LoopRun) -> list[WriteEvals]:
    """Return no job if the user's own evals suffice, and the user has rejected no contract."""
    config, tier, approvals = run.plan, get_risk_tier(run), list_approvals(run)
    user_evals = config.user_suite.eval
    if user_evals and not config.user_suite.needs_rollback_eval(tier) and not approvals:
        return []
    earlier_drafts = run.list_results(WriteEvals, all_states=True)
    job = WriteEvals(
        role_name=config.evaluator_role,
        commit=config.target.head,
        parent=config.target.head,
        tier=tier,
        approvals=approvals,
        rejected_evals=earlier_drafts[-1].suite.eval[len(user_evals) :] if earlier_drafts else (),
    )
    return [job]


def record_proposal(run: LoopRun) -> None:
    """Propose a contract with the user's evals, and those that a worker has just written."""
    if run.list_failures(WriteEvals):
        return
    user_suite = run.plan.user_suite
    draft = next(iter(run.list_results(WriteEvals)), None)
    suite = draft.suite if draft else user_suite
    commit_result = find_new_commit(run)
    contract = Contract(
        suite=suite,
        tier=get_risk_tier(run),
        baseline_commit=commit_result.commit if commit_result else run.plan.target.head,
        generated_paths=commit_result.files if commit_result else (),
        unapproved_eval_ids=tuple(eval_.id for eval_ in suite.eval if eval_ not in user_suite.eval),
    )
    assessment = find_assessment(run)
    proposal = ContractProposal(
        contract=contract,
        commit_result=commit_result,
        description=draft.description if draft else "",
        diff=draft.diff if draft else "",
        choices=tuple(assessment.decisions) if assessment else (),
    )
    run.note(proposal)
