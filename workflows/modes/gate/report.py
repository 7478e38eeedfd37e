"""The gate's report: the verdict, the receipt and the user's next step."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, override

from relook.engine.values import dump_fields, replace_fields
from relook.workflows.core.check_result import CheckResult
from relook.workflows.core.next_steps import NextStep
from relook.workflows.core.text import format_count, format_one_line
from relook.workflows.editing.checks import Check
from relook.workflows.editing.publishing import get_published_branch
from relook.workflows.findings.status import FindingStatus
from relook.workflows.modes.gate.config import REVIEWER, GateConfig, GateRun
from relook.workflows.modes.gate.coverage_assist import get_assist_result
from relook.workflows.modes.gate.findings import TrackedGateFinding
from relook.workflows.modes.gate.grant_states import get_grant
from relook.workflows.modes.gate.receipt import ReceiptFinding, ReviewSummary
from relook.workflows.modes.gate.repair_jobs import GateFixJob, ValidateRepair
from relook.workflows.modes.gate.reservation import get_reservation_ref
from relook.workflows.modes.gate.review_grant import FIXER_REPAIR, Amendment, Closure
from relook.workflows.modes.gate.review_states import get_assurance, summarize_review
from relook.workflows.reporting.default_report import FileCoverage, ReportBuilder
from relook.workflows.reporting.model import (
    Block,
    Report,
    ReportedFinding,
    Section,
    Verbatim,
    make_bullets,
    make_table,
)
from relook.workflows.reporting.proofs import (
    MAX_DETAIL_LENGTH,
    build_regression_test_patches,
    build_regression_test_section,
    describe_proofs,
)
from relook.workflows.reporting.sections import build_static_analysis_notices, build_workers_section

OUTCOMES_BEFORE_REVIEW = ("assurance-failed", "capability-gap")
OUTCOMES_NEEDING_AMENDMENT = ("block", "incomplete", "returned-to-owner")
REPAIRED_REASON = "the checks pass, but no reviewer has read the repair"
MAX_SUMMARY_FINDINGS = 10
MAX_CONSEQUENCE_LENGTH = 100


class ReportedGateFinding(ReportedFinding):
    priority: str
    reachability: str
    write_set: tuple[str, ...]

    @override
    def list_facts(self) -> list[str]:
        facts = [f"Priority: {self.priority}"]
        if self.reachability != self.failure:
            facts.append(f"Reachability: {self.reachability}")
        return [*facts, *super().list_facts(), f"Write set: {', '.join(self.write_set)}"]


class GateReportBuilder(ReportBuilder[GateConfig]):
    """Reports from the receipt if there is one, and otherwise from the completed jobs."""

    def __init__(self, run: GateRun, status: Mapping[str, Any]) -> None:
        super().__init__(run, status)
        self.outcome: str | None = status["outcome"]
        self.grant = get_grant(run)
        self.receipt = receipt = self.grant.receipt
        self.assurance = receipt.assurance if receipt else get_assurance(run)
        self.assist_result = receipt.coverage_assist if receipt else get_assist_result(run)
        result = self.grant.result
        self.closure = result.closure if result else None
        self.is_closed = result is not None and result.outcome == "closed"
        self.is_repaired = self.is_closed and self.outcome != "superseded"
        partial_review = result.partial_review if result else None
        self.review: ReviewSummary = receipt or partial_review or summarize_review(run)
        self.tracked_findings = [
            self._update_finding(tracked) for tracked in self.review.list_introduced_findings()
        ]

    @override
    def build_report(self) -> Report:
        report = super().build_report()
        is_validated_here = bool(self.run.list_results(ValidateRepair, all_states=True))
        if self.closure and is_validated_here and self.grant.repair_source != FIXER_REPAIR:
            submitted_range = (self.grant.candidate_commit, self.closure.commit)
            return replace_fields(report, submitted_range=submitted_range)
        return report

    @cached_property
    @override
    def findings(self) -> list[ReportedFinding]:
        return [
            _convert_finding(tracked, **self._build_proof_fields(tracked))
            for tracked in self.tracked_findings
        ]

    @cached_property
    @override
    def check_results(self) -> list[CheckResult]:
        results = self.run.list_results(Check, all_states=True)
        return [result for result in results if not result.rewritten_tree]

    @cached_property
    @override
    def coverage(self) -> FileCoverage:
        return FileCoverage(list(self.review.reviewed), self.review.unread, self.review.skipped)

    @override
    def build_summary(self) -> Iterable[str]:
        return [
            *self._describe_verdict(),
            *self._describe_caveats(),
            *self._describe_repair_location(),
        ]

    @override
    def build_headlines(self) -> Iterator[str]:
        for tracked in self.tracked_findings[:MAX_SUMMARY_FINDINGS]:
            consequence = format_one_line(tracked.finding.consequence, MAX_CONSEQUENCE_LENGTH)
            location = tracked.finding.source_location
            yield f"{tracked.id} {tracked.priority} ({tracked.status}) {location}: {consequence}"

    @override
    def build_next_steps(self) -> Iterator[NextStep]:
        yield from super().build_next_steps()
        if self.outcome in OUTCOMES_BEFORE_REVIEW:
            yield NextStep(
                "The review is unspent. Run the gate with a corrected candidate, or with --new"
            )
        elif self.outcome in OUTCOMES_NEEDING_AMENDMENT:
            description = "The unit's review is spent. For its owner to grant another"
            yield NextStep(description, f"relook amend {self.run.id} --reason R")

    @override
    def build_sections(self) -> Iterator[Section]:
        preexisting_findings = map(_convert_finding, self.review.list_preexisting_findings())
        yield from self.build_mode_sections()
        yield Section(
            title="Not counted: the candidate did not introduce these",
            blocks=[*preexisting_findings],
        )
        yield build_regression_test_section(self.findings)
        yield Section(title="Receipt", blocks=self._build_receipt_blocks(), is_appendix=True)
        yield Section(title="Assurance and closure", blocks=[*self._build_assurance_blocks()])
        if self.check_results:
            yield self.build_checks_section()
        yield Section(title="Coverage assist", blocks=[*self._build_assist_blocks()])
        yield Section(title="Amendments", blocks=self._build_amendment_blocks())
        yield self.build_unreviewed_section()
        yield build_workers_section(self.run)

    @override
    def build_unreviewed_section(self) -> Section:
        section = super().build_unreviewed_section()
        if self.review.changed_paths:
            return section
        return Section(title=section.title, blocks=["None of the change was reviewed."])

    @override
    def build_details(self) -> Mapping[str, Any]:
        dismissed_statuses = dict.fromkeys(self.config.dismissed_ids, FindingStatus.DISMISSED)
        findings = [
            ReceiptFinding.from_tracked(tracked).model_dump()
            | self._build_proof_fields(tracked)
            | {"status": dismissed_statuses.get(tracked.id, tracked.status)}
            for tracked in self.tracked_findings
        ]
        return {
            "verdict": self.receipt and self.receipt.verdict,
            "candidate_ref": self.grant.candidate_commit,
            "changed_paths": self.review.changed_paths,
            "tests": self.assurance.entries,
            "findings": findings,
            "blocker": (self.status["reason"] or None) if self.outcome else None,
            "unit": self.config.unit,
            "not_introduced": self.review.not_introduced,
            "receipt": self.receipt and self.receipt.to_document(),
            "closure": self.closure and self.closure.model_dump() | {"passed": self.is_closed},
            "coverage_assist": self.assist_result,
            "amendments": list(map(_convert_amendment, self.config.amendments)),
        }

    @override
    def build_files(self) -> dict[str, str]:
        if not self.receipt:
            return {}
        text = json.dumps(self.receipt.to_document(), indent=2, ensure_ascii=False)
        return {"receipt.json": f"{text}\n"} | build_regression_test_patches(self.findings)

    def _build_proof_fields(self, tracked: TrackedGateFinding) -> dict[str, str]:
        if tracked.status != FindingStatus.REPAIRED or not self.closure:
            return {}
        gap: str | None = "the reviewer gave no valid reproducer"
        for proof in self.closure.proofs:
            if proof.id == tracked.id:
                gap = proof.baseline_error
        return {"proof": "checked", "proof_gap": gap} if gap else {"proof": "proven"}

    def _update_finding(self, tracked: TrackedGateFinding) -> TrackedGateFinding:
        """Return `tracked` with its status after the review, and with the commit of its repair."""
        if not tracked.finding.is_serious:
            status = FindingStatus.RESIDUAL if self.receipt else FindingStatus.OPEN
            return tracked.update_status(status)
        if self.closure and self.is_repaired:
            commits = (self.closure.commit,)
            return tracked.update_status(FindingStatus.REPAIRED, REPAIRED_REASON, commits=commits)
        return tracked.update_status(FindingStatus.OPEN)

    def _describe_verdict(self) -> Iterator[str]:
        verdict = self.receipt.verdict if self.receipt else "No verdict"
        if self.closure and self.is_repaired:
            yield (
                f"Repaired, with no second review: {self.closure.commit[:12]} passes the checks,"
                " and edits only files that the findings name (the write set)."
            )
            verdict = f"Before the repair, the verdict was {verdict}"
        priority_counts = Counter(tracked.priority for tracked in self.tracked_findings)
        totals = ", ".join(f"{count} {priority}" for priority, count in priority_counts.items())
        yield (
            f"{verdict} for unit {self.config.unit}, at {self.grant.candidate_commit[:12]}:"
            f" {format_count(len(self.review.reviewed), 'file')} reviewed."
            f" Findings: {totals or 'none'}."
        )
        if self.closure and self.is_repaired:
            yield from describe_proofs(self.findings)
            yield from self._describe_reversal(self.closure)

    def _describe_reversal(self, closure: Closure) -> Iterator[str]:
        for edit in self.run.list_results(GateFixJob, all_states=True):
            if intent := format_one_line(edit.undone_intent, MAX_DETAIL_LENGTH):
                yield f"The repair undoes the author's intent: {intent}"
        if paths := format_one_line(", ".join(closure.reverted_paths), MAX_DETAIL_LENGTH):
            yield f"The repair reverts the author's change to {paths}."

    def _describe_caveats(self) -> Iterator[str]:
        if grant := self.config.inherited_grant:
            run_id = grant.receipt.run if grant.receipt else grant.run_id
            yield f"This is the stored review of run {run_id}; nothing was reviewed again."
        elif self.review.reviewed:
            yield from build_static_analysis_notices(self.config.role_assignments[REVIEWER])
        if preexisting_count := len(self.review.not_introduced):
            findings = format_count(preexisting_count, "finding")
            yield f"Older than the candidate, so not counted: {findings}."
        if skipped_count := len(self.review.skipped):
            yield f"Skipped, and listed in the report: {format_count(skipped_count, 'file')}."
        if self.assist_result.gap and self.review.changed_paths:
            reason = self.assist_result.detail
            yield f"Capability gap: the review had no coverage assist ({reason})."

    def _describe_repair_location(self) -> Iterator[str]:
        if get_published_branch(self.run):
            yield self.describe_result_location("The repair")
        elif self.outcome == "closed" and self.grant.repair_source == FIXER_REPAIR:
            yield f"The repair is on the branch that run {self.grant.run_id} created."

    def _build_receipt_blocks(self) -> list[Block]:
        if not (receipt := self.receipt):
            return []
        return make_bullets(
            [
                f"Unit: {receipt.unit} ({receipt.cadence})",
                f"Baseline: {receipt.baseline_revision}",
                f"Candidate: {receipt.candidate_ref}, {receipt.candidate_revision}",
                f"Author: {receipt.author}",
                f"Reviewer: {receipt.reviewer}",
                f"Write set: {', '.join(receipt.write_set) or 'none'}",
                f"Digest: {receipt.digest}",
                f"Stored in: {get_reservation_ref(receipt.unit)}, and receipt.json",
            ]
        )

    def _build_assurance_blocks(self) -> Iterator[Block]:
        issuer = self.assurance.issuer
        rows = [
            [f"assurance by {issuer}", entry.command or str(entry.id), entry.result]
            for entry in self.assurance.entries
        ]
        if self.closure:
            yield f"The repair changes {', '.join(self.closure.changed_paths)}."
            rows += [["closure", entry.command, entry.result] for entry in self.closure.tests]
        yield from make_table(["Stage", "Command", "Result"], rows)
        for proof in self.closure.proofs if self.closure else ():
            if proof.prevents_closure:
                yield f"The reproducer of {proof.id} does not pass on the repair:"
                yield Verbatim(text=proof.output)
        if self.config.assurance and not self.assurance.entries:
            yield f"The receipt of {issuer} says {self.assurance.verdict}, and lists no command."

    def _build_assist_blocks(self) -> Iterator[Block]:
        result = self.assist_result
        if result.gap:
            yield f"Declared, but unavailable ({result.gap}): {result.detail}"
        elif result.status == "READY":
            yield "The reviewer got its rules as advice. No file was excluded from the review."
        yield from make_table(["Suggested exclusion", "Reason"], result.excluded.items())

    def _build_amendment_blocks(self) -> list[Block]:
        rows = (
            [item.previous_grant.run_id, item.granted_by, item.granted_at, item.reason]
            for item in self.config.amendments
        )
        return make_table(["After run", "By", "When", "Reason"], rows)


def _convert_finding(tracked: TrackedGateFinding, **proof_fields: str) -> ReportedFinding:
    return ReportedGateFinding.from_tracked(
        tracked,
        **dump_fields(tracked, "reachability", "write_set"),
        **proof_fields,
        reproducer=tracked.reproducer,
        priority=tracked.priority,
        quote_location=None,  # A receipt has no context lines, so fingerprints must not use them.
    )


def _convert_amendment(amendment: Amendment) -> dict[str, str]:
    """Return `amendment` with the keys of the JSON report."""
    return {
        "run": amendment.previous_grant.run_id,
        "reason": amendment.reason,
        "by": amendment.granted_by,
        "at": amendment.granted_at,
    }
