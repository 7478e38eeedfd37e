"""The audit of the plan, or of the large deviations from a locked plan."""

from typing import Annotated, Any, Literal, get_args, override

from pydantic import BeforeValidator, Field

from relook.engine.values import Text
from relook.workflows.core.agent_job import ParsedReply
from relook.workflows.core.replies import ReplyModel, make_reply_error
from relook.workflows.modes.ultimate.base_job import UltimateContext
from relook.workflows.modes.ultimate.comments import ReviewComment
from relook.workflows.modes.ultimate.reviewer_job import (
    DecisionGrade,
    ReviewerJob,
    ReviewerReply,
    ReviewerResult,
)

FlawKind = Literal[
    "fatal-flaw", "input-dimensioned-hack", "missing", "verification-gap", "alternative"
]


def _normalize_kind(value: object) -> str:
    """Return the kind that `value` spells, or else "missing", so that the flaw is not dropped."""
    kind = "-".join(str(value).lower().replace("_", " ").split())
    return kind if kind in get_args(FlawKind) else "missing"


class PlanFlaw(ReplyModel):
    kind: Annotated[FlawKind, BeforeValidator(_normalize_kind)]
    text: Text


class AuditReply(ReviewerReply):
    verdict: Literal["SOUND", "REVISE", "REJECT"]
    grades: list[DecisionGrade]
    findings: list[PlanFlaw]
    risks: list[Text] = Field([], description="The three riskiest steps, worst first")


class AuditPlan(ReviewerJob[AuditReply, ReviewerResult], name="ultimate.audit"):
    task_type = "audit"
    template = "modes/ultimate/prompts/audit.md"
    retained_keys = ("findings",)

    to_grade: tuple[str, ...]  # The ids of decisions.
    earlier: tuple[dict[str, Any], ...]  # The comments so far, with their dispositions.
    is_locked: bool

    @override
    def wrap_malformed_text(self, text: str) -> dict[str, Any]:
        return {"kind": "missing", "text": f"A finding in malformed JSON: {text}"}

    @override
    def validate_reply(
        self, context: UltimateContext, parsed: ParsedReply[AuditReply]
    ) -> ReviewerResult:
        reply = parsed.reply
        grades = [grade for grade in reply.grades if grade.decision in self.to_grade]
        if not grades:
            raise make_reply_error(f"grade each of {', '.join(self.to_grade)}")
        parsed.validate_ids(self.to_grade, [grade.decision for grade in grades], "grade")
        comments = [_convert_grade(grade) for grade in grades if grade.verdict != "sound"]
        comments += [ReviewComment(kind=flaw.kind, text=flaw.text) for flaw in reply.findings]
        return self._build_result(context, parsed, comments, grades=grades, risks=reply.risks)


def _convert_grade(grade: DecisionGrade) -> ReviewComment:
    return ReviewComment(kind="decision", text=f"{grade.decision}, {grade.verdict}: {grade.reason}")
