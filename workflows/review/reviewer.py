"""The review job: a worker reads assigned files, and relook validates what it reports."""

import posixpath
from abc import abstractmethod
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar, get_args, override

from pydantic import Field

from relook.adapters.executors.messages import AgentResponse
from relook.adapters.providers.malformed_findings import (
    MALFORMED_TEXT_KEY,
    MAX_MALFORMED_TEXT_LENGTH,
    is_malformed_item,
)
from relook.engine.failures import Failure, RecoveryAction
from relook.engine.jobs import Attempt
from relook.engine.values import Value, replace_fields
from relook.workflows.core.agent_job import AgentJob, ParsedReply
from relook.workflows.core.context import JobContext
from relook.workflows.core.replies import Reply, is_valid_item
from relook.workflows.core.run_config import RunConfig
from relook.workflows.core.text import format_one_line, truncate_text
from relook.workflows.findings.location import FindingLocator, QuoteLocation, locate_findings
from relook.workflows.findings.matching import is_duplicate
from relook.workflows.findings.model import Finding
from relook.workflows.findings.repair import repair_finding
from relook.workflows.review.malformed_findings import (
    is_item_repeated,
    iter_completed_items,
)
from relook.workflows.review.partial_reads import describe_unread_lines
from relook.workflows.review.scope import MAX_FILE_LIST_BYTES


class ReviewReply(Reply):
    """A mode that needs more from each finding narrows `findings` in a subclass."""

    examined: list[str] = Field(description="Each listed file that you really read")
    findings: Sequence[Finding]

    def list_omitted_files(self, assigned_files: Sequence[str]) -> list[str]:
        """Return the `assigned_files` that `examined` does not list."""
        examined_files = set(map(posixpath.normpath, self.examined))
        return [path for path in assigned_files if path not in examined_files]


class ReviewResult(Value):
    """A mode that narrows the findings of its reply narrows these too."""

    findings: Sequence[tuple[Finding, QuoteLocation]]
    unreviewed_files: dict[str, str]  # Path to the reason why it does not count as reviewed.
    modified_paths: tuple[str, ...] = ()  # The files that the reviewer changed in its own tree.


