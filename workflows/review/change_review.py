"""The job that reviews one partition of a change, and what its reviewer is told."""

import operator
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self, override

from pydantic import Field

from relook.engine.run import RunView
from relook.engine.values import Value, replace_fields
from relook.workflows.caching.cacheable_job import CacheableJob
from relook.workflows.caching.dependencies import CacheItem
from relook.workflows.core.agent_job import ParsedReply
from relook.workflows.core.check_result import CheckResult
from relook.workflows.core.context import JobContext
from relook.workflows.core.run_config import RunConfig
from relook.workflows.findings.location import QuoteLocation
from relook.workflows.findings.model import Finding
from relook.workflows.findings.related_changes import compare_blocks
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import REOPENABLE_STATUSES, TrackedFinding
from relook.workflows.review.attribution import Attribution, ChangeFinding
from relook.workflows.review.diffs import format_partition_diff
from relook.workflows.review.file_context import build_file_contexts
from relook.workflows.review.partitions import Partition
from relook.workflows.review.prompt_context import EMPTY_CONTEXT_FIELDS, build_context_fields
from relook.workflows.review.reuse import is_complete_review, join_findings, split_findings
from relook.workflows.review.reviewer import ReviewJob, ReviewReply, ReviewResult


class KnownFinding(Value):
    """A finding that reviewers are told not to raise again."""

    file: str
    line: int
    consequence: str
    status: str
    refuted_commit: str | None = Field(default=None, exclude_if=operator.not_)

    def has_lapsed(self, context: JobContext[RunConfig], commit: str) -> bool:
        """Return whether it was refuted, and `commit` has changed code on which that depended."""
        if not self.refuted_commit or self.refuted_commit == commit:
            return False
        lines = context.read_lines(self.refuted_commit, self.file) or ()
        changed_blocks = compare_blocks(context, self.refuted_commit, commit)
        return bool(changed_blocks.find_related_blocks(self.file, lines, self.line, self.line))


class ReviewContext(Value):
    """What a reviewer is told besides the diff."""

    known_findings: tuple[KnownFinding, ...] = ()
    failing_checks: tuple[CheckResult, ...] = ()
    purpose: str | None = None  # What the change is for, or where to look hardest.


class PartitionReviewJob[ReplyT: ReviewReply, ResultT: ReviewResult](
    ReviewJob[RunConfig, ReplyT, ResultT]
):
    """Reviews the diff of one partition from `base` to `commit`."""

    template = "review/prompts/review.md"

    base: str
    partition: Partition
    review_context: ReviewContext

    @property
    @override
    def label(self) -> str:
        return f"review {self.partition.title}"

    @property
    @override
    def priority(self) -> float:
        return self.partition.size.bytes

    @override
    def list_assigned_files(self, context: JobContext[RunConfig]) -> Sequence[str]:
        return self.partition.files

    @override
    def list_base_commits(self, context: JobContext[RunConfig]) -> Sequence[str]:
        return (self.base,)

    @override
    def build_task(self, context: JobContext[RunConfig]) -> dict[str, Any]:
        patches = context.get_patches(self.base, self.commit)
        task: dict[str, Any] = {
            "files": self.partition.files,
            "diff": format_partition_diff(self.partition, patches),
            "is_partial": self.partition.span is not None,
            "is_document": context.config.target.kind == "files",
            "known": [
                known.model_dump(exclude={"refuted_commit"})
                for known in self.review_context.known_findings
                if not known.has_lapsed(context, self.commit)
            ],
            "failing_checks": self.review_context.failing_checks,
            "purpose": self.review_context.purpose,
        }
        if context.providers[self.role_name].is_agent:
            task |= build_context_fields(context, self.base, self.commit, [self.partition])
        else:
            task |= EMPTY_CONTEXT_FIELDS
            # Static analysis reports on whole files, so it compares them with the base.
            task["base_files"] = self.create_attribution(context).read_base_files(
                self.partition.files
            )
        return task

    def create_attribution(self, context: JobContext[RunConfig]) -> Attribution:
        return Attribution(context, self.role_name, self.base, self.commit)


class ChangeReviewReply(ReviewReply):
    findings: Sequence[ChangeFinding]


class ChangeReviewResult(ReviewResult):
    """Its `findings` are those that the change introduced."""

    preexisting_findings: Sequence[tuple[Finding, QuoteLocation]] = ()


class ReviewPartition(
    CacheableJob[RunConfig, ChangeReviewReply, ChangeReviewResult],
    PartitionReviewJob[ChangeReviewReply, ChangeReviewResult],
    name="review",
):
    @override
    def validate_reply(
        self, context: JobContext[RunConfig], parsed: ParsedReply[ChangeReviewReply]
    ) -> ChangeReviewResult:
        fields = dict(self.assess_review(context, parsed))
        introduced, preexisting = self.create_attribution(context).split_findings(
            fields.pop("findings")
        )
        return ChangeReviewResult(**fields, findings=introduced, preexisting_findings=preexisting)

    @override
    def describe_shared_inputs(self, context: JobContext[RunConfig]) -> object:
        is_document = context.config.target.kind == "files"
        return [is_document, self.review_context.failing_checks, self.review_context.purpose]

    @override
    def describe_items(self, context: JobContext[RunConfig]) -> dict[str, object]:
        """Leave out the commit messages, so that rewording a commit invalidates nothing."""
        paths, review_context = self.partition.files, self.review_context
        versions = self.open_cache(context).versions
        patches = context.get_patches(self.base, self.commit)
        file_contexts = build_file_contexts(context, self.base, self.commit, paths)
        return {
            path: {
                "file": [path, versions.get(path), self.partition.span],
                "diff": format_partition_diff(self.partition.select_files([path]), patches),
                "context": file_contexts[path].digest,
                "known": [known for known in review_context.known_findings if known.file == path],
            }
            for path in paths
        }

    @override
    def select_items(self, item_ids: Collection[str]) -> Self:
        return replace_fields(self, partition=self.partition.select_files(item_ids))

    @override
    def list_assigned_paths(self, context: JobContext[RunConfig]) -> Collection[str]:
        return self.partition.files

    @override
    def split_result(
        self, context: JobContext[RunConfig], result: ChangeReviewResult
    ) -> dict[str, CacheItem]:
        if not is_complete_review(result):
            return {}
        findings = [
            *((located, False) for located in result.findings),
            *((located, True) for located in result.preexisting_findings),
        ]
        return split_findings(self.open_cache(context).graph, self.partition.files, findings)

    @override
    def join_values(self, values: Mapping[str, Any]) -> ChangeReviewResult:
        findings = join_findings(values.values())
        return ChangeReviewResult(
            findings=[located for located, is_preexisting in findings if not is_preexisting],
            preexisting_findings=[
                located for located, is_preexisting in findings if is_preexisting
            ],
            unreviewed_files={},
        )


def list_known_findings(run: RunView[Any]) -> tuple[KnownFinding, ...]:
    """Return the findings that a reviewer need not raise. A fixed one is not: it may be back."""
    return tuple(
        KnownFinding(
            file=tracked.finding.file,
            line=tracked.finding.line_start,
            consequence=tracked.finding.consequence,
            status=tracked.status,
            refuted_commit=tracked.verified_commit
            if tracked.status == FindingStatus.REFUTED
            else None,
        )
        for tracked in run.list_records(TrackedFinding)
        if tracked.status not in REOPENABLE_STATUSES
    )
