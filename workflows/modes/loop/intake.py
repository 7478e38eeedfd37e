"""Assesses the task: its objective, its risk, and the choices that it leaves open."""

from typing import Annotated, Any, override

from pydantic import Field

from relook.workflows.core.agent_job import AgentJob, ParsedReply
from relook.workflows.core.approval import ApprovalRecord
from relook.workflows.core.context import JobContext
from relook.workflows.core.replies import CaseInsensitive, Reply
from relook.workflows.modes.loop.approvals import Choice, dump_approvals, list_approvals
from relook.workflows.modes.loop.config import BUILDER_ROLE, LoopConfig, LoopRun
from relook.workflows.modes.loop.evals import RiskTier, get_highest_tier


class Assessment(Reply):
    objective: str = Field(description="What will be true when the task is done")
    tier: Annotated[RiskTier, CaseInsensitive]
    rationale: str = Field(description="Why this tier, and not a lower one")
    user_facing: bool = Field(description="Whether a user would see or do anything differently")
    decisions: list[Choice] = []


class AssessTask(AgentJob[LoopConfig, Assessment, Assessment], name="loop.intake"):
    task_type = "intake"
    template = "modes/loop/prompts/intake.md"

    approvals: tuple[ApprovalRecord, ...]

    @property
    @override
    def label(self) -> str:
        return "assess the task"

    @override
    def build_task(self, context: JobContext[LoopConfig]) -> dict[str, Any]:
        return {"task": context.config.task, "decisions": dump_approvals(self.approvals)}

    @override
    def validate_reply(
        self, context: JobContext[LoopConfig], parsed: ParsedReply[Assessment]
    ) -> Assessment:
        return parsed.reply


def create_intake_jobs(run: LoopRun) -> list[AssessTask]:
    if run.plan.only_loop:
        return []
    commit = run.plan.target.head
    return [AssessTask(role_name=BUILDER_ROLE, commit=commit, approvals=list_approvals(run))]


def find_assessment(run: LoopRun) -> Assessment | None:
    """Return the latest assessment, or None if the run has none."""
    return next(reversed(run.list_results(AssessTask, all_states=True)), None)


def get_risk_tier(run: LoopRun) -> RiskTier | None:
    """Return the higher of the user's tier and the assessed tier, or None if there is neither."""
    assessment = find_assessment(run)
    return get_highest_tier(run.plan.user_suite.risk, assessment.tier if assessment else None)
