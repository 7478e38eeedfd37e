"""The verification job: a fresh worker tries to refute each finding."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, cast, override

from pydantic_core import to_json

from relook.adapters.executors.messages import AgentResponse
from relook.adapters.providers.base import Access
from relook.engine.failures import Failure
from relook.engine.run import RunView
from relook.engine.values import Value, replace_fields
from relook.workflows.caching.cacheable_job import CacheableJob
from relook.workflows.caching.dependencies import CacheItem, Referrers
from relook.workflows.core.agent_job import ParsedReply
from relook.workflows.core.context import JobContext
from relook.workflows.core.criteria import list_criteria
from relook.workflows.core.replies import Reply
from relook.workflows.core.run_config import RunConfig
from relook.workflows.core.text import format_count
from relook.workflows.findings.tracking import TrackedFinding
from relook.workflows.findings.verdicts import (
    NO_RUN_OBSERVED,
    CodeVerdictClaim,
    Verdict,
    VerdictClaim,
    VerdictStatus,
    grade_verdict,
    make_unanswered_verdict,
)
from relook.workflows.review.attribution import Attribution
from relook.workflows.review.change_evidence import select_change_excerpts
from relook.workflows.review.intent import build_intent_fields

VERIFY_BATCH_SIZE = 12
# For a batch's claims and the excerpts of the change. With the intent and the project's rules at
# their own limits, that keeps a prompt within the size of a partition.
MAX_BATCH_BYTES = 72 << 10
MAX_BATCH_CLAIM_BYTES = 36 << 10
NO_READ_OBSERVED = "the verifier gave a verdict without opening any file"
NO_EVIDENCE = "the quote is not in the file, and the verifier ran nothing"
_MAX_PATHS_SHOWN = 5


class ChangeVerifyReply(Reply):
    verdicts: Sequence[VerdictClaim]


class VerifyReply(ChangeVerifyReply):
    verdicts: Sequence[CodeVerdictClaim]


class VerificationResult(Value):
    verdicts: dict[str, Verdict]  # By finding id. A finding without a usable claim is omitted.
    validation_errors: tuple[str, ...] = ()
    modified_paths: tuple[str, ...] = ()  # The files that the verifier changed in its own tree.


class VerifyJob[ConfigT: RunConfig, ReplyT: Reply, ResultT](CacheableJob[ConfigT, ReplyT, ResultT]):
    """The base class of every job that verifies findings. With `Access.RUN`, it must run them."""

    task_type = "verify"
    template = "review/prompts/verify.md"
    accepts_partial_reply = True

    findings: Sequence[TrackedFinding]

    @property
    @override
    def label(self) -> str:
        return f"verify {format_count(len(self.findings), 'finding')}"

    @override
    def list_subject_paths(self, context: JobContext[ConfigT]) -> list[str]:
        return [tracked.finding.file for tracked in self.findings]

    def get_findings_by_task_id(self) -> dict[str, TrackedFinding]:
        """Return the findings by the ids that the worker sees."""
        return {tracked.id: tracked for tracked in self.findings}

    @property
    def shows_change(self) -> bool:
        """Whether the prompt has the diff, which may be enough for a verdict."""
        return False

    @override
    def build_task(self, context: JobContext[ConfigT]) -> dict[str, Any]:
        findings = self.get_findings_by_task_id().items()
        return {"candidates": [tracked.to_task_item(task_id) for task_id, tracked in findings]}

    @override
    def describe_items(self, context: JobContext[ConfigT]) -> dict[str, object]:
        versions = self.open_cache(context).versions
        return {
            tracked.id: [
                tracked.to_task_item("finding"),
                versions.get(tracked.finding.file),
                list_criteria(context, [tracked.finding.file]),
            ]
            for tracked in self.findings
        }

    @override
    def select_items(self, item_ids: Collection[str]) -> Self:
        findings = tuple(tracked for tracked in self.findings if tracked.id in item_ids)
        return replace_fields(self, findings=findings)

    @override
    def list_assigned_paths(self, context: JobContext[ConfigT]) -> Collection[str]:
        return [tracked.finding.file for tracked in self.findings]

    @override
    def split_result(self, context: JobContext[ConfigT], result: ResultT) -> dict[str, CacheItem]:
        assert isinstance(result, VerificationResult)
        if result.validation_errors or result.modified_paths:
            return {}
        return {
            tracked.id: CacheItem(
                verdict,
                [tracked.finding.file],
                Referrers.ALL,
                depends_on_commit_messages=verdict.status == VerdictStatus.INTENDED,
            )
            for tracked in self.findings
            if (verdict := result.verdicts.get(tracked.id))
            and verdict.answered
            and verdict.unresolved_reason != "blocked_by_the_environment"
        }

    @override
    def join_values(self, values: Mapping[str, Any]) -> ResultT:
        return cast(ResultT, VerificationResult.model_validate({"verdicts": values}))

    def grade_claims(self, parsed: ParsedReply[ChangeVerifyReply]) -> VerificationResult:
        """Grade each claim of the reply against the provider's event stream."""
        findings, must_run = self.get_findings_by_task_id(), self.access == Access.RUN
        verdicts = {}
        for claim in parsed.reply.verdicts:
            if tracked := findings.get(claim.candidate):
                executed = parsed.response.commands
                verdict = grade_verdict(claim, tracked.finding, executed, must_run=must_run)
                if must_run and not verdict.answered:
                    error = f"{claim.candidate}: {NO_RUN_OBSERVED}; run it, and copy it exactly"
                    parsed.reject_item(error)
                elif _lacks_evidence(parsed.response, tracked, verdict):
                    verdict = make_unanswered_verdict(NO_EVIDENCE)
                elif self._is_unfounded(parsed.response, tracked, verdict):
                    parsed.reject_item(f"{claim.candidate}: {NO_READ_OBSERVED}; read the code")
                    verdict = make_unanswered_verdict(NO_READ_OBSERVED)
                verdicts[claim.candidate] = verdict
        claimed_ids = [claim.candidate for claim in parsed.reply.verdicts]
        return self.build_result(parsed, claimed_ids, verdicts)

    def _is_unfounded(
        self, response: AgentResponse, tracked: TrackedFinding, verdict: Verdict
    ) -> bool:
        """Return whether the events prove that the verifier decided without seeing the code."""
        has_read_lines = any(read.last_line != 0 for read in response.file_reads)  # 0 if missing.
        has_read_nothing = response.has_all_reads and not (
            has_read_lines or response.search_patterns
        )
        has_code_in_prompt = self.shows_change and tracked.location.quote_check != "not-found"
        is_decided = verdict.status != VerdictStatus.UNRESOLVED
        return is_decided and has_read_nothing and not has_code_in_prompt

    def build_result(
        self, parsed: ParsedReply[Any], claimed_ids: Sequence[str], verdicts: dict[str, Verdict]
    ) -> VerificationResult:
        """Keep those `verdicts`, by task id, whose id occurs exactly once in `claimed_ids`."""
        findings = self.get_findings_by_task_id()
        valid_ids = parsed.validate_ids(findings, claimed_ids, "verdict")
        valid_verdicts = {
            findings[task_id].id: verdict
            for task_id, verdict in verdicts.items()
            if task_id in valid_ids
        }
        if modified_paths := parsed.response.modified_paths:
            shown_paths = ", ".join(modified_paths[:_MAX_PATHS_SHOWN])
            note = f"the verifier had changed {shown_paths} in its copy"
            valid_verdicts = {key: value.append_note(note) for key, value in valid_verdicts.items()}
        return VerificationResult(
            verdicts=valid_verdicts,
            validation_errors=tuple(parsed.validation_errors),
            modified_paths=modified_paths,
        )


