"""Compares a review with the branch's previous one: what is new, still open and fixed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from relook.workflows.core.text import split_code_lines
from relook.workflows.findings.matching import compute_match_score
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import TrackedFinding
from relook.workflows.modes.review.config import (
    EarlierFinding,
    PreviousReview,
    ReviewRun,
    ReviewRunConfig,
)
from relook.workflows.modes.review.outcomes import needs_attention
from relook.workflows.modes.review.reviewing import get_source_roles
from relook.workflows.review.coverage import Coverage


@dataclass
class ReviewComparison:
    known_ids: set[str] = field(default_factory=set)  # This run's findings that were open before.
    # The rest are findings of the previous review that this one does not have open.
    fixed: list[EarlierFinding] = field(default_factory=list)
    unchecked: list[EarlierFinding] = field(default_factory=list)  # Nothing shows that it is fixed.


def compare_with_previous(run: ReviewRun) -> ReviewComparison:
    """Classify the previous review's open findings. `run` must have finished its reviews."""
    comparison = ReviewComparison()
    if not (previous := run.plan.previous):
        return comparison
    coverage = run.noted(Coverage)
    unmatched_by_file = defaultdict(list)
    for tracked in run.list_records(TrackedFinding):
        if tracked.status != FindingStatus.DUPLICATE:
            unmatched_by_file[tracked.finding.file].append(tracked)

    for earlier in previous.findings:
        unmatched = unmatched_by_file[earlier.tracked.finding.file]
        if match := _find_best_match(earlier.tracked, unmatched):
            unmatched.remove(match)
            comparison.known_ids.add(match.id)
        if not match or match.status == FindingStatus.REFUTED:
            is_fixed = _is_fixed(run.plan, coverage, earlier)
            (comparison.fixed if is_fixed else comparison.unchecked).append(earlier)
        elif match.status == FindingStatus.NOT_INTRODUCED and not _is_in_diff(run.plan, earlier):
            comparison.unchecked.append(earlier)  # It is in an earlier commit of the branch.
    return comparison


def summarize_for_next_review(run: ReviewRun) -> PreviousReview:
    """Return the open findings of the finished `run`, and the earlier ones it did not recheck."""
    config = run.plan
    open_findings = [
        EarlierFinding(
            tracked=tracked,
            base_tree=config.target.base_tree,
            head_tree=config.target.head_tree,
            reviewer_providers=_list_providers(config, get_source_roles(run, tracked.id)),
        )
        for tracked in run.list_records(TrackedFinding)
        if needs_attention(run, tracked)
    ]
    findings = (*open_findings, *compare_with_previous(run).unchecked)
    return PreviousReview(run_id=run.id, findings=findings)


def _is_fixed(config: ReviewRunConfig, coverage: Coverage, earlier: EarlierFinding) -> bool:
    """Return whether `earlier`, which the review did not confirm, counts as fixed.

    While its code remains, that takes a review that could have found it again.
    """
    path = earlier.tracked.finding.file
    if path in coverage.unreviewed_files:
        return False
    if not earlier.is_code_in_head:
        return True
    providers = _list_providers(config, config.reviewer_roles)
    # A finding in a file that the change leaves alone may be caused by any file.
    is_cause_reviewed = path in coverage.files or not (
        coverage.unreviewed_files or path in coverage.skipped
    )
    return (
        earlier.head_tree != config.target.head_tree
        and _is_in_diff(config, earlier)
        and is_cause_reviewed
        and not set(providers).isdisjoint(earlier.reviewer_providers)
    )


def _is_in_diff(config: ReviewRunConfig, earlier: EarlierFinding) -> bool:
    """Return whether the target includes the change that caused `earlier`, whatever its base."""
    return earlier.base_tree == config.target.base_tree or not earlier.is_code_in_base


def _list_providers(config: ReviewRunConfig, role_names: Iterable[str]) -> tuple[str, ...]:
    return tuple(config.role_assignments[name].provider for name in role_names)


def _find_best_match(
    earlier: TrackedFinding, candidates: Sequence[TrackedFinding]
) -> TrackedFinding | None:
    """Return the same claim, or else any claim about the same code.

    A model words one defect differently each time. A loose match hides nothing here, whereas a
    missed one would report the defect as fixed.
    """
    scored = [
        (score, candidate)
        for candidate in candidates
        if (score := compute_match_score(candidate.located_finding, earlier.located_finding))
    ]
    if scored:
        return max(scored, key=lambda pair: pair[0])[1]
    code = split_code_lines(earlier.finding.quote)
    return next((item for item in candidates if split_code_lines(item.finding.quote) == code), None)
