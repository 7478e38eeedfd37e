"""The report that every mode starts from. It is built from the records that modes share."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from relook.adapters.sandbox.denials import DENIAL_PREFIX
from relook.engine.run import RunView
from relook.workflows.caching.cacheable_job import AnyCacheableJob
from relook.workflows.core.check_result import CheckResult
from relook.workflows.core.next_steps import NextStep
from relook.workflows.core.run_config import RunConfig
from relook.workflows.core.text import format_code_span, format_one_line
from relook.workflows.editing.commits import Checkpoint, find_result_commit, get_head_checkpoint
from relook.workflows.editing.publishing import DetectDrift, get_published_branch
from relook.workflows.findings.location import LocatedFinding
from relook.workflows.findings.matching import deduplicate_findings
from relook.workflows.findings.tracking import TrackedFinding
from relook.workflows.reporting.fallback_calls import (
    build_fallback_sections,
    describe_fallback_calls,
    list_fallback_calls,
)
from relook.workflows.reporting.model import Report, ReportedFinding, Section, make_table
from relook.workflows.reporting.savings import (
    build_cache_sections,
    describe_cache_use,
    summarize_cache_use,
)
from relook.workflows.reporting.sections import (
    build_checks_section,
    build_unreviewed_section,
    build_workers_section,
)
from relook.workflows.review.change_review import ReviewPartition
from relook.workflows.review.coverage import compute_coverage
from relook.workflows.review.verifier import VerifyFindings

MAX_DENIAL_LENGTH = 500
PENDING_ID_PREFIX = "pending-"


class FileCoverage(NamedTuple):
    """The files in scope. The mappings have the reason for each path."""

    reviewed: list[str]
    unreviewed: dict[str, str]
    skipped: dict[str, str]


class ReportBuilder[ConfigT: RunConfig]:
    """Builds the report of `run`. A mode overrides the parts in which its report differs.

    `status` is the run's status object, as `relook status --json` prints it.
    """

    details_file: str | None = None  # A file in the run directory for the details by themselves.
    cached_job_types: tuple[type[AnyCacheableJob], ...] = (ReviewPartition, VerifyFindings)

    def __init__(self, run: RunView[ConfigT], status: Mapping[str, Any]) -> None:
        self.run = run
        self.config = run.plan
        self.status = status

    def build_report(self) -> Report:
        cache = summarize_cache_use(self.run, self.cached_job_types)
        fallback_calls = list_fallback_calls(self.run)
        headlines = list(self.build_headlines())
        return Report(
            summary=[
                *self.build_summary(),
                *headlines,
                *self._explain_failed_checks(),
                *describe_cache_use(cache),
                *describe_fallback_calls(fallback_calls),
            ],
            sections=[
                *self.build_sections(),
                *build_cache_sections(cache),
                *build_fallback_sections(fallback_calls),
                *self._build_redaction_sections(),
            ],
            headlines=headlines,
            next_steps=list(self.build_next_steps()),
            cache=cache,
            fallback_calls=fallback_calls,
            findings=self.findings,
            checks=self.check_results,
            reviewed=self.coverage.reviewed,
            unread=self.coverage.unreviewed,
            skipped=self.coverage.skipped,
            head=self.get_result_commit(),
            branch=get_published_branch(self.run),
            details=to_jsonable_python(self.build_details()),
            details_file=self.details_file,
            files=self.build_files(),
        )

    @cached_property
    def findings(self) -> list[ReportedFinding]:
        return list(map(ReportedFinding.from_tracked, self.run.list_records(TrackedFinding)))

    @cached_property
    def check_results(self) -> list[CheckResult]:
        return list(get_head_checkpoint(self.run).checks)

    @cached_property
    def coverage(self) -> FileCoverage:
        """The coverage at the run's last commit. A file edited after its review is unreviewed."""
        checkpoints = self.run.list_records(Checkpoint)
        if not (coverage := compute_coverage(self.run)):
            edited_paths = (path for checkpoint in checkpoints for path in checkpoint.files)
            unreviewed = dict.fromkeys(edited_paths, "it has had no review")
            return FileCoverage([], unreviewed, self.config.target.skipped)
        unreviewed = dict(coverage.unreviewed_files)
        for checkpoint in reversed(checkpoints):
            if checkpoint.commit == coverage.commit:
                break
            unreviewed |= dict.fromkeys(checkpoint.files, "edited since its last review")
        reviewed = [path for path in coverage.files if path not in unreviewed]
        return FileCoverage(reviewed, unreviewed, coverage.skipped)

    def get_result_commit(self) -> str | None:
        """Return the commit that `relook apply` brings into the user's checkout, if any."""
        return find_result_commit(self.run)

    def build_summary(self) -> Iterable[str]:
        """Return the outcome in a few lines, for the terminal and the top of the report."""
        return [*self.describe_checks(), *self.describe_drift()]

    def build_headlines(self) -> Iterable[str]:
        """Return a line for each item of the sections that the terminal should also show."""
        return ()

    def build_next_steps(self) -> Iterable[NextStep]:
        """Return the mode's own advice. How to resume, answer, retry and apply is added to it."""
        return [
            NextStep(f"Fix the check {format_code_span(result.command)} ({result.status})")
            for result in self._list_failing_checks()
        ]

    def build_sections(self) -> Iterable[Section]:
        """Return the mode's sections, then those about checks, unreviewed files and workers."""
        return [
            *self.build_mode_sections(),
            self.build_checks_section(),
            self.build_unreviewed_section(),
            build_workers_section(self.run),
        ]

    def build_mode_sections(self) -> Iterable[Section]:
        return [Section(title="Findings", blocks=[*self.findings])]

    def build_checks_section(self) -> Section:
        return build_checks_section(self.config, self.check_results)

    def build_unreviewed_section(self) -> Section:
        return build_unreviewed_section(self.coverage.unreviewed, self.coverage.skipped)

    def _list_failing_checks(self) -> list[CheckResult]:
        latest_results = {result.command: result for result in self.check_results}.values()
        return [result for result in latest_results if not result.passed]

    def _explain_failed_checks(self) -> Iterator[str]:
        """Yield the causes of a failure that are relook's own, since the user can remove them."""
        outputs = [result.output for result in self._list_failing_checks()]
        lines = (line for output in outputs for line in output.splitlines())
        if denial := next((line for line in lines if line.startswith(DENIAL_PREFIX)), None):
            yield format_one_line(denial, MAX_DENIAL_LENGTH)
        if outputs and (redacted_paths := self.config.target.redacted_lines):
            yield (
                f"The checks saw markers in place of apparent secrets, as in {min(redacted_paths)}."
                " If one is no secret, add the comment `gitleaks:allow` to its line."
            )

    def _build_redaction_sections(self) -> list[Section]:
        """Return the section about uncommitted secrets that workers did not see, if any."""
        rows = [
            [path, ", ".join(map(str, line_numbers))]
            for path, line_numbers in sorted(self.config.target.redacted_lines.items())
        ]
        if not rows:
            return []
        explanation = (
            "These uncommitted lines look like they contain secrets. Workers, checks and the run's"
            " branch have a marker instead of each value, and `relook apply` keeps your values."
            " To exempt a line, add the comment `gitleaks:allow` to it."
        )
        blocks = [explanation, *make_table(["File", "Lines"], rows)]
        return [Section(title="Redacted secrets", blocks=blocks)]

    def build_details(self) -> Mapping[str, Any]:
        """Return the mode's own keys of the JSON report."""
        return {}

    def build_files(self) -> dict[str, str]:
        """Return the text of more files to keep in the run directory, by file name."""
        return {}

    def describe_checks(self) -> Iterator[str]:
        if results := self.check_results:
            yield f"Checks: {sum(result.passed for result in results)} of {len(results)} pass."

    def describe_drift(self) -> Iterator[str]:
        if any(self.run.list_results(DetectDrift)):
            yield "Your checkout differs from what was reviewed; the difference has had no review."

    def describe_result_location(self, subject: str) -> str:
        """Return the sentence that says where `subject`, such as "The fixed code", is."""
        if (commit := self.get_result_commit()) and commit == self.status.get("applied"):
            return f"{subject} has been applied to your checkout."
        branch = get_published_branch(self.run)
        return f"{subject} is {f'on the branch {branch}' if branch else 'kept in the run'}."


def track_pending_findings(located_findings: Iterable[LocatedFinding]) -> list[TrackedFinding]:
    """Give each finding of an unfinished review a provisional id, until the review ends."""
    return [
        TrackedFinding(id=f"{PENDING_ID_PREFIX}{number}", finding=finding, location=location)
        for number, (finding, location) in enumerate(deduplicate_findings(located_findings), 1)
    ]
