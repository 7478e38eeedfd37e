"""The report's appendix: the origin of each candidate, execution problems, and the partitions."""

from collections import Counter
from collections.abc import Iterator

from relook.engine.failures import Failure
from relook.engine.jobs import AnyJob
from relook.engine.values import replace_fields
from relook.workflows.core.check_result import CheckResult
from relook.workflows.core.text import format_one_line
from relook.workflows.modes.panel.probe import Capabilities, Probe, SetUpScratchTree
from relook.workflows.modes.panel.results import SUMMARY_JOB_TYPES, SWEEP_JOB_TYPES, PanelResults
from relook.workflows.reporting.model import Section, make_table
from relook.workflows.review.reviewer import ReviewResult
from relook.workflows.review.verifier import VerificationResult

MAX_SETUP_OUTPUT_LENGTH = 300


def build_appendix(results: PanelResults) -> list[Section]:
    return [
        replace_fields(_build_provenance_section(results), is_appendix=True, is_html_only=True),
        replace_fields(_build_execution_section(results), is_appendix=True),
        replace_fields(_build_partitions_section(results), is_appendix=True, is_html_only=True),
    ]


def _build_provenance_section(results: PanelResults) -> Section:
    head = [
        "Candidate",
        "Defect",
        "Location",
        "Raised by",
        "Lens",
        "Verified by",
        "Verdict",
        "Quote",
    ]
    rows = (
        [
            member.report_id,
            defect.id,
            member.finding.source_location,
            member.origin,
            member.lens or "coverage",
            member.verifier_slot or "not assigned",
            member.verdict_name,
            member.location.quote_check,
        ]
        for defect in (*results.defects, *results.gaps)
        for member in defect.members
    )
    verdict_counts = Counter(
        (candidate.verifier_slot, candidate.verdict_name)
        for candidate in results.candidates
        if candidate.verifier_slot
    )
    count_rows = ([*key, count] for key, count in sorted(verdict_counts.items()))
    tables = [*make_table(head, rows), *make_table(["Verifier", "Verdict", "Count"], count_rows)]
    explanation = (
        "A candidate is one reviewer's claim, and its lens is the angle from which that reviewer"
        " was asked to read."
    )
    return Section(title="Appendix: provenance", blocks=[explanation, *tables] if tables else [])


def _build_execution_section(results: PanelResults) -> Section:
    job_types: list[type[AnyJob]] = [SetUpScratchTree, *SWEEP_JOB_TYPES, *SUMMARY_JOB_TYPES]
    rows = (
        [job.label, problem]
        for job in results.list_jobs(*job_types)
        for problem in _iter_problems(results.run.result(job))
    )
    return Section(
        title="Appendix: execution",
        blocks=[_describe_probe(results), *make_table(["Unit", "Problem"], rows)],
    )


def _describe_probe(results: PanelResults) -> str:
    config = results.config
    if not any(map(config.can_run_commands, config.role_assignments)):
        return "Neither reviewer has a shell, so nothing was run."
    probe_results = results.run.list_results(Probe, all_states=True)
    latest = probe_results[-1] if probe_results else Capabilities()
    return f"Does the tree build? {latest.build.answer}. Do its tests run? {latest.tests.answer}."


def _iter_problems(result: object) -> Iterator[str]:
    match result:
        case Failure():
            yield f"it failed ({result})"
        case CheckResult(passed=False):
            yield f"{result.status}: {format_one_line(result.output[-MAX_SETUP_OUTPUT_LENGTH:])}"
        case ReviewResult():
            yield from dict.fromkeys(result.unreviewed_files.values())
        case VerificationResult():
            yield from (f"dropped from its reply: {error}" for error in result.validation_errors)
    if isinstance(result, ReviewResult | VerificationResult) and result.modified_paths:
        yield f"it wrote to its own copy of {', '.join(result.modified_paths)}; that was discarded"


def _build_partitions_section(results: PanelResults) -> Section:
    rows = (
        [item.id, item.subject_name, ", ".join(filter(None, (*item.files, item.span_label)))]
        for item in results.scope.partitions
    )
    return Section(title="Appendix: areas", blocks=make_table(["Area", "Subject", "Files"], rows))
