"""The independent review of each round, and the findings that block a pass."""

from collections.abc import Iterable, Sequence

from relook.workflows.core.text import normalize_whitespace
from relook.workflows.editing.commits import get_head_checkpoint
from relook.workflows.editing.known_findings import list_current_known_findings
from relook.workflows.findings.location import LocatedFinding
from relook.workflows.findings.matching import compute_match_score
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import TrackedFinding, list_findings, record_findings
from relook.workflows.modes.loop.config import REVIEWER_ROLE, LoopRun
from relook.workflows.modes.loop.contract import get_contract
from relook.workflows.modes.loop.evals import RiskTier
from relook.workflows.review.attribution import record_preexisting_findings
from relook.workflows.review.change_review import ReviewContext, ReviewPartition
from relook.workflows.review.coverage import Coverage, compute_coverage
from relook.workflows.review.scheduling import ScheduleReviews

_INSTRUCTIONS_BY_TIER = frozendict(
    {
        RiskTier.MEDIUM: (
            "The risk is medium: also look for regressions in the code around the change."
        ),
        RiskTier.HIGH: (
            "The risk is high: trace every failure path, and check that it can be undone."
        ),
    }
)


def list_blocking_findings(run: LoopRun) -> list[TrackedFinding]:
    open_findings = list_findings(run, FindingStatus.OPEN)
    return [tracked for tracked in open_findings if tracked.finding.is_serious]


def get_defect_class(tracked: TrackedFinding) -> str:
    """Return the normalized defect class. An unclassified finding has a class of its own."""
    words = tracked.finding.defect_class.casefold().replace("-", " ").replace("_", " ")
    return normalize_whitespace(words) or f"unclassified {tracked.id}"


def record_attempted_fix(run: LoopRun, findings: Iterable[TrackedFinding], commit: str) -> None:
    """Mark `findings` as unverified, until a review decides whether `commit` fixed them."""
    reason = "a fix was made, and awaits review"
    for tracked in findings:
        commits = (*tracked.commits, commit)
        run.note(tracked.update_status(FindingStatus.UNVERIFIED, reason, commits=commits))


def create_review_jobs(run: LoopRun) -> list[ScheduleReviews]:
    """Review the whole change at first, and later only what changed since and what that affects."""
    previous_coverage = run.record(Coverage)
    unverified_findings = list_findings(run, FindingStatus.UNVERIFIED)
    known_findings = tuple(
        known
        for known in list_current_known_findings(run)
        if known.status != FindingStatus.UNVERIFIED
    )
    forced_paths = [tracked.finding.file for tracked in unverified_findings]
    if previous_coverage:
        forced_paths += previous_coverage.unreviewed_files
    job = ScheduleReviews(
        role_name=REVIEWER_ROLE,
        base=run.plan.target.head,
        commit=get_head_checkpoint(run).commit,
        review_context=ReviewContext(
            known_findings=known_findings, purpose=_describe_purpose(run, unverified_findings)
        ),
        last_reviewed_commit=previous_coverage.commit if previous_coverage else None,
        forced_paths=tuple(forced_paths),
    )
    return [job]


def record_review(run: LoopRun) -> None:
    previous_coverage, coverage = run.record(Coverage), compute_coverage(run)
    assert coverage
    run.note(coverage)
    results = run.list_results(ReviewPartition)

    # An attempted fix is accepted only if a reviewer was asked about it and read every file, or if
    # its file has left the change. `record_findings` reopens it if the reviewer raised it again.
    is_review_complete = bool(results) and not coverage.unreviewed_files
    previous_paths = set(previous_coverage.files if previous_coverage else ())
    reverted_paths = previous_paths - {*coverage.files, *coverage.skipped}
    for tracked in list_findings(run, FindingStatus.UNVERIFIED):
        is_fixed = is_review_complete or tracked.finding.file in reverted_paths
        run.note(tracked.update_status(FindingStatus.FIXED if is_fixed else FindingStatus.OPEN))

    new_findings = [located for result in results for located in result.findings]
    preexisting = [*result.preexisting_findings for result in results]
    new_findings += record_preexisting_findings(run, preexisting, run.get_spent("rounds"))
    _resolve_escalated_findings(run, new_findings)
    record_findings(run, new_findings, "review", run.get_spent("rounds"), FindingStatus.OPEN)


def _resolve_escalated_findings(run: LoopRun, new_findings: Sequence[LocatedFinding]) -> None:
    """Resolve each minor finding that was raised again as serious.

    `record_findings` then reopens it with the new severity, instead of ignoring a duplicate.
    """
    serious = [(finding, location) for finding, location in new_findings if finding.is_serious]
    for tracked in list_findings(run, FindingStatus.OPEN, FindingStatus.REFUTED):
        is_raised = any(compute_match_score(new, tracked.located_finding) for new in serious)
        if is_raised and not tracked.finding.is_serious:
            run.note(tracked.update_status(FindingStatus.RESOLVED, "raised again as more severe"))


def _describe_purpose(run: LoopRun, unverified_findings: Iterable[TrackedFinding]) -> str:
    paragraphs = [run.plan.task]
    if (tier := get_contract(run).tier) and tier in _INSTRUCTIONS_BY_TIER:
        paragraphs.append(_INSTRUCTIONS_BY_TIER[tier])
    for tracked in unverified_findings:
        subject = f"{get_defect_class(tracked)}, {tracked.finding.source_location}"
        paragraphs.append(
            f"The latest edit is meant to fix this ({subject});"
            f" report it only if it is still there: {tracked.finding.failure}"
        )
    return "\n\n".join(paragraphs)
