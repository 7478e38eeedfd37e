"""The report of a `fix` run, with its findings grouped by status."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any, override

from relook.engine.status import Status
from relook.workflows.core.text import format_count, format_one_line
from relook.workflows.editing.commits import Checkpoint, get_head_checkpoint
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import TrackedFinding, list_findings
from relook.workflows.modes.fix.config import REVIEWER, FixConfig
from relook.workflows.modes.fix.fixing import Reversal
from relook.workflows.modes.fix.graph import FINAL_REVIEW, REVIEW
from relook.workflows.modes.fix.proving import Proof, find_proof_gap
from relook.workflows.modes.fix.reviewing import list_partition_findings
from relook.workflows.reporting.default_report import ReportBuilder, track_pending_findings
from relook.workflows.reporting.model import ReportedFinding, Section, make_table
from relook.workflows.reporting.proofs import (
    build_regression_test_patches,
    build_regression_test_section,
    describe_proofs,
    describe_reversals,
)
from relook.workflows.reporting.sections import build_static_analysis_notices
from relook.workflows.review.coverage import Coverage

MAX_PARKED_COUNT_SHOWN = 10  # In the summary. The report's section has them all.
MAX_REVERSAL_COUNT_SHOWN = 10
MAX_REASON_LENGTH = 400
STATUSES_BY_SECTION_TITLE = frozendict(
    {
        "Needs your decision": (FindingStatus.PARKED, FindingStatus.REFERRED),
        "Still open": (FindingStatus.OPEN, FindingStatus.UNVERIFIED),
        "Fixed": (FindingStatus.FIXED, FindingStatus.RESOLVED),
        "Below the minimum severity, so not fixed": (FindingStatus.RESIDUAL,),
        "Pre-existing, so not fixed": (FindingStatus.NOT_INTRODUCED,),
        "Closed without a fix": (
            FindingStatus.REFUTED,
            FindingStatus.INTENDED,
            FindingStatus.HARMLESS,
            FindingStatus.DISMISSED,
            FindingStatus.DUPLICATE,
        ),
    }
)


class FixReportBuilder(ReportBuilder[FixConfig]):
    @cached_property
    @override
    def findings(self) -> list[ReportedFinding]:
        all_findings = [*self.run.list_records(TrackedFinding), *self._unrecorded_findings]
        return list(map(self._convert_finding, all_findings))

    @override
    def build_summary(self) -> Iterator[str]:
        yield self._describe_totals()
        yield from describe_proofs(self.findings)
        yield from self._describe_reversals()
        yield from build_static_analysis_notices(self.config.role_assignments[REVIEWER])
        if not self.config.checks:
            yield "This run has no checks, so nothing was tested."
        yield from self.describe_checks()
        if unchecked_count := len(self._jointly_checked_commits):
            commits = format_count(unchecked_count, "commit")
            yield f"The checks ran on {commits} only together with later fixes."
        for tracked in list_findings(self.run, FindingStatus.PARKED)[:MAX_PARKED_COUNT_SHOWN]:
            yield f"{tracked.id} is parked: {format_one_line(tracked.reason, MAX_REASON_LENGTH)}"
        if (coverage := self.run.record(Coverage)) and coverage.modified_paths:
            modified_paths = ", ".join(coverage.modified_paths)
            yield f"A reviewer wrote to its own copy of {modified_paths}; that was discarded."
        yield from self.describe_drift()
        if self.get_result_commit() and self.status["status"] in (Status.FINISHED, Status.WAITING):
            yield self.describe_result_location("The fixed code")

    @override
    def build_mode_sections(self) -> Iterator[Section]:
        for title, statuses in STATUSES_BY_SECTION_TITLE.items():
            findings = list_findings(self.run, *statuses)
            if FindingStatus.UNVERIFIED in statuses:
                findings += self._unrecorded_findings
            yield Section(title=title, blocks=list(map(self._convert_finding, findings)))
        yield build_regression_test_section(self.findings)
        rows = (
            [commit[:12], self._finding_ids_by_commit[commit], checked_commit[:12]]
            for commit, checked_commit in self._jointly_checked_commits.items()
        )
        table = make_table(["Commit", "Fixes", "Checked as part of"], rows)
        yield Section(title="Commits not checked singly", blocks=table)

    @override
    def build_details(self) -> Mapping[str, Any]:
        return {"not_checked_singly": list(self._jointly_checked_commits)}

    @override
    def build_files(self) -> dict[str, str]:
        return super().build_files() | build_regression_test_patches(self.findings)

    def _convert_finding(self, tracked: TrackedFinding) -> ReportedFinding:
        fields: dict[str, Any] = {}
        if proof := self.run.record(Proof, tracked.id):
            fields["reproducer"] = proof.reproducer
        if tracked.status == FindingStatus.FIXED:
            gap = find_proof_gap(self.run, tracked.id)
            fields |= {"proof": "reviewed" if gap else "proven", "proof_gap": gap}
        reversals = [*filter(None, (self.run.record(Reversal, key) for key in tracked.commits))]
        return ReportedFinding.from_tracked(
            tracked,
            **fields,
            undone_intent=" ".join(item.undone_intent for item in reversals).strip(),
            reverted_paths=sorted({*item.reverted_paths for item in reversals}),
        )

    def _describe_reversals(self) -> Iterator[str]:
        tree = get_head_checkpoint(self.run).tree
        if self.get_result_commit() and tree == self.config.target.base_tree:
            yield "The fixes revert the whole change: the result is identical to its base."
        yield from islice(describe_reversals(self.findings), MAX_REVERSAL_COUNT_SHOWN)

    @cached_property
    def _jointly_checked_commits(self) -> dict[str, str]:
        """Each commit on which no check ran, with the later commit on which they did."""
        return {
            checkpoint.commit: checkpoint.checks[0].commit
            for checkpoint in self.run.list_records(Checkpoint)
            if checkpoint.checks and checkpoint.checks[0].commit != checkpoint.commit
        }

    @cached_property
    def _finding_ids_by_commit(self) -> dict[str, str]:
        return {commit: finding.id for finding in self.findings for commit in finding.commits}

    @cached_property
    def _unrecorded_findings(self) -> list[TrackedFinding]:
        """The findings of an unfinished review. They get their final ids when the review ends."""
        if self.run.state not in (REVIEW, FINAL_REVIEW):
            return []
        return track_pending_findings(list_partition_findings(self.run))

    def _describe_totals(self) -> str:
        file_counts = {
            "reviewed": len(self.coverage.reviewed),
            "not reviewed": len(self.coverage.unreviewed),
            "skipped": len(self.coverage.skipped),
        }
        finding_counts = Counter(finding.status for finding in self.findings)
        files = ", ".join(f"{count} {status}" for status, count in file_counts.items() if count)
        findings = ", ".join(f"{count} {status}" for status, count in finding_counts.items())
        rounds = format_count(self.run.get_spent("rounds"), "round")
        target = self.config.target
        return (
            f"{target.label}, at {target.head[:12]}: {rounds}."
            f" Files: {files or 'none changed'}. Findings: {findings or 'none'}."
        )
