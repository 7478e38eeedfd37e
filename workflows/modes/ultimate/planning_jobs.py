"""The author's jobs that change no file: frame, plan, adjudicate and the pride gate."""

from collections.abc import Iterator, Sequence
from typing import Any, override

from pydantic import Field

from relook.engine.values import Text
from relook.workflows.core.agent_job import ParsedReply
from relook.workflows.core.replies import Reply, find_id_errors, raise_for_errors
from relook.workflows.modes.ultimate.base_job import UltimateContext, UltimateJob
from relook.workflows.modes.ultimate.comments import CommentDisposition, Disposition, TrackedComment
from relook.workflows.modes.ultimate.plan import Decision, ImplementationPlan, RequestFrame
from relook.workflows.modes.ultimate.plan_history import (
    PlanContext,
    find_reversal_errors,
    list_active_decisions,
)

NO_STEPS_ERROR = "a plan needs at least one step"


class FrameReply(RequestFrame, Reply):
    pass


class FrameRequest(UltimateJob[FrameReply, RequestFrame], name="ultimate.frame"):
    task_type = "frame"
    template = "modes/ultimate/prompts/frame.md"

    @override
    def validate_reply(
        self, context: UltimateContext, parsed: ParsedReply[FrameReply]
    ) -> RequestFrame:
        return parsed.reply


class PlanReply(Reply):
    decisions: list[Decision]
    blueprint: ImplementationPlan


class WritePlan(UltimateJob[PlanReply, PlanReply], name="ultimate.plan"):
    task_type = "plan"
    template = "modes/ultimate/prompts/plan.md"

    frame: RequestFrame

    @override
    def validate_reply(self, context: UltimateContext, parsed: ParsedReply[PlanReply]) -> PlanReply:
        raise_for_errors(self._find_errors(parsed.reply))
        return parsed.reply

    def _find_errors(self, reply: PlanReply) -> Iterator[str]:
        yield from find_reversal_errors(reply.decisions, decision_log=())
        if not reply.decisions:
            yield "a plan needs at least one decision"
        if not reply.blueprint.steps:
            yield NO_STEPS_ERROR


class RevisionReply(Reply):
    """The part of a reply that revises the plan."""

    decisions: list[Decision] = Field([], description="New entries for the log, and no old ones")
    blueprint: ImplementationPlan | None = Field(
        None, description="All of it, or null if it is unchanged"
    )

    def find_revision_errors(
        self, plan: PlanContext, dispositions: Sequence[Disposition], *, is_locked: bool
    ) -> Iterator[str]:
        """Yield the errors of this revision of `plan`, which must apply what was accepted."""
        yield from find_reversal_errors(self.decisions, plan.decisions)
        is_rewritten = self.blueprint not in (None, plan.blueprint)
        if self.blueprint and not self.blueprint.steps:
            yield NO_STEPS_ERROR
        if is_locked and is_rewritten:
            yield "the plan is locked: leave `blueprint` null, and add decisions"
        is_any_accepted = any(disposition.is_accepted for disposition in dispositions)
        if is_any_accepted and not (self.decisions or is_rewritten):
            yield "a finding is accepted, but neither `decisions` nor `blueprint` changes the plan"


class AdjudicationReply(RevisionReply):
    dispositions: list[CommentDisposition]


class AdjudicateAudit(
    UltimateJob[AdjudicationReply, AdjudicationReply], name="ultimate.adjudicate"
):
    """The author gives each comment of an audit a disposition, and revises the plan."""

    task_type = "adjudicate"
    template = "modes/ultimate/prompts/adjudicate.md"

    plan: PlanContext
    findings: tuple[TrackedComment, ...]
    contested: tuple[str, ...]  # The ids of the decisions that the author must reverse.
    is_locked: bool

    @override
    def build_task(self, context: UltimateContext) -> dict[str, Any]:
        findings = [comment.to_task_item() for comment in self.findings]
        return super().build_task(context) | {"findings": findings}

    @override
    def validate_reply(
        self, context: UltimateContext, parsed: ParsedReply[AdjudicationReply]
    ) -> AdjudicationReply:
        raise_for_errors(self._find_errors(parsed.reply))
        return parsed.reply

    def _find_errors(self, reply: AdjudicationReply) -> Iterator[str]:
        expected_ids = [comment.id for comment in self.findings]
        actual_ids = [disposition.finding for disposition in reply.dispositions]
        yield from find_id_errors(expected_ids, actual_ids, "disposition")
        yield from reply.find_revision_errors(
            self.plan, reply.dispositions, is_locked=self.is_locked
        )
        reversed_ids = {decision.reverses for decision in reply.decisions}
        for decision_id in self.contested:
            if decision_id not in reversed_ids:
                yield f"{decision_id} is contested: reverse it with its safest interpretation"


class Hedge(Disposition):
    """A reservation that the author has about its plan, with the author's own disposition."""

    doubt: Text
    decision: str | None = Field(None, description="The id of the decision in doubt, if any")


class SelfAssessmentReply(RevisionReply):
    proud: bool
    answer: Text
    hedges: list[Hedge]


class RunSelfAssessment(
    UltimateJob[SelfAssessmentReply, SelfAssessmentReply], name="ultimate.self-assessment"
):
    """The pride gate: the author's last assessment and revision before the plan is locked."""

    task_type = "pride"
    template = "modes/ultimate/prompts/pride.md"

    plan: PlanContext
    settled: tuple[str, ...]  # The ids of the decisions that replaced contested ones.

    @override
    def validate_reply(
        self, context: UltimateContext, parsed: ParsedReply[SelfAssessmentReply]
    ) -> SelfAssessmentReply:
        raise_for_errors(self._find_errors(parsed.reply))
        return parsed.reply

    def _find_errors(self, reply: SelfAssessmentReply) -> Iterator[str]:
        yield from reply.find_revision_errors(self.plan, reply.hedges, is_locked=False)
        if not reply.proud and not reply.hedges:
            yield "`proud` is false, so list the reasons in `hedges`"
        hedged_ids = {hedge.decision for hedge in reply.hedges}
        for active in list_active_decisions(self.plan.decisions):
            if active.confidence == "low" and active.id not in hedged_ids:
                yield f"{active.id} has low confidence, so it needs a hedge"
        for decision in reply.decisions:
            if decision.reverses in self.settled:
                yield f"{decision.reverses} replaced a contested decision, so do not reverse it"
