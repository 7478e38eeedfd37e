"""Brings the comments of a pull request up to date with a report.

The pull request is the only state. Each attempt reads it and makes the changes that are missing, so
the next attempt completes one that was killed at any point.
"""

import codecs
import os
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from relook.adapters.forges.base import Forge
from relook.adapters.forges.http import ForgeRejectionError, UnconfirmedWriteError, create_retrying
from relook.adapters.forges.model import PullRequest
from relook.adapters.forges.registry import open_forge
from relook.adapters.git.unified_diff import FileDiff
from relook.adapters.secrets.output import OutputRedactor
from relook.adapters.secrets.variables import list_secret_values
from relook.application.client_context import ClientContext
from relook.application.pull_requests.discussion import Discussion, ForgeDirectory, read_discussion
from relook.engine.errors import InfrastructureError, InvalidRequestError
from relook.workflows.core.input_files import read_bytes
from relook.workflows.core.text import format_count
from relook.workflows.reporting.comments.markers import find_duplicate_threads, find_posted_comments
from relook.workflows.reporting.comments.plan import CommentPlan, CommentPlanner
from relook.workflows.reporting.comments.posted_report import PostedReport
from relook.workflows.reporting.comments.summary import Summary

MAX_REPORT_BYTES = 32 << 20
_RETRY_ADVICE = "the report is intact, so post it with `relook comment`"


@dataclass(frozen=True)
class PostingResult:
    """What posting a report did to the pull request at `url`."""

    url: str
    created_count: int = 0  # Inline comments that it added.
    updated_count: int = 0
    closed_count: int = 0  # Inline comments whose findings are gone or dismissed.
    listed_count: int = 0  # Open findings that only the summary has.
    is_superseded: bool = False  # A later head has been reviewed, so nothing was posted.

    def describe_changes(self) -> str:
        if self.is_superseded:
            return f"{self.url} has the review of a later commit, so nothing was posted."
        return (
            f"Posted on {self.url}: {format_count(self.created_count, 'new comment')},"
            f" {self.updated_count} updated, {self.closed_count} closed,"
            f" {format_count(self.listed_count, 'finding')} only in the summary."
        )


class _HeadMovedError(InfrastructureError):
    """The pull request's head changed while its diff was being read."""


def post_report_file(context: ClientContext, path: Path, reference: str | int) -> PostingResult:
    """Post the JSON report at `path` on the pull request with the number or URL `reference`."""
    content = read_bytes(path, MAX_REPORT_BYTES).removeprefix(codecs.BOM_UTF8)
    return _post_report(context, content, str(path), reference, is_trusted=False)


def post_run_report(
    context: ClientContext, json_report: str, reference: str | int
) -> PostingResult:
    """Post `json_report`, which was rendered from a stored run."""
    return _post_report(context, json_report, "the run's report", reference, is_trusted=True)


def _post_report(
    context: ClientContext,
    content: str | bytes,
    name: str,
    reference: str | int,
    *,
    is_trusted: bool,
) -> PostingResult:
    address = ForgeDirectory.from_context(context).resolve_address(reference)
    redactor = OutputRedactor(list_secret_values(os.environ, [address.settings.token_env]))
    report = PostedReport.from_json(content, name, redactor.redact_text)
    if not address.settings.read_token():
        raise InvalidRequestError(
            f"posting on {address.url} needs a token in {address.settings.token_env};"
            f" {_RETRY_ADVICE}",
            code="forge-token-missing",
        )
    with open_forge(address, context.send_note) as forge:
        poster = _ReportPoster(context, forge, report, is_trusted=is_trusted)
        return create_retrying(UnconfirmedWriteError)(poster.post_report)


