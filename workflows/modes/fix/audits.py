"""Audits, which review the whole change at once: against its requirements, or across files.

Their findings are referred to the user, and never given to the fixer.
"""

from typing import Any, Literal, override

from relook.adapters.executors.messages import CHECKOUT_TREE, CommandRequest, CommandResponse
from relook.engine.failures import Failure, Kind, RecoveryAction
from relook.engine.jobs import AnyJob, Attempt, AttemptJob
from relook.workflows.core.agent_job import ParsedReply
from relook.workflows.core.context import JobContext
from relook.workflows.editing.commits import get_head_checkpoint
from relook.workflows.findings.location import LocatedFinding
from relook.workflows.modes.fix.config import REVIEWER, FixConfig, FixRun
from relook.workflows.review.partitions import MAX_PARTITION_SIZE
from relook.workflows.review.reviewer import ReviewJob, ReviewReply
from relook.workflows.review.scope import compute_scope

INTENT_TIMEOUT_SECONDS = 60
MAX_INTENT_BYTES = 256 << 10
_MAX_ERROR_OUTPUT_LENGTH = 500

AuditOrigin = Literal["intent", "broad"]


class AuditJob(ReviewJob[FixConfig, ReviewReply, list[LocatedFinding]], name="fix.audit"):
    """Reviews the change against `requirements`, or across files if there are none."""

    accepts_partial_reply = False
    template = "modes/fix/prompts/audit.md"

    requirements: str | None = None

    @property
    def origin(self) -> AuditOrigin:
        return "intent" if self.requirements else "broad"

    @property
    @override
    def label(self) -> str:
        return f"{self.origin} review"

    @override
    def list_assigned_files(self, context: JobContext[FixConfig]) -> tuple[str, ...]:
        base = context.config.target.base
        return compute_scope(context, self.role_name, base, self.commit).listed_files

    @override
    def list_base_commits(self, context: JobContext[FixConfig]) -> tuple[str, ...]:
        return (context.config.target.base,)

    @override
    def build_task(self, context: JobContext[FixConfig]) -> dict[str, Any]:
        base = context.config.target.base
        scope = compute_scope(context, self.role_name, base, self.commit)
        files = scope.listed_files
        patches = context.get_patches(base, self.commit)
        diff = "".join(patches[path] for path in files).encode()
        return {
            "kind": self.origin,
            "requirements": self.requirements,
            "files": files,
            "unlisted_file_count": len(scope.readable_files) - len(files),
            "diff": diff[: MAX_PARTITION_SIZE.bytes].decode(errors="ignore"),
            "is_partial": len(diff) > MAX_PARTITION_SIZE.bytes,
        }

    @override
    def validate_reply(
        self, context: JobContext[FixConfig], parsed: ParsedReply[ReviewReply]
    ) -> list[LocatedFinding]:
        return list(self.assess_review(context, parsed).findings)


class FetchIntent(
    AttemptJob[JobContext[FixConfig], CommandRequest, CommandResponse, str], name="fix.fetch-intent"
):
    """Runs the `command` that prints the requirements, and queues the audit against them."""

    commit: str
    command: str

    @property
    @override
    def label(self) -> str:
        return f"intent command {self.command}"

    @property
    @override
    def concurrency_group(self) -> str:
        return CHECKOUT_TREE

    @override
    def build_request(self, context: JobContext[FixConfig], attempt: Attempt) -> CommandRequest:
        config = context.config
        return CommandRequest(
            commit=self.commit,
            command=self.command,
            timeout_seconds=INTENT_TIMEOUT_SECONDS,
            max_output_bytes=MAX_INTENT_BYTES,
            variables={"REVIEW_REF": config.ref, "REVIEW_BASE": config.target.base},
        )

    @override
    def handle_response(
        self, context: JobContext[FixConfig], attempt: Attempt, response: CommandResponse
    ) -> str:
        output = response.stdout.strip()
        if failure := response.failure:
            raise Failure(failure.kind, f"{failure.detail} {output[-_MAX_ERROR_OUTPUT_LENGTH:]}")
        if not output or response.output_bytes > MAX_INTENT_BYTES:
            message = f"it must print the requirements, in at most {MAX_INTENT_BYTES >> 10} KiB"
            raise Failure(Kind.BAD_REPLY, message)
        return output

    @override
    def get_recovery_action(self, kind: Kind) -> RecoveryAction:
        return RecoveryAction.RELAUNCH if kind == Kind.INTERRUPTED else RecoveryAction.STOP

    @override
    def then(self, result: str) -> list[AuditJob]:
        return [AuditJob(role_name=REVIEWER, commit=self.commit, requirements=result)]


def create_audit_jobs(config: FixConfig, commit: str) -> dict[AuditOrigin, AnyJob]:
    """Return the first job of each audit of `commit` that `config` requests, by origin."""
    jobs: dict[AuditOrigin, AnyJob] = {}
    if config.broad:
        jobs["broad"] = AuditJob(role_name=REVIEWER, commit=commit)
    if config.intent:
        jobs["intent"] = AuditJob(role_name=REVIEWER, commit=commit, requirements=config.intent)
    elif config.intent_command:
        jobs["intent"] = FetchIntent(commit=commit, command=config.intent_command)
    return jobs


def create_outstanding_audit_jobs(run: FixRun) -> dict[AuditOrigin, AnyJob]:
    """Return the jobs of the audits that have not succeeded yet. A run needs each audit once."""
    completed_origins = {
        audit.origin
        for audit in run.jobs(AuditJob, all_states=True)
        if not isinstance(run.result(audit), Failure)
    }
    jobs = create_audit_jobs(run.plan, get_head_checkpoint(run).commit)
    return {origin: job for origin, job in jobs.items() if origin not in completed_origins}
