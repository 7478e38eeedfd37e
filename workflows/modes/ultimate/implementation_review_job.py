"""The review of the code that the author built."""

import posixpath
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from itertools import accumulate
from typing import Any, Literal, override

from pydantic import Field

from relook.engine.values import Text
from relook.workflows.core.agent_job import ParsedReply
from relook.workflows.core.check_result import CheckResult
from relook.workflows.core.replies import ReplyModel, make_reply_error
from relook.workflows.core.text import format_count
from relook.workflows.findings.location import LocatedFinding
from relook.workflows.modes.ultimate.base_job import UltimateContext
from relook.workflows.modes.ultimate.comments import (
    COINCIDENTAL_FIX,
    DEFECT,
    REARCHITECTURE,
    ReviewComment,
)
from relook.workflows.modes.ultimate.config import UltimateConfig
from relook.workflows.modes.ultimate.reviewer_job import (
    ClaimRegrade,
    ReviewerJob,
    ReviewerReply,
    ReviewerResult,
)
from relook.workflows.review.attribution import Attribution, ChangeFinding
from relook.workflows.review.diffs import format_partition_diff, list_hunk_lines
from relook.workflows.review.partitions import Partition
from relook.workflows.review.prompt_context import build_context_fields
from relook.workflows.review.reviewer import ReviewJob, ReviewReply
from relook.workflows.review.scope import Scope, compute_scope

PREEXISTING_DEFECT = "pre-existing-defect"  # A kind of comment that needs no disposition.
MAX_DIFF_BYTES = 400 << 10  # The reviewer reads the rest of a larger change in its snapshot.
UNLISTED_REASON = "the change has too many files for one review; use `relook fix` on the branch"


class SuggestedTweak(ReplyModel):
    file: str
    line: int | None = None
    change: Text


class SuggestedRearchitecture(ReplyModel):
    need: Text
    inside_request: bool


class ImplementationReviewReply(ReviewReply, ReviewerReply):
    findings: list[ChangeFinding] = Field(description="The defects, worst first")
    verdict: Literal["SHIP", "TWEAK", "FIX-FIRST"] | None = None
    drift: list[Text] = []
    coincidental_fixes: list[Text] = []
    regrades: list[ClaimRegrade] = []
    tweaks: list[SuggestedTweak] = []
    rearchitecture: list[SuggestedRearchitecture] = []


class ReviewImplementation(
    ReviewerJob[ImplementationReviewReply, ReviewerResult],
    ReviewJob[UltimateConfig, ImplementationReviewReply, ReviewerResult],
    name="ultimate.review",
):
    template = "modes/ultimate/prompts/review.md"
    retained_keys = ("findings", "drift", "coincidental_fixes", "tweaks", "rearchitecture")

    account: tuple[dict[str, Any], ...]  # The author's summary of each edit pass.
    evidence: tuple[dict[str, Any], ...]
    results: tuple[CheckResult, ...]

    @override
    def list_assigned_files(self, context: UltimateContext) -> tuple[str, ...]:
        return self._compute_scope(context).listed_files

    @override
    def list_base_commits(self, context: UltimateContext) -> list[str]:
        return [context.config.target.head]

    @override
    def get_required_lines(self, context: UltimateContext, path: str) -> Collection[int]:
        """Return the lines of the file's hunks, if the prompt omits any part of its diff."""
        scope = self._compute_scope(context)
        omitted_partitions = scope.partitions[len(_list_shown_partitions(scope)) :]
        if not any(path in partition.files for partition in omitted_partitions):
            return ()
        return list_hunk_lines(context.get_patches(context.config.target.head, self.commit)[path])

    @override
    def build_task(self, context: UltimateContext) -> dict[str, Any]:
        scope = self._compute_scope(context)
        patches = context.get_patches(context.config.target.head, self.commit)
        partitions = _list_shown_partitions(scope)
        diffs = [format_partition_diff(partition, patches) for partition in partitions]
        return super().build_task(context) | {
            **build_context_fields(context, context.config.target.head, self.commit, partitions),
            "files": scope.listed_files,
            "diff": "\n".join(diffs),
            "is_diff_whole": len(diffs) == len(scope.partitions),
        }

    @override
    def validate_reply(
        self, context: UltimateContext, parsed: ParsedReply[ImplementationReviewReply]
    ) -> ReviewerResult:
        assessment = self.assess_review(context, parsed)
        scope = self._compute_scope(context)
        omitted_files = parsed.reply.list_omitted_files(scope.listed_files)
        if omitted_files and len(omitted_files) == len(scope.listed_files):
            # This is not even a partial review, so a self-audit must replace it.
            raise make_reply_error(*parsed.validation_errors)
        for path, reason in scope.unreadable.items():
            parsed.validation_errors.append(f"{path}: {reason}")
        unlisted_files = dict.fromkeys(
            scope.readable_files[len(scope.listed_files) :], UNLISTED_REASON
        )
        if unlisted_files:
            parsed.validation_errors.append(
                f"{format_count(len(unlisted_files), 'file')}: {UNLISTED_REASON}"
            )
        attribution = Attribution(context, self.role_name, context.config.target.head, self.commit)
        introduced, preexisting = attribution.split_findings(dict(assessment)["findings"])
        return self._build_result(
            context,
            parsed,
            list(_build_comments(parsed.reply, introduced, preexisting)),
            regrades=parsed.reply.regrades,
            assigned_files=scope.files,
            unreviewed_files=assessment.unreviewed_files | scope.unreadable | unlisted_files,
            skipped_files=scope.skipped,
        )

    def _compute_scope(self, context: UltimateContext) -> Scope:
        return _compute_cached_scope(context, self.role_name, self.commit)


@lru_cache(maxsize=1)  # `get_required_lines` needs the scope once for each file.
def _compute_cached_scope(context: UltimateContext, role_name: str, commit: str) -> Scope:
    return compute_scope(context, role_name, context.config.target.head, commit)


def _list_shown_partitions(scope: Scope) -> list[Partition]:
    """Return the first partitions, whose diffs together are within `MAX_DIFF_BYTES`."""
    cumulative_sizes = accumulate(partition.size.bytes for partition in scope.partitions)
    return [
        partition
        for partition, total_bytes in zip(scope.partitions, cumulative_sizes, strict=True)
        if total_bytes <= MAX_DIFF_BYTES
    ]


def _build_comments(
    reply: ImplementationReviewReply,
    defects: Iterable[LocatedFinding],
    preexisting_defects: Iterable[LocatedFinding],
) -> Iterator[ReviewComment]:
    for kind, located_findings in ((DEFECT, defects), (PREEXISTING_DEFECT, preexisting_defects)):
        for finding, location in located_findings:
            yield ReviewComment(
                kind=kind,
                text=finding.consequence,
                file=finding.file,
                line=finding.line_start,
                finding=finding,
                location=location,
            )
    for text in reply.coincidental_fixes:
        yield ReviewComment(kind=COINCIDENTAL_FIX, text=text)
    for text in reply.drift:
        yield ReviewComment(kind="drift", text=text)
    for tweak in reply.tweaks:
        path = posixpath.normpath(tweak.file)
        yield ReviewComment(kind="tweak", text=tweak.change, file=path, line=tweak.line)
    for suggestion in reply.rearchitecture:
        yield ReviewComment(
            kind=REARCHITECTURE,
            text=suggestion.need,
            is_outside_request=not suggestion.inside_request,
        )
