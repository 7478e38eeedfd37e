"""The job in which a worker fixes findings."""

from typing import Any, override

from pydantic import Field

from relook.engine.values import Value
from relook.workflows.core.agent_job import ParsedReply
from relook.workflows.core.check_result import CheckResult
from relook.workflows.core.context import JobContext
from relook.workflows.core.replies import Reply
from relook.workflows.core.run_config import RunConfig
from relook.workflows.editing.commits import format_commit_message
from relook.workflows.editing.editor import EditJob, EditResult, get_edits
from relook.workflows.findings.reproducers import Reproducer
from relook.workflows.findings.tracking import TrackedFinding
from relook.workflows.review.intent import build_intent_fields


class FixReply(Reply):
    summary: str = Field(description="What you changed and why, or why you changed nothing")
    undoes_intent: str | None = Field(
        None, description="If your repair undoes what the author says they intend: cite the words"
    )


class FailedRepair(Value):
    """An earlier fix, after which the finding's reproducer still failed."""

    summary: str
    output: str


class FixJob(EditJob[RunConfig, FixReply, EditResult], name="fix"):
    task_type = "fix"
    template = "editing/prompts/fix.md"

    findings: tuple[TrackedFinding, ...]
    regressed_checks: tuple[CheckResult, ...] = ()  # By an earlier try, which is then `commit`.
    advice: str = ""  # Such as the reason that the user gave to unpark the finding.
    write_set: tuple[str, ...] | None = None  # If set, the only files that may change.
    reproducers: dict[str, Reproducer] = {}  # By finding id.
    failed_repair: FailedRepair | None = None

    @property
    @override
    def label(self) -> str:
        return f"fix {self._format_ids()} in {self.findings[0].finding.file}"

    @property
    @override
    def target_paths(self) -> tuple[str, ...]:
        return tuple(tracked.finding.file for tracked in self.findings)

    @override
    def build_task(self, context: JobContext[RunConfig]) -> dict[str, Any]:
        return {
            **build_intent_fields(context),
            "checks": self.checks,
            "findings": [tracked.to_task_item() for tracked in self.findings],
            "broke": self.regressed_checks,
            "advice": self.advice,
            "write_set": self.write_set,
            "reproducers": self.reproducers,
            "failed_repair": self.failed_repair,
        }

    @override
    def validate_reply(
        self, context: JobContext[RunConfig], parsed: ParsedReply[FixReply]
    ) -> EditResult:
        reply = parsed.reply
        return EditResult(
            summary=reply.summary,
            edits=get_edits(parsed),
            undone_intent=(reply.undoes_intent or "").strip(),
        )

    @override
    def build_commit_message(self, result: EditResult) -> str:
        findings = [tracked.finding for tracked in self.findings]
        subject = f"Fix {self._format_ids()}: {findings[0].consequence}"
        failures = (f"{finding.source_location}: {finding.failure}" for finding in findings)
        return format_commit_message(subject, *failures, result.summary)

    def _format_ids(self) -> str:
        return ", ".join(tracked.id for tracked in self.findings)
