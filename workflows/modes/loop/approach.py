"""Has the builder propose a different approach after three unsuccessful rounds."""

from typing import Any, override

from pydantic import Field

from relook.workflows.core.agent_job import AgentJob, ParsedReply
from relook.workflows.core.context import JobContext
from relook.workflows.core.replies import Reply, make_reply_error
from relook.workflows.core.text import normalize_whitespace
from relook.workflows.editing.commits import get_head_checkpoint
from relook.workflows.modes.loop.build_context import Approach, BuildContext
from relook.workflows.modes.loop.config import BUILDER_ROLE, LoopConfig, LoopRun
from relook.workflows.modes.loop.rounds import Round


class ApproachReply(Reply):
    why_it_failed: str = Field(description="What the attempts so far have in common")
    approach: str = Field(description="What to do instead")


class ReviseApproach(AgentJob[LoopConfig, ApproachReply, Approach], name="loop.reconsider"):
    task_type = "reconsider"
    template = "modes/loop/prompts/reconsider.md"

    build_context: BuildContext
    round_summaries: tuple[str, ...]  # The new approach may repeat none of them.

    @property
    @override
    def label(self) -> str:
        return "reconsider the approach"

    @override
    def build_task(self, context: JobContext[LoopConfig]) -> dict[str, Any]:
        return {"task": context.config.task, **self.build_context.to_task_fields()}

    @override
    def validate_reply(
        self, context: JobContext[LoopConfig], parsed: ParsedReply[ApproachReply]
    ) -> Approach:
        approach = _normalize_text(parsed.reply.approach)
        if not approach or approach in map(_normalize_text, self.round_summaries):
            raise make_reply_error("give an `approach` that differs from every attempt so far")
        return Approach(why_it_failed=parsed.reply.why_it_failed, approach=parsed.reply.approach)


def _normalize_text(text: str) -> str:
    return normalize_whitespace(text).casefold()


def create_approach_jobs(run: LoopRun) -> list[ReviseApproach]:
    job = ReviseApproach(
        role_name=BUILDER_ROLE,
        commit=get_head_checkpoint(run).commit,
        build_context=BuildContext.from_run(run),
        round_summaries=tuple(round_.summary for round_ in run.list_records(Round)),
    )
    return [job]


def record_approach(run: LoopRun) -> None:
    run.note(*run.list_results(ReviseApproach))


def find_failed_revision(run: LoopRun) -> str | None:
    """Return the reason why the builder gave no different approach, or None if it gave one."""
    for _, failure in run.list_failures(ReviseApproach):
        return f"no different approach was found: {failure}"
    return None
