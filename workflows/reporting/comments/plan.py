"""Compares a report with the comments that are already posted, and lists what must change.

The plan depends only on the report and the pull request, so an interrupted post is completed by
planning again, on any machine.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from relook.adapters.forges.model import Anchor, Draft, Thread
from relook.adapters.git.unified_diff import FileDiff
from relook.engine.values import replace_fields
from relook.workflows.findings.dismissals import find_dismissal_reason
from relook.workflows.findings.location import NO_LOCATION
from relook.workflows.findings.matching import compute_match_score
from relook.workflows.findings.status import FindingStatus
from relook.workflows.reporting.comments.anchors import DiffIndex
from relook.workflows.reporting.comments.bodies import render_closed_comment, render_finding_comment
from relook.workflows.reporting.comments.markers import FindingMarker, MarkedThread, select_identity
from relook.workflows.reporting.comments.markup import escape_comment_text
from relook.workflows.reporting.comments.posted_report import PostedFinding, PostedReport
from relook.workflows.reporting.comments.replies import DismissalReply, collect_claims

MAX_OPEN_COMMENT_COUNT = 50

type FindingThread = MarkedThread[FindingMarker]


class CommentEdit(NamedTuple):
    thread: Thread
    body: str


@dataclass
class CommentPlan:
    drafts: list[tuple[PostedFinding, Draft]] = field(default_factory=list)
    updates: list[CommentEdit] = field(default_factory=list)
    closures: list[CommentEdit] = field(default_factory=list)  # Their threads are resolved too.
    open_findings: list[PostedFinding] = field(default_factory=list)
    listed_findings: list[PostedFinding] = field(default_factory=list)  # Those with no comment.
    newly_dismissed_count: int = 0  # Of the findings that the report has as open.
    unchecked_count: int = 0  # Open comments on which the report has no evidence.


class CommentPlanner:
    """Plans the inline comments for `report` on a pull request whose head is the commit `head`.

    `replies` are the dismissals by users with write access. `get_suggestion_language` is the
    forge's method of that name. `omits_commits` is whether the run's change starts after the pull
    request's first commit, as that of a pre-push hook can.
    """

    def __init__(
        self,
        report: PostedReport,
        head: str,
        file_diffs: Iterable[FileDiff],
        replies: Sequence[DismissalReply],
        get_suggestion_language: Callable[[Anchor], str | None],
        *,
        omits_commits: bool,
    ) -> None:
        self._omits_commits = omits_commits
        self._report = report
        self._head = head
        self._is_current = report.posting.commit == head
        self._diff = DiffIndex(file_diffs, has_same_lines=self._is_current and not report.head)
        self._replies = {reply.thread_id: reply for reply in replies}
        self._claims = collect_claims(replies)
        self._get_suggestion_language = get_suggestion_language

    def plan_comments(self, threads: Iterable[FindingThread]) -> CommentPlan:
        plan = CommentPlan()
        open_threads = []
        for posted in threads:
            if posted.marker.is_open and (reply := self._replies.get(posted.thread.id)):
                status = _describe_dismissal(reply.to_claim().reason)
                plan.closures.append(_close_comment(posted, status))
            elif posted.marker.is_open:
                open_threads.append(posted)

        present = [finding for finding in self._report.findings if finding.is_present]
        findings = [finding for finding in present if not self._find_reply_reason(finding)]
        plan.newly_dismissed_count = len(present) - len(findings)
        matches, unmatched_threads = _match_threads(findings, open_threads)
        closures = list(filter(None, map(self._plan_closure, unmatched_threads)))
        plan.closures += closures
        plan.unchecked_count = len(unmatched_threads) - len(closures)

        free_count = MAX_OPEN_COMMENT_COUNT - (len(open_threads) - len(closures))
        for index, finding in enumerate(findings):
            if index in matches:
                plan.updates += filter(None, [self._plan_update(finding, matches[index])])
            elif not self._report.is_shown(finding):
                continue
            elif len(plan.drafts) < free_count and (draft := self._create_draft(finding)):
                plan.drafts.append((finding, draft))
            else:
                plan.listed_findings.append(finding)
            plan.open_findings.append(finding)
        return plan

    def _find_reply_reason(self, finding: PostedFinding) -> str | None:
        claims = self._claims.get(finding.fingerprint, ())
        return find_dismissal_reason(claims, finding.severity, finding)

    def _plan_closure(self, posted: FindingThread) -> CommentEdit | None:
        """Close the thread of a finding that is not open, if the report is evidence for that."""
        report, finding = self._report, posted.marker.finding
        for other in report.findings:
            if other.fingerprint == finding.fingerprint and other.status == FindingStatus.DISMISSED:
                return _close_comment(posted, _describe_dismissal(other.reason))
        if self._is_current and report.outcome and self._is_fixed(finding):
            status = f"**Resolved:** the review of {self._head[:12]} does not report this."
            return _close_comment(posted, status)
        return None

    def _is_fixed(self, finding: PostedFinding) -> bool:
        """Return whether the run would have reported the earlier `finding` if it still existed."""
        report = self._report
        if finding.file in report.unread:
            return False
        if finding.file not in report.reviewed:
            return not self._diff.has_file(finding.file)
        providers = set(finding.source_providers)
        has_same_reviewer = not providers or not providers.isdisjoint(report.posting.providers)
        is_rechecked = has_same_reviewer and not self._omits_commits
        return is_rechecked or not self._diff.has_quoted_code(finding)

    def _plan_update(self, finding: PostedFinding, posted: FindingThread) -> CommentEdit | None:
        """Rewrite a comment if a dismissal of it would miss `finding`, or there is a new fix."""
        marker, earlier = posted.marker, posted.marker.finding
        is_covered = (earlier.fingerprint, earlier.severity, earlier.description) == (
            finding.fingerprint,
            finding.severity,
            finding.description,
        )
        has_new_fix = finding.suggestion and not marker.has_suggestion
        if not (self._is_current and finding.is_confirmed) or (is_covered and not has_new_fix):
            return None
        return CommentEdit(
            posted.thread, self._render_comment(finding, marker.commit, marker.line_numbers)
        )

    def _create_draft(self, finding: PostedFinding) -> Draft | None:
        if not finding.is_confirmed:
            return None
        anchor = self._diff.find_suggestion_anchor(finding) or self._diff.find_anchor(finding)
        if not anchor:
            return None
        return Draft(anchor, self._render_comment(finding, self._head, anchor.line_numbers))

    def _render_comment(
        self, finding: PostedFinding, commit: str, line_numbers: tuple[int, int]
    ) -> str:
        """A forge applies a suggestion to its comment's lines, so those must be the fix's."""
        marker = FindingMarker(
            finding=select_identity(finding), commit=commit, line_numbers=line_numbers
        )
        language = None
        anchor = self._diff.find_suggestion_anchor(finding)
        is_applicable = (commit, line_numbers) == (self._head, anchor and anchor.line_numbers)
        if anchor and is_applicable and not finding.removed_from:
            language = self._get_suggestion_language(anchor)
        marker = replace_fields(marker, has_suggestion=bool(finding.suggestion))
        return render_finding_comment(finding, marker, language)


def _match_threads(
    findings: Sequence[PostedFinding], threads: Sequence[FindingThread]
) -> tuple[dict[int, FindingThread], list[FindingThread]]:
    """Return the thread for each index of `findings` that has one, and the remaining threads.

    A reviewer can word a defect differently after a push, which changes its fingerprint.
    """
    scored_pairs = []
    for finding_index, finding in enumerate(findings):
        for thread_index, posted in enumerate(threads):
            earlier = posted.marker.finding
            is_same = finding.fingerprint == earlier.fingerprint
            score = finding.file == earlier.file and compute_match_score(
                (finding, NO_LOCATION), (earlier, NO_LOCATION)
            )
            if is_same or score:
                scored_pairs.append(((is_same, score or (0, 0)), finding_index, thread_index))
    matches: dict[int, FindingThread] = {}
    remaining_threads = dict(enumerate(threads))
    scored_pairs.sort(key=lambda pair: pair[0], reverse=True)
    for _, finding_index, thread_index in scored_pairs:
        if finding_index not in matches and thread_index in remaining_threads:
            matches[finding_index] = remaining_threads.pop(thread_index)
    return matches, list(remaining_threads.values())


def _close_comment(posted: FindingThread, status: str) -> CommentEdit:
    return CommentEdit(posted.thread, render_closed_comment(posted.marker, status))


def _describe_dismissal(reason: str) -> str:
    return f"**Dismissed:** {escape_comment_text(reason)}"
