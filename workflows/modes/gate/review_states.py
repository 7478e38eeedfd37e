"""The states that lead to the receipt: assurance, and then the review."""

from relook.workflows.editing.checks import Check, create_baseline_check_jobs, list_check_commands
from relook.workflows.findings.location import LocatedFinding
from relook.workflows.findings.matching import deduplicate_findings
from relook.workflows.modes.gate.assurance import Assurance, build_assurance
from relook.workflows.modes.gate.config import REVIEWER, GateRun
from relook.workflows.modes.gate.coverage_assist import get_assist_result, get_coverage_advice
from relook.workflows.modes.gate.grant_states import update_grant
from relook.workflows.modes.gate.receipt import ReceiptFinding, ReviewSummary, build_receipt
from relook.workflows.modes.gate.review_grant import GateResult
from relook.workflows.modes.gate.review_jobs import GateFinding, GateReviewJob, ScheduleGateReviews
from relook.workflows.review.coverage import compute_coverage, describe_unreviewed_files


def create_assurance_jobs(run: GateRun) -> list[Check]:
    """Return the checks of the candidate, or no job if the user supplied a test receipt."""
    return [] if run.plan.assurance else create_baseline_check_jobs(run.plan, must_run=True)


def has_own_checks(run: GateRun) -> bool:
    """Return whether the run checks the candidate itself, so that a retry can change the result."""
    return bool(run.plan.checks) and not run.plan.assurance


def get_assurance(run: GateRun) -> Assurance:
    """Return the user's test receipt, or else one built from the candidate's check results."""
    config = run.plan
    if config.assurance:
        return config.assurance
    commit = config.target.head
    all_results = run.list_results(Check, all_states=True)
    # After `resume --retry`, the later result of a command replaces the earlier one.
    results = {result.command: result for result in all_results if result.commit == commit}
    return build_assurance(list(results.values()), list_check_commands(config), commit)


def find_assurance_failure(run: GateRun) -> str | None:
    failure = get_assurance(run).find_failure()
    return failure and f"assurance failed: {failure}"


def create_review_jobs(run: GateRun) -> list[ScheduleGateReviews]:
    job = ScheduleGateReviews(
        role_name=REVIEWER,
        base=run.plan.target.base,
        commit=run.plan.target.head,
        tests=get_assurance(run).entries,
        coverage_advice=get_coverage_advice(run),
    )
    return [job]


def record_review(run: GateRun) -> None:
    """Record the receipt. An incomplete review gets no receipt, and therefore no verdict."""
    config = run.plan
    summary = summarize_review(run)
    if blocker := describe_unreviewed_files(summary.unread):
        result = GateResult(outcome="incomplete", blocker=blocker, partial_review=summary)
        update_grant(run, result=result)
        return
    receipt = build_receipt(
        summary,
        run=run.id,
        unit=config.unit,
        cadence=config.cadence,
        author=config.author,
        reviewer=str(config.role_assignments[REVIEWER]),
        baseline_revision=config.target.base,
        candidate_ref=config.candidate_ref,
        candidate_revision=config.target.head,
        candidate_digest=config.target.head_tree,
        assurance=get_assurance(run),
        coverage_assist=get_assist_result(run),
        closure_checks=config.checks,
    )
    update_grant(run, receipt=receipt)


def summarize_review(run: GateRun) -> ReviewSummary:
    """Return the findings and coverage of the current state's completed review jobs."""
    if not (coverage := compute_coverage(run, ScheduleGateReviews, GateReviewJob)):
        return ReviewSummary()
    findings = [pair for result in run.list_results(GateReviewJob) for pair in result.findings]
    # Of equally severe duplicates the first is kept, so put those that block first.
    findings.sort(key=lambda pair: pair[0].fixable)
    introduced = [pair for pair in findings if pair[0].introduced]
    preexisting = [pair for pair in findings if not pair[0].introduced]
    return ReviewSummary(
        findings=_assign_ids(introduced, prefix="F"),
        not_introduced=_assign_ids(preexisting, prefix="N"),
        changed_paths=tuple(sorted({*coverage.files, *coverage.skipped})),
        reviewed=tuple(coverage.reviewed_files),
        unread=coverage.unreviewed_files,
        skipped=coverage.skipped,
    )


def _assign_ids(
    located_findings: list[LocatedFinding[GateFinding]], prefix: str
) -> tuple[ReceiptFinding, ...]:
    """Remove duplicates, and number the remaining findings from the most severe."""
    distinct = deduplicate_findings(located_findings)
    distinct.sort(key=lambda pair: pair[0].severity.rank)
    return tuple(
        ReceiptFinding.from_tracked(finding.to_tracked(f"{prefix}{number}", location))
        for number, (finding, location) in enumerate(distinct, 1)
    )
