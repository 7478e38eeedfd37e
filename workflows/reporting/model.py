"""The report model. Every string in it is plain text, which each renderer escapes."""

import operator
from collections.abc import Iterable
from typing import Any, Literal, Self

from pydantic import Field

from relook.engine.values import Value, replace_fields
from relook.workflows.core.check_result import CheckResult
from relook.workflows.core.next_steps import NextStep
from relook.workflows.findings.fingerprints import compute_fingerprints
from relook.workflows.findings.location import QuoteLocation, RemovedLines
from relook.workflows.findings.model import Finding, Severity
from relook.workflows.findings.reproducers import Reproducer
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import TrackedFinding


class ReportedFinding(Finding):
    """A finding with its status and verdict. The field names are keys of the JSON report."""

    id: str
    status: FindingStatus
    reason: str = ""  # Why it has that status.
    verdict: str | None = None
    evidence: str | None = None  # The verdict's basis: "run", "self-reported" or "read".
    rationale: str = ""
    quote_check: str = "exact"
    removed_from: RemovedLines | None = None  # Set if `quote` is from the base of the change.
    commits: tuple[str, ...] = ()
    quote_location: QuoteLocation | None = Field(None, exclude=True)
    # Set if it groups claims, of which an unresolved one may exceed `severity`.
    threshold_severity: Severity | None = Field(None, exclude=True)
    fingerprint: str = ""
    baseline: Literal["new", "known"] | None = None  # None if the run was given no baseline.
    # Only `review` sets these two, and other modes' reports omit the keys.
    reviewers: tuple[str, ...] = Field((), exclude_if=operator.not_)  # Those that raised it.
    evidence_command: str | None = Field(None, exclude_if=operator.not_)  # What the verifier ran.
    reproducer: Reproducer | None = Field(None, exclude_if=operator.not_)
    # The remaining keys describe the finding's fix, and are omitted if they are empty.
    proof: Literal["proven", "reviewed", "checked"] | None = Field(None, exclude_if=operator.not_)
    proof_gap: str | None = Field(None, exclude_if=operator.not_)  # Why it is not proven.
    undone_intent: str = Field("", exclude_if=operator.not_)  # In the fixer's words.
    reverted_paths: tuple[str, ...] = Field((), exclude_if=operator.not_)

    @classmethod
    def from_tracked(cls, tracked: TrackedFinding, **overrides: Any) -> Self:
        """Flatten `tracked`. `overrides` replace or add fields."""
        verdict = tracked.verdict
        fields: dict[str, Any] = tracked.finding.model_dump() | {
            "id": tracked.id,
            "status": tracked.status,
            "reason": tracked.reason,
            "verdict": verdict.status if verdict else None,
            "evidence": verdict.basis if verdict else None,
            "rationale": verdict.rationale if verdict else "",
            "reproducer": verdict.reproducer if verdict else None,
            "quote_check": tracked.location.quote_check,
            "removed_from": tracked.location.removed_from,
            "commits": tracked.commits,
            "quote_location": tracked.location,
        }
        return cls(**fields | overrides)

    @property
    def is_open(self) -> bool:
        return self.status.is_open

    def list_facts(self) -> list[str]:
        """Return a "Label: text" line for each detail that the finding has."""
        is_misquoted = self.quote_check == "not-found"
        verdict = self.verdict and self.verdict.replace("_", " ")
        if self.evidence == "self-reported":
            verdict = f"{verdict} (self-reported)"
        facts = {
            "Caution": is_misquoted and "the reviewer's quote is not in the file",
            "Deleted": self.removed_from and self.removed_from.describe_removal(),
            "Failure": self.failure,
            "Direction": self.direction,
            "Verdict": verdict and f"{verdict}. {self.rationale}",
            "Command": self.evidence_command,
            "Raised by": ", ".join(self.reviewers),
            self.status.capitalize(): self.reason,
            "Commit": ", ".join(commit[:12] for commit in self.commits),
            "Proof": self.proof and self._describe_proof(),
            "Undoes the author's intent": self.undone_intent,
            "Reverts the change to": ", ".join(self.reverted_paths),
        }
        return [f"{label}: {text}" for label, text in facts.items() if text]

    def _describe_proof(self) -> str:
        if self.proof == "proven":
            return "proven; its reproducer fails before the fix, and passes after it"
        return f"only {self.proof}; {self.proof_gap}"