class _ReportPoster:
    def __init__(
        self, context: ClientContext, forge: Forge, report: PostedReport, *, is_trusted: bool
    ) -> None:
        self._context = context
        self._forge = forge
        self._report = report
        self._is_trusted = is_trusted
        self._initial_thread_count: int | None = None  # Before any attempt added inline comments.

    def post_report(self) -> PostingResult:
        forge, report = self._forge, self._report
        pull_request, file_diffs = create_retrying(_HeadMovedError)(self._read_diff)
        self._validate_commit(pull_request)
        discussion = read_discussion(self._context, forge)
        summary_commits = [summary.marker.commit for summary in discussion.posted.summaries]
        if report.posting.commit != pull_request.head and pull_request.head in summary_commits:
            return PostingResult(forge.address.url, is_superseded=True)
        try:
            return self._write_comments(pull_request, file_diffs, discussion)
        except ForgeRejectionError as error:
            if error.status_code != HTTPStatus.FORBIDDEN:
                raise
            raise InvalidRequestError(
                f"the token in {forge.address.settings.token_env} cannot post on"
                f" {forge.address.url}: it needs {forge.write_permission};"
                f" {_RETRY_ADVICE}. ({error})",
                code="forge-token-read-only",
            ) from None

    def _read_diff(self) -> tuple[PullRequest, list[FileDiff]]:
        """Return the pull request and the diff at its head, which a forge serves separately."""
        pull_request = self._forge.get_pull_request()
        file_diffs = self._forge.list_file_diffs()
        if self._forge.get_pull_request().head != pull_request.head:
            raise _HeadMovedError(
                f"the head of {self._forge.address.url} keeps moving", code="forge-unavailable"
            )
        return pull_request, file_diffs

    def _validate_commit(self, pull_request: PullRequest) -> None:
        """Reject the review of other code. After a force push, only a run's own target tells."""
        commit, url = self._report.posting.commit, self._forge.address.url
        if commit == pull_request.head or (self._is_trusted and self._report.target == url):
            return
        if commit not in self._forge.list_commits():
            raise InvalidRequestError(
                f"the report is about {commit[:12]}, which is not a commit of {url};"
                f" review its head with `relook review --pr {url}`",
                code="report-commit-mismatch",
            )

    def _omits_commits(self) -> bool:
        """Return whether the base of the reviewed change is one of the pull request's commits."""
        base = self._report.posting.base
        if base is None or self._report.target == self._forge.address.url:
            return False
        return base in self._forge.list_commits()

    def _write_comments(
        self, pull_request: PullRequest, file_diffs: list[FileDiff], discussion: Discussion
    ) -> PostingResult:
        forge = self._forge
        duplicates = find_duplicate_threads(discussion.posted)
        for thread in duplicates:
            forge.delete_comment(thread)
        threads = [item for item in discussion.posted.inline if item.thread not in duplicates]
        if self._initial_thread_count is None:
            self._initial_thread_count = len(threads)
        omits_commits = self._omits_commits()
        plan = CommentPlanner(
            self._report,
            pull_request.head,
            file_diffs,
            discussion.dismissals,
            forge.get_suggestion_language,
            omits_commits=omits_commits,
        ).plan_comments(threads)

        thread_count = len(threads) + self._create_inline_comments(pull_request, plan)
        created_count = thread_count - self._initial_thread_count
        self._edit_inline_comments(plan)
        body = Summary(
            self._report, pull_request.head, plan, discussion.dismissals, omits_commits
        ).render_comment()
        summaries = discussion.posted.summaries
        if not summaries:
            forge.create_comment(body)
        elif summaries[0].body != body:
            forge.edit_comment(summaries[0].thread, body)
        if created_count or not summaries:  # Another process may have created the same ones.
            posted = find_posted_comments(forge.list_threads(), forge.own_account)
            for thread in find_duplicate_threads(posted):
                forge.delete_comment(thread)
        return PostingResult(
            forge.address.url,
            created_count=created_count,
            updated_count=len(plan.updates),
            closed_count=len(plan.closures),
            listed_count=len(plan.listed_findings),
        )

    def _create_inline_comments(self, pull_request: PullRequest, plan: CommentPlan) -> int:
        """Return how many were created. The findings of the others move to the summary."""
        if not plan.drafts:
            return 0
        drafts = [draft for _, draft in plan.drafts]
        rejected_drafts = self._forge.create_inline_comments(pull_request, drafts)
        plan.listed_findings[:0] = [item for item, draft in plan.drafts if draft in rejected_drafts]
        return len(drafts) - len(rejected_drafts)

    def _edit_inline_comments(self, plan: CommentPlan) -> None:
        # The edit records a closure, so it comes last. A token that can comment may be unable to
        # resolve, and the edited text suffices then.
        for thread, _ in plan.closures:
            with suppress(ForgeRejectionError):
                self._forge.resolve_thread(thread)
        for thread, body in (*plan.closures, *plan.updates):
            self._forge.edit_comment(thread, body)
