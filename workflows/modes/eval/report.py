"""The report of `eval`: the scores, and what each reviewer reported on each case."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, override

from relook.workflows.core.text import format_count
from relook.workflows.modes.eval.config import JUDGE, EvalRunConfig
from relook.workflows.modes.eval.intervals import Estimate
from relook.workflows.modes.eval.matching import count_matches, list_matching_labels
from relook.workflows.modes.eval.results import CaseResult, ResultKey, collect_results
from relook.workflows.modes.eval.scores import STAGES, Score, Stage, compute_scores
from relook.workflows.reporting.default_report import ReportBuilder
from relook.workflows.reporting.model import Section, make_bullets, make_table
from relook.workflows.reporting.sections import build_workers_section

_SCORE_COLUMNS = (
    "Reviewers",
    "Recall",
    "Precision",
    "F1",
    "Found",
    "False positives",
    "Flagged controls",
    "Failed cases",
    "USD per case",
    "Tokens per case",
    "Seconds per case",
)


def describe_cases(config: EvalRunConfig) -> str:
    """Return text such as "12 cases (8 defects, 4 controls)"."""
    defects = format_count(sum(case.defect_count for case in config.cases), "defect")
    controls = format_count(sum(not case.labels for case in config.cases), "control")
    return f"{format_count(len(config.cases), 'case')} ({defects}, {controls})"


class EvalReportBuilder(ReportBuilder[EvalRunConfig]):
    details_file = "scores.json"

    @cached_property
    def results(self) -> dict[ResultKey, CaseResult]:
        return collect_results(self.run)

    @cached_property
    def scores(self) -> list[Score]:
        return compute_scores(self.run, self.results)

    @override
    def build_summary(self) -> Iterator[str]:
        yield f"{describe_cases(self.config)}. Brackets are 95% confidence intervals."
        for score in self.scores:
            recall, precision, f1 = _format_quality(score)
            usd, _, seconds = _format_usage(score)
            yield (
                f"{' + '.join(score.reviewers)}, {score.stage.replace('_', ' ')}: recall {recall},"
                f" precision {precision}, F1 {f1}, USD per case {usd}, seconds per case {seconds},"
                f" {format_count(score.failed_case_count, 'failed case')}"
            )
        if judge := self.config.role_assignments.get(JUDGE):
            yield f"The judge {judge} matched the labels that have no location."
        yield from self.config.credits

    @override
    def build_sections(self) -> list[Section]:
        return [
            *map(self._build_score_section, STAGES),
            self._build_method_section(),
            self._build_case_section(),
            build_workers_section(self.run),
        ]

    @override
    def build_details(self) -> Mapping[str, Any]:
        judge = self.config.role_assignments.get(JUDGE)
        return {
            "judge": judge and str(judge),
            "credits": self.config.credits,
            "scores": self.scores,
            "cases": [
                {
                    "id": case.id,
                    "labels": case.labels,
                    "results": [
                        self._describe_result(case_index, role_name)
                        for role_name in self.config.reviewer_roles
                    ],
                }
                for case_index, case in enumerate(self.config.cases)
            ],
        }

    def _describe_result(self, case_index: int, role_name: str) -> dict[str, object]:
        result = self.results[case_index, role_name]
        return {
            "reviewer": str(self.config.role_assignments[role_name]),
            "failure": result.find_failure(is_verified=True),
            "findings": [
                tracked.finding.model_dump()
                | {"status": tracked.status, "labels": list_matching_labels(result, tracked)}
                for tracked in result.findings.values()
            ],
        }

    def _build_score_section(self, stage: Stage) -> Section:
        rows = [
            [
                " + ".join(score.reviewers),
                *_format_quality(score),
                f"{score.found_count} of {score.defect_count}",
                _format_false_positives(score),
                score.flagged_control_count,
                score.failed_case_count,
                *_format_usage(score),
            ]
            for score in self.scores
            if score.stage == stage
        ]
        title = stage.replace("_", " ").capitalize()
        return Section(title=title, blocks=make_table(list(_SCORE_COLUMNS), rows))

    def _build_method_section(self) -> Section:
        assignments = self.config.role_assignments
        items = [
            *(
                f"The findings of {assignments[reviewer]} are verified by {assignments[verifier]}."
                for reviewer, verifier in self.config.verifier_roles.items()
            ),
            f"Findings of severity {self.config.min_severity} or worse are scored.",
            "The defects of a failed or unfinished case count as missed.",
            "A finding that matches no label may be a real defect, so precision may be too low.",
            "A match by location does not show that the finding's explanation is right.",
        ]
        return Section(title="Method", blocks=make_bullets(items))

    def _build_case_section(self) -> Section:
        rows = []
        for (_, role_name), result in self.results.items():
            counts = count_matches([result], self.config.min_severity, is_verified=True)
            rows.append(
                [
                    result.case.id,
                    self.config.role_assignments[role_name],
                    f"{counts.found_count} of {counts.defect_count}",
                    counts.false_positive_count,
                    result.find_failure(is_verified=True),
                ]
            )
        columns = ["Case", "Reviewer", "Found", "False positives", "Failure"]
        return Section(title="Cases, after verification", blocks=make_table(columns, rows))


def _format_false_positives(score: Score) -> str:
    suffix = f" ({score.rejected_count} rejected by labels)" if score.rejected_count else ""
    return f"{score.false_positive_count}{suffix}"


def _format_quality(score: Score) -> list[str]:
    estimates = (score.recall, score.precision, score.f1)
    return [_format_estimate(item, ".0%") if item else "undefined" for item in estimates]


def _format_usage(score: Score) -> list[str]:
    formats = (
        (score.usd_per_case, ".3f"),
        (score.tokens_per_case, ".0f"),
        (score.seconds_per_case, ".1f"),
    )
    return [_format_estimate(item, spec) if item else "unknown" for item, spec in formats]


def _format_estimate(estimate: Estimate, spec: str) -> str:
    interval = "" if estimate.low is None else f" [{estimate.low:{spec}}, {estimate.high:{spec}}]"
    return f"{estimate.value:{spec}}{interval}"