class Verbatim(Value):
    """Preformatted text, such as the output of a command."""

    text: str


class Bullets(Value):
    items: list[str]


class Table(Value):
    head: list[str]  # The column titles.
    rows: list[list[str]]


Block = str | Verbatim | Bullets | Table | ReportedFinding


class Section(Value):
    """A titled list of blocks. The blocks between one finding and the next are its evidence."""

    title: str
    blocks: list[Block]
    is_appendix: bool = False  # Background that needs no action, which the HTML report collapses.
    is_html_only: bool = False  # An audit trail, which the Markdown report only names.


class CacheSummary(Value):
    """What a run reused, and its share of the original calls' cost. None means unreported."""

    reused_files: list[str]
    reused_verdict_count: int
    saved_prompt_bytes: int
    saved_tokens: int | None
    saved_usd: float | None


class FallbackCall(Value):
    """An attempt that called `provider` because `replaced_provider` had a long rate limit."""

    attempt: str
    label: str
    role: str
    provider: str
    model: str | None
    replaced_provider: str
    failure: str | None  # The kind of failure, if it has ended with one.


class Report(Value):
    """The content of a report in any format. Most field names are keys of the JSON report."""

    # For the user to read.
    summary: list[str]  # The outcome in a few lines, which the CLI prints last.
    sections: list[Section]  # A section without blocks is omitted.
    # A mode's builder sets its own steps, and `stored_run.build_report` adds the common ones.
    next_steps: list[NextStep] = []
    # The lines of `summary` that repeat a section. Only the terminal shows them.
    headlines: list[str] = Field(default=[], exclude=True)
    # The two commits of a change that the report shows although the run did not make it.
    submitted_range: tuple[str, str] | None = Field(default=None, exclude=True)
    # The findings that the terminal shows, in order. None if the mode prints only its summary.
    featured_ids: list[str] | None = Field(default=None, exclude=True)

    # For programs.
    findings: list[ReportedFinding] = []
    checks: list[CheckResult] = []
    reviewed: list[str] = []
    unread: dict[str, str] = {}  # Path to the reason why it was not reviewed.
    skipped: dict[str, str] = {}  # Path to the rule that excludes it.
    head: str | None = None  # The run's last commit, if it made any. `relook apply` applies it.
    branch: str | None = None
    cache: CacheSummary | None = None  # None if the run does not use the review cache.
    fallback_calls: list[FallbackCall] = []
    details: dict[str, Any] = {}  # The mode's own top-level keys of the JSON report.

    # For the run directory.
    details_file: str | None = None  # The name of a file that has only `details`.
    files: dict[str, str] = {}  # The text of additional files, by file name.

    def list_featured_findings(self) -> list[ReportedFinding]:
        findings_by_id = {finding.id: finding for finding in self.findings}
        return [findings_by_id[finding_id] for finding_id in self.featured_ids or ()]

    def list_overview_lines(self, stop_reason: str | None) -> list[str]:
        """Return `stop_reason`, then the rest of the summary without its headlines."""
        omitted_lines = {*self.headlines, stop_reason}
        lines = [line for line in self.summary if line not in omitted_lines]
        return [stop_reason, *lines] if stop_reason else lines


def add_fingerprints(findings: list[ReportedFinding]) -> list[ReportedFinding]:
    """Return `findings` with a fingerprint each. One that the mode has already set is kept."""
    fingerprints = compute_fingerprints([(finding, finding.quote_location) for finding in findings])
    return [
        finding if finding.fingerprint else replace_fields(finding, fingerprint=fingerprint)
        for finding, fingerprint in zip(findings, fingerprints, strict=True)
    ]


def make_table(head: list[str], rows: Iterable[Iterable[object]]) -> list[Block]:
    """Return one table with the column titles `head`, or no block if there are no `rows`."""
    text_rows = [["" if cell is None else str(cell) for cell in row] for row in rows]
    return [Table(head=head, rows=text_rows)] if text_rows else []


def make_bullets(items: Iterable[str]) -> list[Block]:
    """Return one bulleted list, or no block if there are no `items`."""
    item_list = list(items)
    return [Bullets(items=item_list)] if item_list else []
