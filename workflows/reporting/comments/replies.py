"""Finds the comments in which users dismiss findings."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from relook.adapters.forges.model import Account, Comment, Thread
from relook.workflows.core.run_config import DismissedClaim, DismissedClaims
from relook.workflows.core.text import format_one_line
from relook.workflows.reporting.comments.markers import PostedComments
from relook.workflows.reporting.comments.posted_report import PostedFinding

MAX_REASON_LENGTH = 500
# Only at the start of a comment, so that quoting a command does not issue it.
_COMMAND = re.compile(
    r"\s*relook dismiss(?: (?P<key>[0-9a-f]{8}))?:\s*(?P<reason>\S.*)", re.IGNORECASE | re.DOTALL
)


class DismissalReply(NamedTuple):
    author: Account
    reason: str
    finding: PostedFinding
    thread_id: str | None  # None for a finding that the summary lists.

    def to_claim(self) -> DismissedClaim:
        finding = self.finding
        return DismissedClaim(
            reason=f"{self.reason} (by {self.author.name})",
            severity=(finding.dismissal_severity or finding.severity).value,
            description=finding.description,
            file=finding.file,
            line=finding.line_start,
        )


def compute_dismissal_key(finding: PostedFinding) -> str:
    """Return the name by which a comment outside the thread of `finding` can dismiss it."""
    text = f"{finding.fingerprint} {finding.severity} {finding.description}"
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def find_dismissal_replies(
    threads: Iterable[Thread], posted: PostedComments
) -> Iterator[DismissalReply]:
    """Yield every request for a dismissal. The caller checks that its author may make it."""
    for thread, marker in posted.inline:
        for author, key, reason in _parse_commands(thread.comments[1:]):
            if key is None:
                yield DismissalReply(author, reason, marker.finding, thread.id)
    targets: list[tuple[PostedFinding, str | None]] = [
        *((finding, None) for summary in posted.summaries for finding in summary.marker.findings),
        *((marker.finding, thread.id) for thread, marker in posted.inline),
    ]
    targets_by_key = {compute_dismissal_key(target[0]): target for target in targets}
    comments = (comment for thread in threads for comment in thread.comments)
    for author, key, reason in _parse_commands(comments):
        if key and (target := targets_by_key.get(key.lower())):
            yield DismissalReply(author, reason, *target)


def collect_claims(replies: Iterable[DismissalReply]) -> DismissedClaims:
    claims: DismissedClaims = {}
    for reply in replies:
        fingerprint = reply.finding.fingerprint
        claims[fingerprint] = (*claims.get(fingerprint, ()), reply.to_claim())
    return claims


def _parse_commands(comments: Iterable[Comment]) -> Iterator[tuple[Account, str | None, str]]:
    for comment in comments:
        if match := _COMMAND.match(comment.body):
            yield comment.author, match["key"], format_one_line(match["reason"], MAX_REASON_LENGTH)
