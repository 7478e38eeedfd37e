"""Matches the findings on one case to its labels, and counts the hits and the false positives."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from relook.workflows.findings.matching import is_duplicate
from relook.workflows.findings.model import Finding, Severity
from relook.workflows.findings.tracking import TrackedFinding
from relook.workflows.modes.eval.config import Case, LabelKind, LineRange
from relook.workflows.modes.eval.results import CaseResult
from relook.workflows.review.relevance import ACTIONABLE_STATUSES, get_severity

MAX_LINE_DISTANCE = 2
# Without this limit, one finding on a whole function would match every label in it.
MAX_EXTRA_LINE_COUNT = 10


class CaseCounts(NamedTuple):
    defect_count: int
    found_count: int  # Of the defects.
    false_positive_count: int
    rejected_count: int  # The false positives that match a rejected label.
    has_failed: bool


class _MatchedFinding(NamedTuple):
    finding: Finding
    indexes: set[int]  # Of the labels that it matches.


def is_at_location(finding: Finding, location: LineRange) -> bool:
    """Return whether `finding` is near `location`, and not much longer than it."""
    distance = max(finding.line_start - location.line_end, location.line_start - finding.line_end)
    extra_line_count = finding.line_end - finding.line_start + 1 - location.line_count
    return (
        finding.file == location.file
        and distance <= MAX_LINE_DISTANCE
        and extra_line_count <= MAX_EXTRA_LINE_COUNT
    )


def list_matching_labels(result: CaseResult, tracked: TrackedFinding) -> list[int]:
    """Return the index of each label that `tracked` matches, by location or by the judge."""
    judged_indexes = result.judged_labels.get(tracked.id, ())
    return [
        index
        for index, label in enumerate(result.case.labels)
        if index in judged_indexes
        or any(is_at_location(tracked.finding, location) for location in label.locations)
    ]


def count_matches(
    results: Sequence[CaseResult], min_severity: Severity, *, is_verified: bool
) -> CaseCounts:
    """Score the union of `results`, which are different reviewers' results for one case.

    A failed result finds no defect, but its false positives count. A finding is credited with at
    most one defect. Further findings on a defect are neither hits nor false positives.
    """
    case = results[0].case
    hits: list[_MatchedFinding] = []
    false_positives: list[_MatchedFinding] = []
    has_any_failure = False
    for result in results:
        has_failed = bool(result.find_failure(is_verified=is_verified))
        has_any_failure |= has_failed
        own_hits, own_false_positives = [], []
        for tracked in _iter_scored_findings(result, min_severity, is_verified):
            matched = _MatchedFinding(tracked.finding, set(list_matching_labels(result, tracked)))
            if all(case.labels[index].kind == LabelKind.REJECTED for index in matched.indexes):
                own_false_positives.append(matched)
            elif not has_failed:
                own_hits.append(matched)
        _merge_findings(hits, own_hits)
        _merge_findings(false_positives, own_false_positives)
    candidates = [_select_defects(case, hit.indexes) for hit in hits]
    return CaseCounts(
        defect_count=case.defect_count,
        found_count=count_maximum_matching(candidates),
        false_positive_count=len(false_positives),
        rejected_count=sum(bool(item.indexes) for item in false_positives),
        has_failed=has_any_failure,
    )


def count_maximum_matching(candidates: Sequence[Sequence[int]]) -> int:
    """Return the size of a maximum bipartite matching. `candidates` has each finding's labels."""
    finding_by_label: dict[int, int] = {}

    def find_augmenting_path(finding_index: int, visited_labels: set[int]) -> bool:
        for label_index in candidates[finding_index]:
            if label_index not in visited_labels:
                visited_labels.add(label_index)
                owner = finding_by_label.get(label_index)
                if owner is None or find_augmenting_path(owner, visited_labels):
                    finding_by_label[label_index] = finding_index
                    return True
        return False

    return sum(find_augmenting_path(index, set()) for index in range(len(candidates)))


def _merge_findings(union: list[_MatchedFinding], additions: Sequence[_MatchedFinding]) -> None:
    """Add one reviewer's findings to `union`, each item of which absorbs at most one duplicate."""
    unpaired = dict(enumerate(union))
    for addition in additions:
        for index, item in unpaired.items():
            if is_duplicate(item.finding, addition.finding):
                unpaired.pop(index).indexes.update(addition.indexes)
                break
        else:
            union.append(addition)


def _select_defects(case: Case, label_indexes: Iterable[int]) -> list[int]:
    return [index for index in label_indexes if case.labels[index].kind == LabelKind.DEFECT]


def _iter_scored_findings(
    result: CaseResult, min_severity: Severity, is_verified: bool
) -> Iterator[TrackedFinding]:
    """Yield the findings as the reviewer raised them, or those that `review` would report."""
    for tracked in result.findings.values():
        severity = get_severity(tracked) if is_verified else tracked.finding.severity
        is_dropped = is_verified and tracked.status not in ACTIONABLE_STATUSES
        # Until the judge has seen a finding, it is not known to be a false positive.
        awaits_judge = result.case.needs_judge and tracked.id not in result.judged_labels
        if severity.rank <= min_severity.rank and not is_dropped and not awaits_judge:
            yield tracked