class VerifyFindings(VerifyJob[RunConfig, ChangeVerifyReply, VerificationResult], name="verify"):
    """Verifies findings about the change from `base` to `commit`."""

    template = "review/prompts/verify_change.md"

    base: str | None = None  # None if the findings are not about a change.

    @property
    @override
    def shows_change(self) -> bool:
        return self.base not in (None, self.commit)

    @override
    def build_task(self, context: JobContext[RunConfig]) -> dict[str, Any]:
        change = None
        if self.base and self.base != self.commit:
            findings = [tracked.located_finding for tracked in self.findings]
            max_bytes = MAX_BATCH_BYTES - sum(map(_measure_claim, self.findings))
            change = select_change_excerpts(context, self.base, self.commit, findings, max_bytes)
        return super().build_task(context) | build_intent_fields(context) | {"change": change}

    @override
    def validate_reply(
        self, context: JobContext[RunConfig], parsed: ParsedReply[ChangeVerifyReply]
    ) -> VerificationResult:
        result = self.grade_claims(parsed)
        verdicts = {
            tracked.id: _validate_intent(
                tracked, self._validate_attribution(context, tracked, result.verdicts[tracked.id])
            )
            for tracked in self.findings
            if tracked.id in result.verdicts
        }
        return replace_fields(result, verdicts=verdicts)

    def _validate_attribution(
        self, context: JobContext[RunConfig], tracked: TrackedFinding, verdict: Verdict
    ) -> Verdict:
        """Count a real defect as confirmed if it is called pre-existing, but cannot be."""
        if verdict.status != VerdictStatus.PREEXISTING:
            return verdict
        if self.base and self.base != self.commit:
            attribution = Attribution(context, self.role_name, self.base, self.commit)
            if not attribution.is_new_code(tracked.finding):
                return verdict
            verdict = verdict.append_note("called pre-existing, but the base lacks the quoted code")
        return replace_fields(verdict, status=VerdictStatus.CONFIRMED)