class ReviewJob[ConfigT: RunConfig, ReplyT: ReviewReply, ResultT](
    AgentJob[ConfigT, ReplyT, ResultT]
):
    """The base class of every job that reviews files. `validate_reply` calls `assess_review`."""

    task_type = "review"
    accepts_partial_reply = True
    retained_keys: ClassVar[tuple[str, ...]] = ("findings",)

    @abstractmethod
    def list_assigned_files(self, context: JobContext[ConfigT]) -> Sequence[str]:
        """Return the paths that the reviewer must examine."""

    @override
    def list_subject_paths(self, context: JobContext[ConfigT]) -> Collection[str]:
        return self.list_assigned_files(context)

    def list_base_commits(self, context: JobContext[ConfigT]) -> Sequence[str]:
        """Return the base of the reviewed change, if any, for findings on deleted code."""
        return ()

    def get_required_lines(self, context: JobContext[ConfigT], path: str) -> Collection[int]:
        """Return the numbers of the lines of `path` that the reviewer must read from its tree.

        By default there are none, because the prompt contains the diff.
        """
        return range(0)

    @override
    def handle_response(
        self, context: JobContext[ConfigT], attempt: Attempt, response: AgentResponse
    ) -> ResultT:
        """If the job fails permanently, keep its findings in a result with no reviewed file."""
        try:
            return super().handle_response(context, attempt, response)
        except Failure as failure:
            action = self.get_recovery_action(failure.kind)
            is_out_of_retries = action == RecoveryAction.RETRY and attempt.is_last
            is_final = is_out_of_retries or action == RecoveryAction.GIVE_UP
            if is_final and self._has_retained_findings(context):
                empty_reply: dict[str, Any] = {"examined": [], "findings": []}
                fallback = replace_fields(response, failure=None, reply=empty_reply)
                with suppress(Failure):  # A job that accepts no partial reply reports `failure`.
                    return super().handle_response(
                        context, replace(attempt, is_last=True), fallback
                    )
            if is_final and (text := self._describe_malformed_findings(context)):
                detail = f"{failure.detail}; its malformed findings: {text}"
                raise Failure(failure.kind, detail) from failure
            raise

    @override
    def merge_items(
        self,
        context: JobContext[ConfigT],
        attempt: Attempt,
        key: str,
        items: list[Any],
        earlier_items: list[Any],
    ) -> list[Any]:
        """Add the earlier findings that can be located, and repair what no retry can correct."""
        if key != "findings":
            return super().merge_items(context, attempt, key, items, earlier_items)
        if attempt.is_last:
            items = list(map(self._repair_item, items))
        if not earlier_items:
            return items
        merged_items = list(items)
        findings = [finding for _, finding in self._locate_items(context, items)]
        complete_items = [item for item in reversed(earlier_items) if not is_malformed_item(item)]
        earlier_pairs = self._locate_items(context, complete_items)
        new_findings = [
            finding
            for finding in findings
            if not any(is_duplicate(finding, earlier) for _, earlier in earlier_pairs)
        ]
        for item in filter(is_malformed_item, earlier_items):
            if not is_item_repeated(item, new_findings):
                earlier_pairs += self._locate_malformed_item(context, item)
        for item, earlier in earlier_pairs:
            # The severity of a repaired finding may be a guess, so any later one replaces it.
            was_repaired = not is_valid_item(self.get_reply_type(), key, item)
            is_repeated = any(
                is_duplicate(finding, earlier)
                and (was_repaired or finding.severity.rank <= earlier.severity.rank)
                for finding in findings
            )
            if not is_repeated:
                findings.append(earlier)
                merged_items.append(self._repair_item(item))
        return merged_items

    def assess_review(self, context: JobContext[ConfigT], parsed: ParsedReply[Any]) -> ReviewResult:
        """Locate the reply's findings, and determine which assigned files were not reviewed.

        A file counts as reviewed only if the reply lists it, no read of it was left incomplete,
        and no part of the reply was dropped, since a dropped finding may have been real.
        """
        commits = (self.commit, *self.list_base_commits(context))
        findings = locate_findings(context, parsed, parsed.reply.findings, *commits)
        assigned_files = self.list_assigned_files(context)
        unreviewed_files = {}
        if parsed.validation_errors:
            reason = f"part of its reply was dropped: {'; '.join(parsed.validation_errors)}"
            unreviewed_files = dict.fromkeys(assigned_files, reason)
        if omitted_files := parsed.reply.list_omitted_files(assigned_files):
            names = truncate_text(", ".join(omitted_files), MAX_FILE_LIST_BYTES)
            parsed.reject_item(f"these files were not examined: {names}")
            unreviewed_files |= dict.fromkeys(omitted_files, "the reader did not examine it")
        for path in assigned_files:
            required_lines = self.get_required_lines(context, path)
            file_reads, has_all_reads = parsed.response.file_reads, parsed.response.has_all_reads
            if gaps := describe_unread_lines(
                path, required_lines, file_reads, has_all_reads=has_all_reads
            ):
                parsed.reject_item(f"{path} was only partly read; also read lines {gaps}")
                unreviewed_files[path] = f"the reader did not read lines {gaps}"
        return ReviewResult(
            findings=findings,
            unreviewed_files=unreviewed_files,
            modified_paths=parsed.response.modified_paths,
        )

    def _has_retained_findings(self, context: JobContext[ConfigT]) -> bool:
        items = self.open_retained_items(context).read_items().get("findings")
        complete_items = [item for item in items or () if not is_malformed_item(item)]
        return bool(complete_items and self._locate_items(context, complete_items))

    def _describe_malformed_findings(self, context: JobContext[ConfigT]) -> str:
        """Return the raw text of the retained findings whose JSON is irreparable, or ""."""
        items = self.open_retained_items(context).read_items().get("findings", ())
        texts = (item[MALFORMED_TEXT_KEY] for item in items if is_malformed_item(item))
        return format_one_line(" ".join(texts), MAX_MALFORMED_TEXT_LENGTH)

    def _locate_malformed_item(
        self, context: JobContext[ConfigT], item: dict[str, Any]
    ) -> list[tuple[object, Finding]]:
        """Return `item` as one finding, in an assigned file if it has no valid location."""
        completed_items = iter_completed_items(item, self.list_assigned_files(context))
        results = (self._locate_items(context, [completed]) for completed in completed_items)
        return next(filter(None, results), [])

    def _parse_finding(self, item: object) -> Finding | None:
        (finding_type,) = get_args(self.get_reply_type().model_fields["findings"].annotation)
        return repair_finding(finding_type, item)

    def _repair_item(self, item: object) -> object:
        finding = self._parse_finding(item)
        return finding.model_dump(mode="json") if finding else item

    def _locate_items(
        self, context: JobContext[ConfigT], items: Sequence[object]
    ) -> list[tuple[object, Finding]]:
        """Return those JSON `items` that can be located, each with its located finding."""
        pairs = [(item, finding) for item in items if (finding := self._parse_finding(item))]
        locator = FindingLocator(context, self.commit, *self.list_base_commits(context))
        results = locator.locate_all([finding for _, finding in pairs])
        return [
            (item, result[0])
            for (item, _), result in zip(pairs, results, strict=True)
            if not isinstance(result, str)
        ]
