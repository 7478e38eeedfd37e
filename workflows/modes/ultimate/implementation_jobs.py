"""The author's jobs that edit the private checkout: implement and tweak."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, override

from pydantic import Field

from relook.engine.values import Text
from relook.workflows.core.agent_job import ParsedReply
from relook.workflows.core.approval import ApprovalRecord
from relook.workflows.core.check_result import CheckResult
from relook.workflows.core.replies import (
    Reply,
    ReplyModel,
    find_id_errors,
    make_reply_error,
    raise_for_errors,
)
from relook.workflows.editing.commits import format_commit_message
from relook.workflows.editing.editor import EditJob, EditResult, get_edits
from relook.workflows.findings.model import Finding
from relook.workflows.modes.ultimate.approvals import format_approval, get_unapproved_step_numbers
from relook.workflows.modes.ultimate.base_job import UltimateContext, UltimateJob
from relook.workflows.modes.ultimate.claims import Claim, ClaimObservation, check_claims
from relook.workflows.modes.ultimate.comments import (
    REARCHITECTURE,
    CommentDisposition,
    TrackedComment,
)
from relook.workflows.modes.ultimate.config import UltimateConfig
from relook.workflows.modes.ultimate.plan import Decision
from relook.workflows.modes.ultimate.plan_history import PlanContext, find_reversal_errors
from relook.workflows.modes.ultimate.shell_patterns import list_executed_paths


class Deviation(Decision):
    large: bool = Field(description="The locked plan no longer describes the work")


class StepProgress(ReplyModel):
    step: int = Field(description="Counted from 1")
    status: Literal["done", "changed", "dropped", "blocked", "pending"]
    note: str = ""

    @property
    def is_unbuilt(self) -> bool:
        return self.status in ("dropped", "blocked", "pending")


class EditPassReply(Reply):
    summary: Text = Field(description="What you changed, plainly")
    claims: list[Claim] = []
    deviations: list[Deviation] = []
    applied: list[str] = Field([], description="The ids of the findings that your edits fix")


class EditPassResult(EditResult):
    """The result of either job. Apart from `observations`, its fields are those of the replies."""

    observations: tuple[ClaimObservation, ...]
    deviations: tuple[Deviation, ...]
    applied: tuple[str, ...]
    dispositions: tuple[CommentDisposition, ...] = ()
    steps: tuple[StepProgress, ...] = ()
    hedges: tuple[str, ...] = ()
    hazard: str | None = None


class EditPassJob[ReplyT: EditPassReply, ResultT: EditResult](
    UltimateJob[ReplyT, ResultT], EditJob[UltimateConfig, ReplyT, ResultT]
):
    """One pass of the author over the code, which becomes at most one commit."""

    plan: PlanContext
    findings: tuple[TrackedComment, ...]
    verification: tuple[Claim, ...]  # The plan's checks and earlier claims, all to be run again.
    consents: tuple[ApprovalRecord, ...]
    failing: tuple[CheckResult, ...]

    @property
    @override
    def target_paths(self) -> tuple[str, ...]:
        """The plan's files. The author wrote the plan, so it cannot exempt a check's script."""
        check_scripts = {path for check in self.checks for path in list_executed_paths(check)}
        planned_paths = (path for step in self.plan.blueprint.steps for path in step.files)
        return tuple(path for path in planned_paths if path not in check_scripts)

    @override
    def build_task(self, context: UltimateContext) -> dict[str, Any]:
        return super().build_task(context) | {
            "findings": [comment.to_task_item() for comment in self.findings],
            "consents": [format_approval(approval) for approval in self.consents],
        }

    def _build_result(self, parsed: ParsedReply[ReplyT]) -> EditPassResult:
        """Validate the deviations, and check the claims against the event stream."""
        reply = parsed.reply
        raise_for_errors(find_reversal_errors(reply.deviations, self.plan.decisions))
        claims = [*self.verification, *reply.claims]
        return EditPassResult(
            **reply.model_dump(exclude={"blocked", "claims"}),
            edits=get_edits(parsed),
            observations=check_claims(claims, parsed.response.commands),
        )


class ImplementReply(EditPassReply):
    steps: list[StepProgress]
    hedges: list[Text] = Field([], description="Whatever in the work you are not proud or sure of")
    hazard: str | None = Field(
        None, description="Null, or a destructive or outward-facing step that awaits approval"
    )


class ImplementPlan(EditPassJob[ImplementReply, EditPassResult], name="ultimate.implement"):
    task_type = "implement"
    template = "modes/ultimate/prompts/implement.md"

    is_begun: bool  # The checkout has the edits of an earlier pass.
    may_pause: bool = False  # An audit is left for a large deviation.
    was_paused: bool = False  # The previous pass left steps pending for such an audit.

    @override
    def validate_reply(
        self, context: UltimateContext, parsed: ParsedReply[ImplementReply]
    ) -> EditPassResult:
        raise_for_errors(self._find_step_errors(parsed.reply))
        return self._build_result(parsed)

    @override
    def build_commit_message(self, result: EditPassResult) -> str:
        prefix = ""
        if self.is_begun:
            prefix = "Continue: " if self.was_paused else "Rework: "
        return format_commit_message(prefix + self.plan.frame.restatement, result.summary)

    def _find_step_errors(self, reply: ImplementReply) -> Iterator[str]:
        expected_steps = [f"step {number}" for number, _ in self.plan.blueprint.numbered_steps]
        actual_steps = [f"step {progress.step}" for progress in reply.steps]
        yield from find_id_errors(expected_steps, actual_steps, "status")
        unapproved_numbers = get_unapproved_step_numbers(self.consents)
        has_earlier_deviation = any(decision.phase != "plan" for decision in self.plan.decisions)
        has_deviation = bool(reply.deviations) or has_earlier_deviation
        is_paused = self.may_pause and any(deviation.large for deviation in reply.deviations)
        for progress in reply.steps:
            number, status = progress.step, progress.status
            if status == "pending" and not is_paused:
                yield f"step {number} is pending, but no large deviation awaits an audit: build it"
            elif number in unapproved_numbers:
                if not progress.is_unbuilt:
                    yield f"step {number} was not approved: leave it undone, as `dropped`"
            elif status in ("changed", "dropped") and not has_deviation:
                yield f"step {number} is {status}, so `deviations` needs an entry for it"


class TweakReply(EditPassReply):
    dispositions: list[CommentDisposition]


class ApplyTweaks(EditPassJob[TweakReply, EditPassResult], name="ultimate.tweak"):
    """The author gives each open comment a disposition, and makes the small fixes."""

    task_type = "tweak"
    template = "modes/ultimate/prompts/tweak.md"

    settled: tuple[TrackedComment, ...]  # The review's comments that already have a disposition.
    refuted: tuple[str, ...]  # The author's own commands that fail.

    @override
    def build_task(self, context: UltimateContext) -> dict[str, Any]:
        items = [comment.to_task_item() for comment in self.settled]
        return super().build_task(context) | {"settled": items}

    @override
    def validate_reply(
        self, context: UltimateContext, parsed: ParsedReply[TweakReply]
    ) -> EditPassResult:
        expected_ids = [comment.id for comment in self.findings]
        actual_ids = [disposition.finding for disposition in parsed.reply.dispositions]
        raise_for_errors(find_id_errors(expected_ids, actual_ids, "disposition"))
        if any(deviation.large for deviation in parsed.reply.deviations):
            raise make_reply_error("a tweak must be small: leave a large change undone")
        result = self._build_result(parsed)
        if result.edits.tree != context.workspace.get_tree_id(self.commit):
            raise_for_errors(self._find_edit_errors(context, result))
        return result

    @override
    def build_commit_message(self, result: EditPassResult) -> str:
        return format_commit_message(f"Tweak: {self.plan.frame.restatement}", result.summary)

    def _find_edit_errors(self, context: UltimateContext, result: EditPassResult) -> Iterator[str]:
        """Yield an error for each edit that no accepted comment or failing command justifies."""
        comments = (*self.settled, *self.findings)
        accepted_ids = {comment.id for comment in comments if comment.is_accepted}
        accepted_ids |= {item.finding for item in result.dispositions if item.is_accepted}
        accepted_comments = [comment for comment in comments if comment.id in accepted_ids]
        has_failing_command = bool(self.failing or self.refuted)
        has_accepted_tweak = any(comment.kind != REARCHITECTURE for comment in accepted_comments)
        if not has_failing_command and not has_accepted_tweak:
            yield "you accepted no tweak or defect, so leave the files as they are"
        for comment in comments:
            if not (defect := comment.finding) or comment.id in accepted_ids:
                continue
            # Lines that it shares with an accepted comment may change for that comment.
            may_change = _has_comment_within(defect, accepted_comments)
            if not may_change and self._is_quote_edited(context, defect, result.edits.tree):
                yield f"{comment.id} is not accepted, so its lines must stay as they are"

    def _is_quote_edited(self, context: UltimateContext, defect: Finding, new_tree: str) -> bool:
        """Return whether the quote of `defect` occurs less often in `new_tree` than before."""
        old_count, new_count = (
            "\n".join(context.read_lines(tree, defect.file) or ()).count(defect.quote)
            for tree in (self.commit, new_tree)
        )
        return bool(defect.quote.strip()) and new_count < old_count


def _has_comment_within(defect: Finding, comments: Sequence[TrackedComment]) -> bool:
    line_numbers = range(defect.line_start, defect.line_end + 1)
    return any(comment.file == defect.file and comment.line in line_numbers for comment in comments)
