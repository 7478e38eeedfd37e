"""A panel's report: the defects to fix first, then the unresolved ones, then the appendix."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, override

from relook.engine.values import replace_fields
from relook.workflows.core.text import format_count, format_one_line
from relook.workflows.findings.status import FindingStatus
from relook.workflows.modes.panel.appendix import build_appendix
from relook.workflows.modes.panel.candidates import FIX_SIZES, Candidate
from relook.workflows.modes.panel.clustering import MAX_CONSEQUENCE_LENGTH, ClusterCandidates
from relook.workflows.modes.panel.config import PanelConfig, get_slot_letter
from relook.workflows.modes.panel.defects import Defect
from relook.workflows.modes.panel.descriptions import DescribeDefects
from relook.workflows.modes.panel.findings_json import build_findings_json
from relook.workflows.modes.panel.planning import ComputeScope
from relook.workflows.modes.panel.probe import Probe, has_setup_failed
from relook.workflows.modes.panel.results import SUMMARY_JOB_TYPES, PanelResults
from relook.workflows.modes.panel.reviewer import FindDefects, FindGaps
from relook.workflows.modes.panel.verifier import VERIFY_JOB_TYPES
from relook.workflows.reporting.default_report import FileCoverage, ReportBuilder
from relook.workflows.reporting.model import (
    Block,
    Bullets,
    ReportedFinding,
    Section,
    Verbatim,
    make_table,
)
from relook.workflows.reporting.sections import build_static_analysis_notices, build_workers_section

MAX_SUMMARY_ITEMS = 20  # For each list.
MAX_SUMMARY_LINE_LENGTH = 240
MIN_INDEXED_DEFECT_COUNT = 4  # Fewer are as quick to read as an index of them.
SECTION_TITLES = frozendict(  # By `Defect.report_category`.
    established="Established defects",
    unresolved="Unresolved",
    known="Known from the baseline",
    preexisting="Pre-existing",
    dismissed="Dismissed",
    refuted="Refuted",
)
RECALL_NOTICE = (
    "This report lists what was found, and does not measure what was missed."
    " A run without findings does not show that the code is correct."
)


class PanelReportBuilder(ReportBuilder[PanelConfig]):
    details_file = "findings.json"
    cached_job_types = (
        FindDefects,
        FindGaps,
        *VERIFY_JOB_TYPES,
        ClusterCandidates,
        DescribeDefects,
    )

    @cached_property
    def results(self) -> PanelResults:
        return PanelResults(self.run)

    @cached_property
    @override
    def findings(self) -> list[ReportedFinding]:
        return list(map(self._report_defect, self.results.defects))

    @cached_property
    @override
    def coverage(self) -> FileCoverage:
        scope, unreviewed = self.results.scope, self.results.unreviewed_files
        reviewed = [path for path in scope.partition_ids if path not in unreviewed]
        return FileCoverage(reviewed, unreviewed, scope.skipped)

    @override
    def build_details(self) -> Mapping[str, Any]:
        return build_findings_json(self.results)

    @override
    def build_summary(self) -> Iterator[str]:
        config, results = self.config, self.results
        yield self._describe_totals()
        if results.list_jobs(ComputeScope) and not results.scope.partitions:
            yield "There is nothing to read in this scope."
        if config.baseline is not None:
            new_count = len(results.list_new_defects())
            known_count = len(_filter_defects(results.defects, "known"))
            yield f"Against the baseline: {new_count} new, {known_count} known."
        yield describe_rung(config)
        if has_setup_failed(self.run):
            yield "`setup` failed, so verifiers may not have run anything. See the report."
        assignments = config.role_assignments.values()
        yield from dict.fromkeys(
            notice
            for assignment in assignments
            for notice in build_static_analysis_notices(assignment)
        )

    @override
    def build_headlines(self) -> Iterator[str]:
        for label, items in self._build_summary_lists().items():
            for item in items[:MAX_SUMMARY_ITEMS]:
                yield format_one_line(f"{label}: {item}", MAX_SUMMARY_LINE_LENGTH)
            if len(items) > MAX_SUMMARY_ITEMS:
                yield f"{label}: {len(items) - MAX_SUMMARY_ITEMS:,} more, in the report."

    @override
    def build_sections(self) -> Iterator[Section]:
        if sum(defect.is_open for defect in self.results.defects) >= MIN_INDEXED_DEFECT_COUNT:
            yield Section(title="Indices", blocks=self._build_indices())
        for category, title in SECTION_TITLES.items():
            yield self._build_defects_section(
                title, _filter_defects(self.results.defects, category)
            )
        open_gaps = [gap for gap in self.results.gaps if gap.is_open]
        yield self._build_defects_section("Tests to write", open_gaps)
        yield self.build_unreviewed_section()
        method_blocks = list(self._describe_procedure())
        yield Section(title="Appendix: method", blocks=method_blocks, is_appendix=True)
        yield from build_appendix(self.results)
        yield build_workers_section(self.run)

    @override
    def build_unreviewed_section(self) -> Section:
        section = super().build_unreviewed_section()
        if not self.results.list_jobs(ComputeScope):
            return replace_fields(section, blocks=["Nothing has been read yet."])
        exclusions = []
        if self.config.paths:
            exclusions.append(f"outside {', '.join(self.config.paths)}")
        if self.config.job.files:
            exclusions.append("that the job's files leave out")
        if self.config.changed is not None:
            exclusions.append("that is unchanged")
        exclusions.append("that git ignores")
        notice = f"Out of scope, and so not listed: any file {', or '.join(exclusions)}."
        return replace_fields(section, blocks=[*section.blocks, notice])

    def _describe_totals(self) -> str:
        target, coverage = self.config.target, self.coverage
        counts = Counter(defect.status for defect in self.results.defects)
        gap_count = len(_filter_defects(self.results.gaps, "established"))
        return (
            f"{target.label}, at {target.head[:12]}:"
            f" {format_count(len(coverage.reviewed), 'file')} read,"
            f" {len(coverage.unreviewed)} unread, {len(coverage.skipped)} skipped."
            f" Defects: {counts[FindingStatus.ESTABLISHED]} established,"
            f" {counts[FindingStatus.UNRESOLVED]} unresolved,"
            f" {counts[FindingStatus.REFUTED]} refuted. Tests to write: {gap_count}."
        )

    def _build_summary_lists(self) -> dict[str, list[str]]:
        """Return the items of each list in the summary, by the list's label."""
        results = self.results
        defects_by_label = {
            category.capitalize(): _filter_defects(results.defects, category)
            for category in SECTION_TITLES
        }
        defects_by_label["Untested"] = _filter_defects(results.gaps, "established")
        lists = {
            label: list(map(_format_headline, item)) for label, item in defects_by_label.items()
        }
        lists["Unread"] = [f"{path}: {reason}" for path, reason in results.unreviewed_files.items()]
        failed_jobs = results.list_failed_jobs(FindGaps, Probe, *SUMMARY_JOB_TYPES)
        lists["Failed unit"] = [job.unit for job in failed_jobs]
        return lists

    def _describe_procedure(self) -> Iterator[Block]:
        yield "The question:"
        yield Verbatim(text=self.config.job.problem)
        yield (
            "Two reviewers, in slots A and B, read every area (a group of files) independently."
            " Each finding was verified by the one that did not raise it. Quotes are from the"
            f" reviewed commit, not from a model. {RECALL_NOTICE}"
        )
        head = ["Slot", "Runtime", "Model", "Adapter", "When reading", "When running"]
        rows = (
            [
                get_slot_letter(name),
                slot.runtime,
                slot.model or "its default",
                slot.adapter,
                slot.read_only,
                slot.write_capable,
            ]
            for name, slot in self.config.slots.items()
        )
        yield from make_table(head, rows)
        if self.config.adapter:
            yield (
                "The adapter file's commands are your own and ran as written. The permissions above"
                " are quoted from it; relook neither checked nor enforced them."
            )

    def _build_indices(self) -> list[Block]:
        """Return tables of the open defects: in the order in which to fix them, and by file."""
        open_defects = (defect for defect in self.results.defects if defect.is_open)
        ids_by_file = defaultdict(list)
        defect_rows = []
        for defect in sorted(open_defects, key=_get_fix_order):
            finding = defect.lead.finding
            ids_by_file[finding.file].append(defect.id)
            defect_rows.append(
                [
                    defect.id,
                    defect.severity,
                    finding.fix_size,
                    defect.report_category,
                    finding.source_location,
                    format_one_line(defect.consequence, MAX_CONSEQUENCE_LENGTH),
                ]
            )
        head = ["Defect", "Severity", "Fix", "Status", "Location", "Consequence"]
        file_rows = ([path, ", ".join(ids)] for path, ids in sorted(ids_by_file.items()))
        return [*make_table(head, defect_rows), *make_table(["File", "Defects"], file_rows)]

    def _report_defect(self, defect: Defect) -> ReportedFinding:
        lead = defect.lead
        overrides: dict[str, Any] = {
            "id": defect.id,
            "severity": defect.severity,
            "threshold_severity": defect.threshold_severity,
            "consequence": defect.consequence,
            "fingerprint": defect.fingerprint,
            "verdict": lead.verdict_name if lead.verifier_slot else None,
        }
        if defect.is_dismissed:
            overrides |= {"status": FindingStatus.DISMISSED, "reason": defect.dismissal_reason}
        if defect.is_preexisting:
            overrides["status"] = FindingStatus.NOT_INTRODUCED
        if self.config.baseline is not None and defect.is_open and defect.fingerprint:
            overrides["baseline"] = "known" if defect.is_known else "new"
        return ReportedFinding.from_tracked(lead, **overrides)

    def _build_defects_section(self, title: str, defects: Iterable[Defect]) -> Section:
        blocks: list[Block] = []
        for defect in defects:
            blocks.append(self._report_defect(defect))
            if facts := [f"{name}: {fact}" for name, fact in self._iter_facts(defect) if fact]:
                blocks.append(Bullets(items=facts))
            if evidence := defect.lead.verdict.evidence:
                blocks.append(
                    f"Evidence ({evidence.run_kind}), exit status {evidence.exit_status}:"
                )
                blocks.append(Verbatim(text=f"$ {evidence.command}\n{evidence.output}"))
        return Section(title=title, blocks=blocks)

    def _iter_facts(self, defect: Defect) -> Iterator[tuple[str, str | None]]:
        """Yield the name and the value, if any, of each fact that `ReportedFinding` lacks."""
        lead = defect.lead
        if revision := lead.verdict.revision:
            name = f"Severity revised from {lead.finding.severity}"
            yield name, revision.rationale or "no reason given"
        yield "Test to write first", lead.verdict.test_first
        yield "Corroborated", "both reviewers raised it" if defect.is_corroborated else None
        for member in defect.members:
            if member is not lead and (name_of_claim := _describe_differing_claim(member, lead)):
                yield name_of_claim, member.finding.failure
        if description := self.results.descriptions.get(defect.id):
            yield "What goes wrong (write-up, unchecked)", description.what_goes_wrong
            yield "Fix (write-up, unchecked)", description.fix
            yield "Theme", description.tier
            yield "See also", ", ".join(self.results.list_cross_references(description))


