"""The report of an `ultimate` run, which always has the same eight sections."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, override

from relook.workflows.core.approval import ApprovalRecord
from relook.workflows.core.text import format_one_line
from relook.workflows.editing.publishing import get_published_branch
from relook.workflows.findings.model import Finding
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import TrackedFinding
from relook.workflows.modes.ultimate.audit_history import (
    find_contested_decisions,
    get_latest_grades,
    list_audit_results,
)
from relook.workflows.modes.ultimate.comments import TrackedComment
from relook.workflows.modes.ultimate.config import UltimateConfig
from relook.workflows.modes.ultimate.edit_passes import (
    EditPass,
    has_code_changes,
    list_unbuilt_steps,
)
from relook.workflows.modes.ultimate.evidence import EvidenceRecord
from relook.workflows.modes.ultimate.plan_history import FrameRecord, LoggedDecision, PlanVersion
from relook.workflows.modes.ultimate.report_files import build_evidence_table, render_report_files
from relook.workflows.modes.ultimate.review_outcomes import (
    ReviewOutcome,
    find_implementation_review,
)
from relook.workflows.modes.ultimate.run_statistics import compute_run_statistics
from relook.workflows.modes.ultimate.verdict import list_caveats, list_required_fixes
from relook.workflows.reporting.default_report import ReportBuilder
from relook.workflows.reporting.model import (
    Block,
    ReportedFinding,
    Section,
    Verbatim,
    make_bullets,
    make_table,
)
from relook.workflows.reporting.sections import build_workers_section

MAX_RISK_COUNT = 3  # From each of the plan and its last audit.
MAX_UNREVIEWED_LINE_LENGTH = 300


class UltimateReportBuilder(ReportBuilder[UltimateConfig]):
    @property
    def verdict(self) -> str | None:
        """The name of the end state, or None if the run has not finished."""
        outcome: str | None = self.status["outcome"]
        return outcome

    @cached_property
    def required_fixes(self) -> list[str]:
        return list_required_fixes(self.run) if has_code_changes(self.run) else []

    @cached_property
    def caveats(self) -> list[str]:
        return list_caveats(self.run) if has_code_changes(self.run) else []

    @cached_property
    @override
    def findings(self) -> list[ReportedFinding]:
        comments = self.run.list_records(TrackedComment)
        return [_report_defect(comment, comment.finding) for comment in comments if comment.finding]

    @override
    def get_result_commit(self) -> str | None:
        # A later pass can revert every change, which leaves commits but nothing to apply.
        return super().get_result_commit() if has_code_changes(self.run) else None

    @override
    def build_summary(self) -> Iterator[str]:
        is_built = has_code_changes(self.run)
        yield self.run.list_records(EditPass)[0].summary if is_built else "Nothing has been built."
        reasons = self.required_fixes or self.caveats
        if reasons and self.verdict not in (None, "BLOCKED"):  # BLOCKED has its own reason.
            yield f"{self.verdict}, because: {'; '.join(reasons)}."
        yield f"cross-model review: {self._get_cross_model_status()}"
        if unreviewed_paths := sorted(self.coverage.unreviewed):
            line = f"Not reviewed in their current form: {', '.join(unreviewed_paths)}."
            yield format_one_line(line, MAX_UNREVIEWED_LINE_LENGTH)
        if is_built:
            yield from super().build_summary()
        if get_published_branch(self.run):
            yield self.describe_result_location("The work")

    @override
    def build_sections(self) -> list[Section]:
        run = self.run
        reasons = [*self.required_fixes, *self.caveats]
        blocks_by_title: dict[str, list[Block]] = {
            "What was built": list(self._describe_work()),
            "Verdict": [self.verdict or "None yet.", *make_bullets(reasons)],
            "The loop that ran": [*self._describe_reviews(), *build_workers_section(run).blocks],
            "Decision table": self._build_decision_table(),
            "Findings ledger": list(self._describe_comments()),
            "Evidence ledger": [*build_evidence_table(run), *self.build_checks_section().blocks],
            "Deferred and recommended": make_bullets(self._describe_deferred_work()),
            "Residual risk": list(self._describe_risks()),
        }
        return [
            Section(title=title, blocks=blocks or ["None."])
            for title, blocks in blocks_by_title.items()
        ]

    @override
    def build_details(self) -> dict[str, Any]:
        run = self.run
        comments = run.list_records(TrackedComment)
        return {
            "verdict": self.verdict,
            "must_fix": self.required_fixes,
            "notes": self.caveats,
            "cross_model_review": self._get_cross_model_status(),
            "reviews": [_summarize_review(outcome) for outcome in run.list_records(ReviewOutcome)],
            "decisions": run.list_records(LoggedDecision),
            "contested": list(find_contested_decisions(run)),
            "dispositions": [comment.to_task_item(include_finding=False) for comment in comments],
            "evidence": [evidence.to_task_item() for evidence in run.list_records(EvidenceRecord)],
            "ledger": compute_run_statistics(run),
        }

    @override
    def build_files(self) -> dict[str, str]:
        return render_report_files(self.run)

    def _get_cross_model_status(self) -> str:
        outcomes = self.run.list_records(ReviewOutcome)
        has_reviewer_failed = any(item.is_from_reviewer and not item.result for item in outcomes)
        if has_reviewer_failed or self.config.reviewer_error:
            return "blocked"
        is_complete = list_audit_results(self.run) and find_implementation_review(self.run)
        return "complete" if is_complete else "incomplete"

    def _describe_work(self) -> Iterator[Block]:
        if frame := self.run.record(FrameRecord):
            yield f"Request: {frame.restatement}"
            yield f"Done when: {frame.acceptance}"
        rows = []
        for edit_pass in self.run.list_records(EditPass):
            commit = edit_pass.commit[:12] if edit_pass.commit else "none"
            rows.append([edit_pass.phase, edit_pass.summary, ", ".join(edit_pass.files), commit])
        yield from make_table(["Pass", "The author's summary", "Files", "Commit"], rows)

    def _describe_reviews(self) -> Iterator[Block]:
        if visited_states := self.run.list_visited_states():
            yield " → ".join(visited_states)
        outcomes = self.run.list_records(ReviewOutcome)
        rows = []
        for summary in map(_summarize_review, outcomes):
            if summary["repo_read"] == "blocked":
                summary["repo_read"] = "blocked: text-only"
            rows.append(summary.values())
        yield from make_table(["Review", "By", "Status", "Verdict", "REPO_READ", "Detail"], rows)
        if not all(outcome.is_from_reviewer for outcome in outcomes):
            yield "In a self-audit, the author's model reviews its own work. It is not independent."

    def _build_decision_table(self) -> list[Block]:
        decisions = self.run.list_records(LoggedDecision)
        grades = get_latest_grades(self.run).values()
        audit_verdicts: dict[str, str] = {grade.decision: grade.verdict for grade in grades}
        audit_verdicts |= dict.fromkeys(find_contested_decisions(self.run), "contested")
        successor_ids = {decision.reverses: decision.id for decision in decisions}
        rows = (
            [
                decision.id,
                decision.chosen,
                decision.confidence,
                decision.origin,
                decision.blast_radius,
                "yes" if decision.critical else "no",
                audit_verdicts.get(decision.id, "not audited"),
                successor_ids.get(decision.id),
            ]
            for decision in decisions
        )
        risk_columns = ["Confidence", "Origin", "Blast radius", "Critical"]
        return make_table(["Id", "Chosen", *risk_columns, "Audit", "Reversed by"], rows)

    def _describe_comments(self) -> Iterator[Block]:
        rows = (
            [
                comment.id,
                comment.origin,
                comment.kind,
                comment.text,
                f"{comment.status}, not applied" if comment.needs_applying else comment.status,
                comment.reason,
            ]
            for comment in self.run.list_records(TrackedComment)
        )
        yield from make_table(["Id", "Source", "Kind", "Finding", "Disposition", "Reason"], rows)
        for decision_id, objections in find_contested_decisions(self.run).items():
            yield f"{decision_id} is contested. The two audits said:"
            yield from (Verbatim(text=objection.reason) for objection in objections)
        yield from self.findings

    def _describe_deferred_work(self) -> Iterator[str]:
        for comment in self.run.list_records(TrackedComment):
            if comment.status == FindingStatus.DEFERRED:
                yield f"{comment.id}: {comment.text} ({comment.reason})"
        for progress in list_unbuilt_steps(self.run):
            yield f"Step {progress.step} was {progress.status}: {progress.note}"
        for approval in self.run.list_records(ApprovalRecord):
            if not approval.is_approved:
                yield f"{approval.subject}. Not approved: {approval.reason or 'no answer'}"
        if versions := self.run.list_records(PlanVersion):
            yield from (f"Out of scope: {item}" for item in versions[-1].plan.out_of_scope)

    def _describe_risks(self) -> Iterator[Block]:
        risks = []
        if audits := list_audit_results(self.run):
            risks += [f"From the audit: {risk}" for risk in audits[-1].risks[:MAX_RISK_COUNT]]
        if versions := self.run.list_records(PlanVersion):
            plan_risks = versions[-1].plan.risks
            risks += [f"From the plan: {risk}" for risk in plan_risks[:MAX_RISK_COUNT]]
        yield from make_bullets(risks) or ["No worker named one."]
        if self.coverage.unreviewed or self.coverage.skipped:
            section = self.build_unreviewed_section()
            yield f"{section.title}:"
            yield from section.blocks


def _report_defect(comment: TrackedComment, finding: Finding) -> ReportedFinding:
    tracked = TrackedFinding(
        id=comment.id,
        status=FindingStatus.FIXED if comment.is_applied else comment.status,
        reason=comment.reason,
        finding=finding,
        location=comment.location,
    )
    # This mode's fingerprints, which users keep in baselines, do not cover the quote's location.
    return ReportedFinding.from_tracked(tracked, quote_location=None)


def _summarize_review(outcome: ReviewOutcome) -> dict[str, str | None]:
    """Return `outcome` as an item of the JSON report's `reviews`."""
    result = outcome.result
    return {
        "name": outcome.id,
        "by": outcome.role_name,
        "status": outcome.status,
        "verdict": result.verdict if result else None,
        "repo_read": result.repository_access if result else None,
        "detail": result.summary if result else outcome.failure_detail,
    }
