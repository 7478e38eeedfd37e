"""The report of a `review` run: the findings that need attention, and counts of the rest."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, override

from relook.engine.values import dump_fields, replace_fields
from relook.workflows.core.next_steps import NextStep
from relook.workflows.core.text import format_count
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import TrackedFinding
from relook.workflows.modes.review import outcomes
from relook.workflows.modes.review.config import EarlierFinding, ReviewRunConfig
from relook.workflows.modes.review.graph import REVIEW
from relook.workflows.modes.review.history import ReviewComparison, compare_with_previous
from relook.workflows.modes.review.reviewing import get_source_roles, list_introduced_findings
from relook.workflows.reporting.default_report import (
    PENDING_ID_PREFIX,
    ReportBuilder,
    track_pending_findings,
)
from relook.workflows.reporting.model import Report, ReportedFinding, Section, make_table
from relook.workflows.reporting.sections import (
    build_static_analysis_notices,
    build_workers_section,
)
from relook.workflows.review.relevance import ACTIONABLE_STATUSES, get_severity
from relook.workflows.review.verifier_selection import is_other_family

# Why a finding is counted and not shown. One with any other status is a nit, and so "trivial".
HIDDEN_CATEGORY_BY_STATUS = frozendict(
    {
        FindingStatus.REFUTED: "refuted",
        FindingStatus.NOT_INTRODUCED: "pre-existing",
        FindingStatus.INTENDED: "intended",
        FindingStatus.HARMLESS: "harmless",
        FindingStatus.DISMISSED: "dismissed",
        FindingStatus.DUPLICATE: "duplicate",
    }
)


class ReviewReportBuilder(ReportBuilder[ReviewRunConfig]):
    @override
    def build_report(self) -> Report:
        featured_ids = [finding.id for finding in self._shown_findings]
        return replace_fields(super().build_report(), featured_ids=featured_ids)

    @cached_property
    @override
    def findings(self) -> list[ReportedFinding]:
        return list(map(self._convert_finding, self._tracked_findings))

    @override
    def build_summary(self) -> Iterator[str]:
        yield self._describe_coverage()
        yield self._describe_findings()
        yield from self._describe_history()
        for role_name in self.config.reviewer_roles:
            if self.config.reviewer_count == 1:
                yield from build_static_analysis_notices(self.config.role_assignments[role_name])
            yield from self._describe_verifier(role_name)

    @override
    def build_next_steps(self) -> Iterator[NextStep]:
        if not (self.status["outcome"] and (findings := self._shown_findings)):
            return
        if any(finding.status == FindingStatus.ESTABLISHED for finding in findings):
            dirty_flag = "" if self.config.target.kind == "commits" else " --dirty"
            yield NextStep("To fix", f"relook fix --from {self.run.id}{dirty_flag}")
        command = f"relook dismiss {self.run.id} {findings[0].id} --reason REASON"
        yield NextStep("To dismiss a finding", command)

    @override
    def build_sections(self) -> Iterator[Section]:
        yield Section(title="Findings", blocks=[*self._shown_findings])
        if self._comparison:
            yield _build_table_section("Fixed since the last review", self._comparison.fixed)
            yield _build_table_section(
                "Open earlier, and not rechecked", self._comparison.unchecked
            )
        yield Section(title="Findings that need no action", blocks=[*self._hidden_findings])
        yield self.build_unreviewed_section()
        yield build_workers_section(self.run)

    @override
    def build_details(self) -> Mapping[str, Any]:
        tracked_findings = self.run.list_records(TrackedFinding)
        target = self.config.target
        return {
            "base_commit": target.base,
            "reviewed_commit": target.head,
            "reviewed_tree": target.head_tree,
            "reviewed_branch": self.config.branch,
            "has_uncommitted_work": target.kind != "commits",
            "fail_on": self.config.fail_on,
            "blocking": [
                item.id for item in tracked_findings if outcomes.is_blocking(self.run, item)
            ],
            "not_shown": self._hidden_counts,
            "cross_family_verification": all(map(self._is_independent, self.config.reviewer_roles)),
            "since_last_review": self._build_history_details(),
        }

    @cached_property
    def _tracked_findings(self) -> list[TrackedFinding]:
        return [*self.run.list_records(TrackedFinding), *self._list_unrecorded_findings()]

    @cached_property
    def _shown_findings(self) -> list[ReportedFinding]:
        """The most severe first. Of equal severity, the confirmed ones are first."""
        return sorted(
            self._filter_findings(is_shown=True),
            key=lambda item: (item.severity.rank, ACTIONABLE_STATUSES.index(item.status)),
        )

    @cached_property
    def _hidden_findings(self) -> list[ReportedFinding]:
        return self._filter_findings(is_shown=False)

    @cached_property
    def _hidden_counts(self) -> Counter[str]:
        statuses = (finding.status for finding in self._hidden_findings)
        return Counter(HIDDEN_CATEGORY_BY_STATUS.get(status, "trivial") for status in statuses)

    @cached_property
    def _comparison(self) -> ReviewComparison | None:
        """None until the run has finished, or if its branch had no earlier review."""
        if self.config.previous and self.status["outcome"]:
            return compare_with_previous(self.run)
        return None

    def _filter_findings(self, *, is_shown: bool) -> list[ReportedFinding]:
        return [
            finding
            for finding, tracked in zip(self.findings, self._tracked_findings, strict=True)
            if outcomes.needs_attention(self.run, tracked) == is_shown
        ]

    def _convert_finding(self, tracked: TrackedFinding) -> ReportedFinding:
        severity = get_severity(tracked)
        is_pending = tracked.id.startswith(PENDING_ID_PREFIX)
        role_names = get_source_roles(self.run, tracked.id) if not is_pending else ()
        fields: dict[str, Any] = {
            "severity": severity,
            # A dismissal must also cover the reviewer's severity, which a later run sees first.
            "threshold_severity": min(severity, tracked.finding.severity, key=lambda s: s.rank),
            "reviewers": [str(self.config.role_assignments[name]) for name in role_names],
        }
        if tracked.verdict and tracked.verdict.evidence:
            fields["evidence_command"] = tracked.verdict.evidence.command
        if self._comparison and outcomes.needs_attention(self.run, tracked):
            fields["baseline"] = "known" if tracked.id in self._comparison.known_ids else "new"
        return ReportedFinding.from_tracked(tracked, **fields)

    def _list_unrecorded_findings(self) -> list[TrackedFinding]:
        """Return the findings of an unfinished review."""
        if self.run.state is not REVIEW:
            return []
        return track_pending_findings(list_introduced_findings(self.run))

    def _describe_coverage(self) -> str:
        counts = {
            "reviewed": len(self.coverage.reviewed),
            "not reviewed": len(self.coverage.unreviewed),
            "skipped": len(self.coverage.skipped),
        }
        target = self.config.target
        files = _format_counts(counts) or ("none changed" if self.status["outcome"] else "none yet")
        return f"{target.label}, at {target.head[:12]}. Files: {files}."

    def _describe_findings(self) -> str:
        shown = _format_counts(Counter(finding.severity for finding in self._shown_findings))
        hidden = _format_counts(self._hidden_counts)
        return f"Findings: {shown or 'none'}." + (f" Not shown: {hidden}." if hidden else "")

    def _describe_history(self) -> Iterator[str]:
        if not (self._comparison and self.config.previous):
            return
        baselines = Counter(finding.baseline for finding in self._shown_findings)
        text = (
            f"Since review {self.config.previous.run_id}: {baselines['new']} new,"
            f" {baselines['known']} still open, {len(self._comparison.fixed)} fixed"
        )
        if unchecked := self._comparison.unchecked:
            text += f"; {format_count(len(unchecked), 'earlier finding')} not rechecked"
        yield f"{text}."

    def _build_history_details(self) -> Mapping[str, Any] | None:
        if not (self._comparison and self.config.previous):
            return None
        return {
            "run": self.config.previous.run_id,
            "new": [item.id for item in self.findings if item.baseline == "new"],
            "still_open": [item.id for item in self.findings if item.baseline == "known"],
            "fixed": list(map(_summarize_finding, self._comparison.fixed)),
            "not_rechecked": list(map(_summarize_finding, self._comparison.unchecked)),
        }

    def _is_independent(self, reviewer_role: str) -> bool:
        assignments = self.config.role_assignments
        verifier = assignments[self.config.verifier_roles[reviewer_role]]
        return is_other_family(assignments[reviewer_role], verifier)

    def _describe_verifier(self, reviewer_role: str) -> Iterator[str]:
        """Yield a notice if a model's findings are not verified by another model family."""
        reviewer = self.config.role_assignments[reviewer_role]
        verifier = self.config.role_assignments[self.config.verifier_roles[reviewer_role]]
        if reviewer.is_agent and not self._is_independent(reviewer_role):
            is_known = reviewer.family and verifier.family
            relation = "is of the same" if is_known else "may be of the same"
            yield (
                f"The verifier, {verifier}, {relation} model family as the reviewer, {reviewer}."
                " Name another with --verifier."
            )


def _format_counts(counts: Mapping[Any, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count)


def _summarize_finding(earlier: EarlierFinding) -> dict[str, Any]:
    tracked = earlier.tracked
    fields = dump_fields(tracked.finding, "file", "line_start", "line_end", "consequence")
    return fields | {"severity": get_severity(tracked)}


def _build_table_section(title: str, findings: list[EarlierFinding]) -> Section:
    rows = [
        [item.finding.source_location, get_severity(item), item.finding.consequence]
        for item in (earlier.tracked for earlier in findings)
    ]
    return Section(title=title, blocks=make_table(["Location", "Severity", "Consequence"], rows))
