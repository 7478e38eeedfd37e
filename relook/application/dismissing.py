"""Dismisses the findings of a run: in that run, and in the later runs of its repository."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from relook.adapters.git.runner import find_repository_root
from relook.application.client_context import ClientContext
from relook.application.dismissals import Dismissal, DismissalStore
from relook.application.finalization import update_outcome
from relook.application.shared_dismissals import (
    SHARED_DISMISSALS_PATH,
    append_shared_dismissals,
    merge_claims,
)
from relook.application.stored_run import open_run_for_writing, read_report
from relook.engine.errors import InvalidRequestError
from relook.engine.run_directory import RunDirectory
from relook.engine.values import replace_fields
from relook.workflows.core.run_config import DismissedClaim, DismissedClaims
from relook.workflows.core.text import escape_control_characters, format_one_line
from relook.workflows.findings.dismissals import find_dismissal_reason
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import TrackedFinding
from relook.workflows.reporting.model import ReportedFinding

MAX_CONSEQUENCE_LENGTH = 200
MAX_ID_LIST_LENGTH = 400
_FINDING_ID = re.compile(r"[BDF]\d{1,6}", re.IGNORECASE)  # Too short to match a complete run id.


def is_finding_id(text: str) -> bool:
    """Return whether `text` has the form of a finding's id, such as F3, and not of a run's."""
    return bool(_FINDING_ID.fullmatch(text))


def dismiss_in_finished_run(
    context: ClientContext,
    run_directory: RunDirectory,
    finding_ids: Sequence[str],
    reason: str,
    *,
    share: bool,
) -> None:
    """Dismiss findings, and update the run's report and outcome. No ids means every open one."""
    with run_directory.acquire_lock():
        report, status = read_report(run_directory)
        findings = _select_findings(report.findings, finding_ids)
        findings += _list_merged_findings(report.findings, findings)
        repository = Path(status["repository"])
        if share:
            _share_findings(context, repository, findings, reason)
        _save_findings(context, repository, findings, reason)
        reason = _normalize_reason(reason)
        claims: DismissedClaims = {
            finding.fingerprint: (_make_claim(finding, reason),) for finding in findings
        }
        with open_run_for_writing(run_directory) as (mode, run):
            reasons = {finding.id: reason for finding in findings}
            run.plan = replace_fields(
                run.plan,
                dismissed_claims=merge_claims([run.plan.dismissed_claims, claims]),
                dismissed_ids=run.plan.dismissed_ids | reasons,
            )
            for tracked in run.list_records(TrackedFinding):
                if tracked.id in reasons:
                    run.note(tracked.update_status(FindingStatus.DISMISSED, reason))
            update_outcome(context, run_directory, mode, run)


def save_dismissals(
    context: ClientContext, run_directory: RunDirectory, finding_ids: Collection[str], reason: str
) -> None:
    """Dismiss the run's findings with `finding_ids` in the user's later runs."""
    _save_findings(context, *_read_findings(run_directory, finding_ids), reason)


def share_dismissals(
    context: ClientContext, run_directory: RunDirectory, finding_ids: Collection[str], reason: str
) -> None:
    """Add the run's findings with `finding_ids` to the shared file, for the user to commit."""
    _share_findings(context, *_read_findings(run_directory, finding_ids), reason)


def has_outdated_dismissals(run_directory: RunDirectory, claims: DismissedClaims) -> bool:
    """Return whether the run dismissed a finding that `claims` do not cover, or the reverse."""
    report, _ = read_report(run_directory)
    return any(
        finding.is_open
        if is_dismissed_by(claims, finding)
        else finding.status == FindingStatus.DISMISSED
        for finding in report.findings
    )


def is_dismissed_by(claims: DismissedClaims, finding: ReportedFinding) -> bool:
    severity = finding.threshold_severity or finding.severity
    return bool(find_dismissal_reason(claims.get(finding.fingerprint, ()), severity, finding))


def _read_findings(
    run_directory: RunDirectory, finding_ids: Collection[str]
) -> tuple[Path, list[ReportedFinding]]:
    report, status = read_report(run_directory)
    findings = [finding for finding in report.findings if finding.id in finding_ids]
    return Path(status["repository"]), findings


def _list_merged_findings(
    findings: Sequence[ReportedFinding], selected: Sequence[ReportedFinding]
) -> list[ReportedFinding]:
    """Return other reviewers' wordings of the `selected` findings, which the user saw as one."""
    reasons = {f"of {finding.id}" for finding in selected if finding.reviewers}
    return [
        finding
        for finding in findings
        if finding.status == FindingStatus.DUPLICATE
        and finding.reason in reasons
        and finding not in selected
    ]


def _select_findings(
    findings: Sequence[ReportedFinding], finding_ids: Sequence[str]
) -> list[ReportedFinding]:
    """Return the findings with `finding_ids`. A closed one counts, since it may be raised again."""
    selected = [
        finding
        for finding in findings
        if (finding.id in finding_ids if finding_ids else finding.is_open)
    ]
    if not selected or len(selected) < len(set(finding_ids)):
        eligible_ids = [finding.id for finding in findings if finding_ids or finding.is_open]
        id_list = format_one_line(", ".join(eligible_ids), MAX_ID_LIST_LENGTH) or "none"
        raise InvalidRequestError(
            f"the findings that you can dismiss are: {id_list}", code="finding-not-eligible"
        )
    return selected


def _save_findings(
    context: ClientContext, repository: Path, findings: Sequence[ReportedFinding], reason: str
) -> None:
    reason = _normalize_reason(reason)
    dismissals = {
        finding.fingerprint: Dismissal(
            location=finding.source_location,
            consequence=format_one_line(finding.consequence, MAX_CONSEQUENCE_LENGTH),
            reason=reason,
            claims=(_make_claim(finding, reason),),
        )
        for finding in findings
    }
    DismissalStore(context.state_directory, repository).add_dismissals(dismissals)
    for finding in findings:
        context.send_note(
            f"Dismissed {finding.id}. To undo: relook dismissals --undo {finding.fingerprint}"
        )


def _share_findings(
    context: ClientContext, repository: Path, findings: Sequence[ReportedFinding], reason: str
) -> None:
    if not reason.strip():
        raise InvalidRequestError(
            "--share needs a --reason, for your colleagues and reviewers", code="missing-option"
        )
    if find_repository_root(repository) != repository:
        raise InvalidRequestError(
            f"--share writes a file to commit, but {repository} is not a git repository's root",
            code="not-a-repository",
        )
    reason = _normalize_reason(reason)
    claims = {finding.fingerprint: _make_claim(finding, reason) for finding in findings}
    append_shared_dismissals(repository, claims)
    context.send_note(
        f"Wrote {repository / SHARED_DISMISSALS_PATH}. Commit it: it applies to your colleagues"
        " once it is in the base of their change."
    )


def _normalize_reason(reason: str) -> str:
    return escape_control_characters(reason).strip() or "no reason given"


def _make_claim(finding: ReportedFinding, reason: str) -> DismissedClaim:
    return DismissedClaim(
        reason=reason,
        severity=(finding.threshold_severity or finding.severity).value,
        description=finding.description,
        file=finding.file,
        line=finding.line_start,
    )