def describe_rung(config: PanelConfig) -> str:
    """Return the sentence that says how independent the two slots are."""
    if not config.agent_slots:
        explanation = "Neither reviewer is a model, so there is no divergence to claim."
    elif config.has_two_model_families:
        explanation = "Their models are of two families (model divergence)."
    elif config.rung == "two-runtimes":
        explanation = "Their models may be of one family (context divergence only)."
    else:
        explanation = "They are separate conversations with one model (context divergence only)."
    return f"Rung (how independent the two reviewers are): {config.rung}. {explanation}"


def _filter_defects(defects: Iterable[Defect], category: str) -> list[Defect]:
    return [defect for defect in defects if defect.report_category == category]


def _get_fix_order(defect: Defect) -> tuple[bool, int, int]:
    """Sort new defects first, then by severity, then by the size of the fix."""
    size_rank = (*FIX_SIZES, None).index(defect.lead.finding.fix_size)
    return defect.is_known, defect.severity.rank, size_rank


def _format_headline(defect: Defect) -> str:
    lead = defect.lead
    consequence = format_one_line(defect.consequence, MAX_CONSEQUENCE_LENGTH)
    headline = f"{defect.id} ({defect.severity}) {lead.finding.source_location}: {consequence}"
    reason = lead.reason or lead.verdict.rationale
    return (
        f"{headline} ({reason})"
        if reason and lead.status != FindingStatus.ESTABLISHED
        else headline
    )


def _describe_differing_claim(member: Candidate, lead: Candidate) -> str | None:
    """Describe `member` if its quote was not found, or its lines or verdict are not `lead`'s."""
    location = member.finding.source_location
    is_misquoted = member.location.quote_check == "not-found"
    is_same = location == lead.finding.source_location and member.verdict_name == lead.verdict_name
    if is_same and not is_misquoted:
        return None
    caution = ", with a quote that is not there" if is_misquoted else ""
    verdict_name = member.verdict_name.replace("_", " ")
    return f"Also claimed at {location}{caution} ({member.severity}, {verdict_name})"
