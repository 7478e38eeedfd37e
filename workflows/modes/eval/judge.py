"""The job in which a model matches findings to the labels that have no location."""

from collections.abc import Sequence
from typing import Any, override

from pydantic import Field

from relook.adapters.executors.messages import AgentRequest
from relook.engine.failures import Kind, RecoveryAction
from relook.engine.jobs import Attempt
from relook.engine.values import Value
from relook.workflows.core.agent_job import AgentJob, ParsedReply
from relook.workflows.core.context import JobContext
from relook.workflows.core.replies import Reply, ReplyModel, make_reply_error
from relook.workflows.core.text import format_count, truncate_text
from relook.workflows.findings.tracking import TrackedFinding
from relook.workflows.modes.eval.config import EvalRunConfig
from relook.workflows.modes.eval.jobs import isolate_request, select_recovery_action

JUDGE_BATCH_SIZE = 12
MAX_FINDING_BYTES = 2 << 10
MAX_TOTAL_LABEL_BYTES = 64 << 10


class MatchClaim(ReplyModel):
    finding: str = Field(description="The finding's id")
    labels: list[str] = Field(description="The id of each label that describes the same problem")


class MatchReply(Reply):
    matches: Sequence[MatchClaim]


class Matches(Value):
    label_indexes: dict[str, tuple[int, ...]]  # By finding id.


class MatchFindings(AgentJob[EvalRunConfig, MatchReply, Matches], name="eval.match"):
    """The judge is not told which reviewer raised `findings`, their verdicts, or labels' kinds."""

    task_type = "match"
    template = "modes/eval/prompts/match.md"

    case_index: int
    reviewer_role: str
    findings: tuple[TrackedFinding, ...]

    @property
    @override
    def label(self) -> str:
        return f"case {self.case_index + 1}: match {format_count(len(self.findings), 'finding')}"

    @override
    def get_recovery_action(self, kind: Kind) -> RecoveryAction:
        return select_recovery_action(kind)

    @override
    def build_request(self, context: JobContext[EvalRunConfig], attempt: Attempt) -> AgentRequest:
        return isolate_request(super().build_request(context, attempt))

    @override
    def build_task(self, context: JobContext[EvalRunConfig]) -> dict[str, Any]:
        labels = context.config.cases[self.case_index].labels
        max_label_bytes = MAX_TOTAL_LABEL_BYTES // len(labels)
        return {
            "labels": [
                {
                    "id": key,
                    "description": truncate_text(labels[index].description, max_label_bytes),
                }
                for key, index in self._get_label_indexes(context).items()
            ],
            "findings": [
                {
                    "id": tracked.id,
                    "location": tracked.finding.source_location,
                    "description": truncate_text(tracked.finding.description, MAX_FINDING_BYTES),
                }
                for tracked in self.findings
            ],
        }

    @override
    def validate_reply(
        self, context: JobContext[EvalRunConfig], parsed: ParsedReply[MatchReply]
    ) -> Matches:
        claims, indexes = parsed.reply.matches, self._get_label_indexes(context)
        finding_ids = [tracked.id for tracked in self.findings]
        parsed.validate_ids(finding_ids, [claim.finding for claim in claims], "match")
        if unknown_ids := {*claim.labels for claim in claims} - indexes.keys():
            raise make_reply_error(f"there is no label with the id {min(unknown_ids)!r}")
        return Matches(
            label_indexes={
                claim.finding: tuple(sorted({indexes[key] for key in claim.labels}))
                for claim in claims
            }
        )

    def _get_label_indexes(self, context: JobContext[EvalRunConfig]) -> dict[str, int]:
        """Return the index of each label without a location, by the id that the judge sees."""
        labels = context.config.cases[self.case_index].labels
        return {f"L{index + 1}": index for index, label in enumerate(labels) if not label.locations}
