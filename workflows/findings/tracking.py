"""Tracks each finding of a run, with its status, across reviews and fixes."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Self, override

from relook.engine.run import RunView
from relook.engine.values import Record, replace_fields
from relook.workflows.findings.location import NO_LOCATION, LocatedFinding, QuoteLocation
from relook.workflows.findings.matching import (
    compute_match_score,
    deduplicate_findings,
    has_related_wording,
    has_same_surroundings,
)
from relook.workflows.findings.model import Finding
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.verdicts import Verdict

MAX_TASK_QUOTE_LENGTH = 8000  # A few very long lines would exceed the limit of a prompt.
# A finding with one of these statuses is reopened if a later review raises it again.
REOPENABLE_STATUSES = (FindingStatus.DUPLICATE, FindingStatus.FIXED, FindingStatus.RESOLVED)


class TrackedItem(Record):
    """Anything that a review raised, with an id and a status. It need not have a location."""

    id: str
    status: FindingStatus = FindingStatus.UNVERIFIED
    reason: str = ""  # Why it has that status.
    origin: str = "review"  # The review that raised it.

    @property
    @override
    def key(self) -> str:
        return self.id

    def update_status(self, status: FindingStatus, reason: str = "", **changes: object) -> Self:
        """Return a copy with `status`, `reason` and any other field `changes`."""
        return replace_fields(self, status=status, reason=reason, **changes)


class TrackedFinding(TrackedItem, name="finding"):
    """A located finding. A mode that tracks more about a finding extends this class."""

    finding: Finding  # Its quote is from the pinned commit.
    location: QuoteLocation = NO_LOCATION
    round: int = 0  # In which it was last raised or fixed.
    verdict: Verdict | None = None
    verified_commit: str | None = None  # The commit that `verdict` is about.
    commits: tuple[str, ...] = ()  # Its fixes. There are several if it was reopened.

    @property
    def located_finding(self) -> LocatedFinding:
        return self.finding, self.location

    def to_task_item(self, item_id: str | None = None) -> dict[str, Any]:
        """Return the finding as a worker's task has it. `item_id` replaces its own id."""
        fields = self.finding.model_dump() | self.location.to_task_fields()
        fields["quote"] = self.finding.quote[:MAX_TASK_QUOTE_LENGTH]
        return {"id": item_id or self.id, **fields}


def list_findings(run: RunView[Any], *statuses: FindingStatus) -> list[TrackedFinding]:
    """Return the run's findings that have one of `statuses`, the most severe first."""
    findings = (item for item in run.list_records(TrackedFinding) if item.status in statuses)
    return sorted(findings, key=lambda tracked: tracked.finding.severity.rank)


def record_findings(
    run: RunView[Any],
    located_findings: Iterable[LocatedFinding],
    origin: str,
    round_number: int,
    status: FindingStatus,
) -> None:
    """Save one review's findings with `status`.

    A finding that matches an earlier one from the same `origin` gets no new id. It reopens the
    earlier one if that was fixed, was less severe, or was refuted on code that has since changed.
    """
    all_findings = run.list_records(TrackedFinding)
    finding_count = len(all_findings)
    unmatched_by_file = defaultdict(list)
    for tracked in all_findings:
        if tracked.origin == origin:
            unmatched_by_file[tracked.finding.file].append(tracked)

    for finding, location in deduplicate_findings(located_findings):
        fields: dict[str, Any] = {"finding": finding, "location": location, "round": round_number}
        unmatched = unmatched_by_file[finding.file]
        if match := _find_best_match((finding, location), unmatched):
            unmatched.remove(match)
            if reason := _find_reopening_reason((finding, location), match):
                fields |= {"verdict": None, "verified_commit": None}
                run.note(match.update_status(status, reason, **fields))
        else:
            finding_count += 1
            run.note(TrackedFinding(id=f"F{finding_count}", origin=origin, status=status, **fields))


def _find_reopening_reason(located: LocatedFinding, match: TrackedFinding) -> str | None:
    finding, location = located
    if match.status in REOPENABLE_STATUSES:
        return "a later review raised it again"
    if finding.severity.rank < match.finding.severity.rank:
        return "a later review raised it again, as more severe"
    is_refuted = match.status == FindingStatus.REFUTED
    if is_refuted and not has_same_surroundings(location, match.location):
        return "the code around it changed after it was refuted"
    return None


def _is_separate_claim(finding: Finding, earlier: TrackedFinding) -> bool:
    """Return whether `finding` needs its own id, even if it has the lines and class of `earlier`.

    Otherwise a dismissal would hide it, or it would replace a finding that is still open.
    """
    is_more_severe = finding.severity.rank < earlier.finding.severity.rank
    would_replace = is_more_severe and earlier.status.is_open
    is_at_risk = would_replace or earlier.status == FindingStatus.DISMISSED
    return is_at_risk and not has_related_wording(finding, earlier.finding.description)


def _find_best_match(
    located: LocatedFinding, candidates: Iterable[TrackedFinding]
) -> TrackedFinding | None:
    scored = [
        (score, candidate)
        for candidate in candidates
        if (score := compute_match_score(located, candidate.located_finding))
        and not _is_separate_claim(located[0], candidate)
    ]
    return max(scored, key=lambda pair: pair[0])[1] if scored else None
