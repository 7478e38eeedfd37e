"""The hidden first line of each comment, which is all the state that posting keeps.

A marker counts only at the very start of a comment by relook's own account, so neither another
user nor quoted text can forge one.
"""

import base64
import re
import zlib
from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field, TypeAdapter

from relook.adapters.forges.model import MARKER_PREFIX, Account, Thread
from relook.engine.values import dump_fields
from relook.workflows.reporting.comments.posted_report import PostedFinding

_MARKER = re.compile(rf"{MARKER_PREFIX}v1 ([A-Za-z0-9+/=]+) -->")
_MAX_DECOMPRESSED_BYTES = 4 << 20
_IDENTITY_FIELDS = (
    "fingerprint",
    "file",
    "line_start",
    "line_end",
    "quote",
    "severity",
    "dismissal_severity",
    "consequence",
    "failure",
    "defect_class",
    "source_providers",
)


class FindingMarker(BaseModel):
    kind: Literal["finding"] = "finding"
    finding: PostedFinding
    is_open: bool = True
    # The commit and the lines on which the comment was created. It cannot be moved.
    commit: str
    line_numbers: tuple[int, int]
    has_suggestion: bool = False


class SummaryMarker(BaseModel):
    kind: Literal["summary"] = "summary"
    commit: str  # The commit that was reviewed.
    findings: list[PostedFinding]  # Those that it lists, and those dismissed while it listed them.


type Marker = Annotated[FindingMarker | SummaryMarker, Field(discriminator="kind")]


class MarkedThread[MarkerT](NamedTuple):
    thread: Thread
    marker: MarkerT

    @property
    def body(self) -> str:
        return self.thread.comments[0].body


class PostedComments(NamedTuple):
    """The threads that relook has started on a pull request, oldest first."""

    inline: list[MarkedThread[FindingMarker]]
    summaries: list[MarkedThread[SummaryMarker]]


def select_identity(finding: PostedFinding) -> PostedFinding:
    """Return `finding` with only the fields by which a later run can recognize it."""
    return PostedFinding.model_validate(dump_fields(finding, *_IDENTITY_FIELDS))


def format_marker(marker: Marker) -> str:
    """Base64 has no character that could end an HTML comment or mention a user."""
    content = marker.model_dump_json(exclude_none=True).encode()
    return f"{MARKER_PREFIX}v1 {base64.b64encode(zlib.compress(content)).decode()} -->"


def find_posted_comments(threads: Iterable[Thread], own_account: Account) -> PostedComments:
    posted = PostedComments([], [])
    adapter: TypeAdapter[Marker] = TypeAdapter(Marker)
    for thread in sorted(threads, key=lambda thread: thread.comments[0].id):
        comment = thread.comments[0]
        if comment.author.id != own_account.id or not (match := _MARKER.match(comment.body)):
            continue
        try:
            content = zlib.decompressobj().decompress(
                base64.b64decode(match[1]), _MAX_DECOMPRESSED_BYTES
            )
            marker = adapter.validate_json(content)
        except ValueError, zlib.error:
            continue  # A user has edited it.
        if isinstance(marker, FindingMarker) and thread.is_inline:
            posted.inline.append(MarkedThread(thread, marker))
        elif isinstance(marker, SummaryMarker) and not thread.is_inline:
            posted.summaries.append(MarkedThread(thread, marker))
    return posted


def find_duplicate_threads(posted: PostedComments) -> list[Thread]:
    """Return the threads without replies that repeat an older one.

    No forge has an idempotency key, so a request that is delayed beyond its retry leaves one.
    """
    duplicates = [summary.thread for summary in posted.summaries[1:]]
    seen_findings = set()
    for thread, marker in posted.inline:
        if marker.is_open:
            key = (marker.finding.fingerprint, marker.finding.severity, marker.finding.description)
            if key in seen_findings:
                duplicates.append(thread)
            seen_findings.add(key)
    return [thread for thread in duplicates if len(thread.comments) == 1]
