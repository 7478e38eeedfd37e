"""The verifiers. Those that run commands share the concurrency group of the scratch trees."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self, override

from pydantic import Field

from relook.adapters.providers.base import Access
from relook.engine.jobs import AnyJob
from relook.engine.values import dump_fields, replace_fields
from relook.workflows.caching.cacheable_job import ReusedResult
from relook.workflows.caching.lookup import create_follow_up_jobs
from relook.workflows.core.agent_job import ParsedReply
from relook.workflows.core.context import JobContext
from relook.workflows.core.replies import CaseInsensitive, Reply, ReplyModel
from relook.workflows.findings.tracking import TrackedFinding
from relook.workflows.findings.verdicts import Verdict, make_unanswered_verdict
from relook.workflows.modes.panel.agent_job import CacheablePanelJob
from relook.workflows.modes.panel.candidates import GAP_STATUS_NAMES, Candidate, assign_task_ids
from relook.workflows.modes.panel.config import PanelConfig
from relook.workflows.modes.panel.probe import Capabilities, Probe
from relook.workflows.review.partitions import MAX_PARTITION_SIZE
from relook.workflows.review.verifier import VerificationResult, VerifyJob, VerifyReply

# Above that of any reader, since idle time in a serial queue of reproductions delays the whole run.
REPRODUCTION_PRIORITY = 2 * MAX_PARTITION_SIZE.bytes + (1 << 20)
_GAP_STATUS_BY_NAME = frozendict({name: status for status, name in GAP_STATUS_NAMES.items()})


class GapClaim(ReplyModel):
    candidate: str = Field(description="The candidate's id")
    status: Annotated[Literal["gap_confirmed", "gap_refuted", "unresolved"], CaseInsensitive]
    rationale: str = ""
    test_first: str | None = Field(None, description="For a real gap: the test to write")
    covered_by: str | None = Field(None, description="For a refuted one: the test that covers it")


class GapReply(Reply):
    verdicts: list[GapClaim]


class PanelVerifyJob[ReplyT: Reply, ResultT](
    CacheablePanelJob[ReplyT, ResultT], VerifyJob[PanelConfig, ReplyT, ResultT]
):
    """Verifies candidates under ids that do not reveal their reader."""

    findings: tuple[Candidate, ...]

    @override
    def get_findings_by_task_id(self) -> dict[str, TrackedFinding]:
        return assign_task_ids(self.findings)

    @override
    def build_task(self, context: JobContext[PanelConfig]) -> dict[str, Any]:
        return {"problem": context.config.job.problem} | super().build_task(context)

    @override
    def attach_result(self, reused: ReusedResult) -> Self:
        """The rest of its batch keeps the unit, so that a failure of that is still retried."""
        return replace_fields(self, reused=reused, unit=f"{self.unit}-cached")


class Verify(PanelVerifyJob[VerifyReply, VerificationResult], name="panel.verify"):
    """Verifies by reading, and queues a reproduction of the candidates that need a run."""

    template = "modes/panel/prompts/verify.md"

    has_shell: bool = False  # If false, its slot cannot reproduce anything.

    @override
    def build_task(self, context: JobContext[PanelConfig]) -> dict[str, Any]:
        access_keys = {"may_run": False, "may_request_run": self.has_shell, "probe": None}
        return super().build_task(context) | access_keys

    @override
    def validate_reply(
        self, context: JobContext[PanelConfig], parsed: ParsedReply[VerifyReply]
    ) -> VerificationResult:
        return self.grade_claims(parsed)

    @override
    def then(self, result: VerificationResult) -> Sequence[AnyJob]:
        findings = tuple(
            candidate
            for candidate in self.findings
            if (verdict := result.verdicts.get(candidate.id))
            and verdict.unresolved_reason == "needs_a_run"
        )
        if not (findings and self.has_shell):
            return super().then(result)
        unit = f"{self.unit}-run"
        job = Reproduce(unit=unit, role_name=self.role_name, commit=self.commit, findings=findings)
        return [*super().then(result), *create_follow_up_jobs(self, [job])]


class Reproduce(Verify, name="panel.reproduce"):
    """Verifies by running commands in a scratch tree."""

    access = Access.RUN
    input_job_type = Probe

    is_parallel: bool = False  # Its slot runs several reproductions at once.

    @property
    @override
    def concurrency_subgroup(self) -> str:
        return self.role_name

    @property
    @override
    def priority(self) -> float:
        return super().priority if self.is_parallel else REPRODUCTION_PRIORITY

    @override
    def build_task(self, context: JobContext[PanelConfig]) -> dict[str, Any]:
        return super().build_task(context) | {"may_run": True}

    @override
    def describe_shared_inputs(self, context: JobContext[PanelConfig]) -> object:
        return [super().describe_shared_inputs(context), context.config.setup]

    @override
    def build_input_fields(self, input_results: Sequence[Capabilities]) -> dict[str, Any]:
        """Return the latest probe's result, which is all `unknown` if no probe succeeded."""
        return {"probe": input_results[-1] if input_results else Capabilities()}


class VerifyGaps(PanelVerifyJob[GapReply, VerificationResult], name="panel.verify-gaps"):
    """Verifies gaps in the tests.

    It has its own prompt, since a worker asked whether the code is wrong would refute every gap.
    """

    task_type = "verify-gaps"
    template = "modes/panel/prompts/verify-gaps.md"

    test_files: tuple[str, ...]

    @override
    def build_task(self, context: JobContext[PanelConfig]) -> dict[str, Any]:
        return super().build_task(context) | {"tests": self.test_files}

    @override
    def validate_reply(
        self, context: JobContext[PanelConfig], parsed: ParsedReply[GapReply]
    ) -> VerificationResult:
        claims = parsed.reply.verdicts
        verdicts = {claim.candidate: _grade_gap_claim(claim) for claim in claims}
        return self.build_result(parsed, [claim.candidate for claim in claims], verdicts)


def _grade_gap_claim(claim: GapClaim) -> Verdict:
    if claim.status == "gap_refuted" and not claim.covered_by:
        note = "the verifier denied the gap, but named no test that covers it"
        return make_unanswered_verdict(note)
    fields = dump_fields(claim, "rationale", "test_first", "covered_by")
    return Verdict(status=_GAP_STATUS_BY_NAME[claim.status], **fields)


# `Reproduce` is last, since its verdict supersedes the one that requested the run.
VERIFY_JOB_TYPES: tuple[type[PanelVerifyJob[Any, VerificationResult]], ...] = (
    Verify,
    VerifyGaps,
    Reproduce,
)
