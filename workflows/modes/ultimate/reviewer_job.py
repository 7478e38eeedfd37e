"""What the plan audit and the implementation review share: their base class and their result."""

import json
import posixpath
from collections.abc import Sequence
from typing import Any, Literal, override

from pydantic import Field

from relook.engine.failures import Kind, RecoveryAction
from relook.engine.values import Text, Value
from relook.workflows.core.agent_job import ParsedReply
from relook.workflows.core.replies import Reply, ReplyModel, make_reply_error
from relook.workflows.modes.ultimate.base_job import UltimateContext, UltimateJob
from relook.workflows.modes.ultimate.claims import Grade
from relook.workflows.modes.ultimate.comments import ReviewComment
from relook.workflows.modes.ultimate.config import REVIEWER
from relook.workflows.modes.ultimate.plan import DecisionRisk
from relook.workflows.modes.ultimate.plan_history import PlanContext

# After one of these, the reviewer is absent: a retry cannot help, and the author reviews instead.
ABSENCE_FAILURES = (Kind.MISSING_PROGRAM, Kind.NO_LOGIN, Kind.UNKNOWN_MODEL)
PASSING_VERDICTS = (None, "SOUND", "SHIP")

RepositoryAccess = Literal["ok", "blocked", "unverified"]


class DecisionGrade(DecisionRisk):
    decision: str = Field(description="Its id")
    verdict: Literal["sound", "revisit", "wrong"]
    reason: Text


class ClaimRegrade(ReplyModel):
    claim: str = Field(description="Its id")
    grade: Grade


class ReviewerReply(Reply):
    """A subclass adds `verdict`."""

    summary: str = Field("", description="Your verdict's reason, in one sentence")
    could_open_files: bool = True


class ReviewerResult(Value):
    verdict: str | None
    summary: str
    repository_access: RepositoryAccess
    reply_json: str  # The reply as the worker returned it.
    validation_errors: tuple[str, ...]  # One for each item that was dropped from the reply.
    comments: tuple[ReviewComment, ...]

    # Only a plan audit sets these.
    risks: tuple[str, ...] = ()
    grades: tuple[DecisionGrade, ...] = ()

    # Only an implementation review sets these. The mappings have the reason for each path.
    regrades: tuple[ClaimRegrade, ...] = ()
    assigned_files: tuple[str, ...] = ()
    unreviewed_files: dict[str, str] = {}
    skipped_files: dict[str, str] = {}


class ReviewerJob[ReplyT: ReviewerReply, ResultT](UltimateJob[ReplyT, ResultT]):
    """A job of the reviewer. If the reviewer fails, the author repeats it as a self-audit."""

    retry_budget = "dispatch-retries"
    accepts_partial_reply = True

    plan: PlanContext

    @property
    @override
    def label(self) -> str:
        return self.task_type if self.role_name == REVIEWER else "self-audit"

    @override
    def get_recovery_action(self, kind: Kind) -> RecoveryAction:
        if self.role_name == REVIEWER and kind in ABSENCE_FAILURES:
            return RecoveryAction.GIVE_UP
        return super().get_recovery_action(kind)

    def _build_result(
        self,
        context: UltimateContext,
        parsed: ParsedReply[Any],
        comments: Sequence[ReviewComment],
        **other_fields: Any,
    ) -> ReviewerResult:
        """Return the result, or reject a reply that has a negative verdict and no `comments`."""
        verdict = parsed.reply.verdict
        if verdict not in PASSING_VERDICTS and not comments:
            raise make_reply_error(f"the verdict {verdict} needs a finding that names the flaw")
        return ReviewerResult(
            verdict=verdict,
            summary=parsed.reply.summary,
            repository_access=self._detect_repository_access(context, parsed),
            reply_json=json.dumps(parsed.response.reply, indent=2) + "\n",
            validation_errors=tuple(parsed.validation_errors),
            comments=tuple(comments),
            **other_fields,
        )

    def _detect_repository_access(
        self, context: UltimateContext, parsed: ParsedReply[ReplyT]
    ) -> RepositoryAccess:
        """Trust a reply that reports no access. Otherwise, only the event stream counts."""
        response = parsed.response
        if not parsed.reply.could_open_files:
            return "blocked"
        if response.commands is None:
            return "unverified"
        read_paths = map(posixpath.normpath, response.files_read)
        has_read_file = any(
            context.read_lines(self.commit, path) is not None for path in read_paths
        )
        has_run_command = any(command.exit_code == 0 for command in response.commands)
        return "ok" if has_read_file or has_run_command else "blocked"