def _validate_intent(tracked: TrackedFinding, verdict: Verdict) -> Verdict:
    """Leave an `intended` blocker to the user, because the change's author states the intent."""
    if verdict.status != VerdictStatus.INTENDED or tracked.finding.severity != "blocker":
        return verdict
    return replace_fields(
        verdict.append_note("called intended, but only you can accept a blocker"),
        status=VerdictStatus.UNRESOLVED,
        unresolved_reason="needs_a_product_decision",
    )


def create_verify_jobs(
    role_name: str, commit: str, findings: Iterable[TrackedFinding], *, base: str | None = None
) -> list[VerifyFindings]:
    """Return jobs that verify `findings` at `commit`, with nearby findings in one batch.

    With `base`, the verifier is shown the change from it, and the change's intent.
    """
    ordered = sorted(findings, key=lambda item: (item.finding.file, item.finding.line_start))
    return [
        VerifyFindings(role_name=role_name, commit=commit, findings=batch, base=base)
        for batch in _split_into_batches(ordered)
    ]


def _lacks_evidence(response: AgentResponse, tracked: TrackedFinding, verdict: Verdict) -> bool:
    """Return whether only a model's word confirms an invented quote. An API's model may be tiny."""
    is_misquoted = tracked.location.quote_check == "not-found"
    return response.has_all_reads and is_misquoted and verdict.status.is_established


def _split_into_batches(findings: Iterable[TrackedFinding]) -> Iterator[tuple[TrackedFinding, ...]]:
    batch: list[TrackedFinding] = []
    batch_bytes = 0
    for tracked in findings:
        claim_bytes = _measure_claim(tracked)
        is_full = (
            len(batch) == VERIFY_BATCH_SIZE or batch_bytes + claim_bytes > MAX_BATCH_CLAIM_BYTES
        )
        if batch and is_full:
            yield tuple(batch)
            batch, batch_bytes = [], 0
        batch.append(tracked)
        batch_bytes += claim_bytes
    if batch:
        yield tuple(batch)


def _measure_claim(tracked: TrackedFinding) -> int:
    """Return the size in bytes of `tracked` in a prompt."""
    return len(to_json(tracked.to_task_item()))


def iterate_verdicts(run: RunView[Any]) -> Iterator[tuple[TrackedFinding, Verdict, str]]:
    """Yield each finding that the current state verified, its verdict, and the verified commit."""
    for job in run.jobs(VerifyFindings):
        if not isinstance(result := run.result(job), Failure):
            for finding_id, verdict in sorted(result.verdicts.items()):
                yield run.noted(TrackedFinding, finding_id), verdict, job.commit
