"""Renders the one comment that summarizes the latest review of a pull request."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from relook.workflows.core.spend import format_spend
from relook.workflows.core.text import format_count
from relook.workflows.findings.status import FindingStatus
from relook.workflows.reporting.comments.markers import (
    SummaryMarker,
    format_marker,
    select_identity,
)
from relook.workflows.reporting.comments.markup import escape_comment_text
from relook.workflows.reporting.comments.plan import CommentPlan
from relook.workflows.reporting.comments.posted_report import (
    PostedFinding,
    PostedReport,
)
from relook.workflows.reporting.comments.replies import DismissalReply, compute_dismissal_key

MAX_BODY_LENGTH = 60_000  # GitHub's limit, the lowest, is 65,536 characters.
MAX_ITEM_COUNT = 100  # In each list.
_MAX_ITEM_LENGTH = 300


@dataclass(frozen=True)
class Summary:
    report: PostedReport
    head: str  # The pull request's current head.
    plan: CommentPlan
    replies: Sequence[DismissalReply]
    omits_commits: bool  # Whether the run reviewed only the pull request's later commits.

    def render_comment(self) -> str:
        """Return the comment. Its lists are shortened until it fits every forge's limit."""
        # A dismissal names its finding by a key, so the marker must keep that finding.
        dismissed = {
            compute_dismissal_key(reply.finding): reply.finding
            for reply in self.replies
            if reply.thread_id is None
        }
        retained = list(dismissed.values())
        item_count = MAX_ITEM_COUNT
        while len(body := self._render_body(item_count, retained)) > MAX_BODY_LENGTH:
            if item_count:
                item_count //= 2
            else:
                retained = retained[1:]
        return body

    def _render_body(self, item_count: int, retained: Sequence[PostedFinding]) -> str:
        report = self.report
        listed = self.plan.listed_findings[:item_count]
        findings = list(map(select_identity, [*retained, *listed]))
        outcome = escape_comment_text(report.outcome or "unfinished")
        paragraphs = [
            format_marker(SummaryMarker(commit=report.posting.commit, findings=findings)),
            f"### relook {escape_comment_text(report.mode)}: {outcome}",
            *self._describe_state(),
            *self._list_findings(listed),
            *self._list_intended_findings(item_count),
            *self._list_unread_files(item_count),
            f"<sub>Spend: {format_spend(report.spend)}.</sub>",
        ]
        return "\n\n".join(paragraphs)

    def _describe_state(self) -> Iterator[str]:
        report, plan = self.report, self.plan
        severity_counts = Counter(finding.severity for finding in plan.open_findings)
        counts = ", ".join(f"{count} {severity}" for severity, count in severity_counts.items())
        dismissed_count = plan.newly_dismissed_count + sum(
            finding.status == FindingStatus.DISMISSED for finding in report.findings
        )
        yield (
            f"Reviewed {format_count(len(report.reviewed), 'file')}"
            f" at {report.posting.commit[:12]}. Open findings: {counts or 'none'}."
            + (f" Dismissed: {dismissed_count}." if dismissed_count else "")
            + (f" Skipped: {format_count(len(report.skipped), 'file')}." if report.skipped else "")
        )
        if not report.outcome:
            yield "**The run has not finished, so this is partial.**"
        if self.omits_commits:
            yield "**This review omits the pull request's earlier commits.**"
        if plan.unchecked_count:
            yield f"Earlier comments that were not rechecked stay open: {plan.unchecked_count}."
        if report.head:
            yield "The outcome includes the run's own fixes, which this pull request does not have."
        if report.posting.commit != self.head:
            yield f"**The head has moved to {self.head[:12]}, which this review does not cover.**"
        if plan.newly_dismissed_count:
            yield "The outcome predates a dismissal. The next review takes that into account."

    def _list_findings(self, listed: Sequence[PostedFinding]) -> Iterator[str]:
        if total_count := len(self.plan.listed_findings):
            yield "#### Findings without an inline comment"
            yield _format_list(list(map(_describe_finding, listed)), total_count)
            yield "To dismiss one, comment `relook dismiss KEY: REASON` with its key."

    def _list_intended_findings(self, item_count: int) -> Iterator[str]:
        """The author's own text waives these findings, so a maintainer must see them."""
        findings = [item for item in self.report.findings if item.status == FindingStatus.INTENDED]
        if findings:
            yield "#### Behavior that the description or a commit message declares as intended"
            items = [
                escape_comment_text(f"{item.source_location}: {item.consequence}", _MAX_ITEM_LENGTH)
                for item in findings[:item_count]
            ]
            yield _format_list(items, len(findings))

    def _list_unread_files(self, item_count: int) -> Iterator[str]:
        if unread := self.report.unread:
            yield "#### Files that nobody read"
            items = [
                escape_comment_text(f"{path}: {reason}", _MAX_ITEM_LENGTH)
                for path, reason in list(unread.items())[:item_count]
            ]
            yield _format_list(items, len(unread))


def _describe_finding(finding: PostedFinding) -> str:
    label = finding.severity if finding.is_confirmed else f"{finding.severity}, not confirmed"
    location, consequence, failure = (
        escape_comment_text(text, _MAX_ITEM_LENGTH)
        for text in (finding.source_location, finding.consequence, finding.failure)
    )
    key = compute_dismissal_key(finding)
    return f"`{key}` **{label}** {location}: {consequence}\n  - Failure: {failure}"


def _format_list(items: Sequence[str], total_count: int) -> str:
    lines = [f"- {item}" for item in items]
    if omitted_count := total_count - len(items):
        lines.append(f"- {omitted_count:,} more, in the run's report")
    return "\n".join(lines)
