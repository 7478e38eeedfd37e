"""The findings that need the user's decision, and the `wait` state, which asks for it."""

from collections.abc import Mapping, Sequence
from typing import Literal

from relook.engine.errors import InvalidRequestError
from relook.engine.jobs import AnyJob, Question
from relook.engine.values import Value
from relook.workflows.editing.publishing import create_branch_jobs
from relook.workflows.findings.location import NO_LOCATION
from relook.workflows.findings.model import Finding, Severity
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import TrackedFinding, list_findings, record_findings
from relook.workflows.modes.fix.config import FixRun
from relook.workflows.modes.fix.rounds import get_round_number

TriageAction = Literal["dismiss", "unpark"]


class TriageDecision(Value):
    action: TriageAction
    findings: tuple[str, ...]  # Their ids.
    reason: str = ""


class TriageQuestion(Question[TriageDecision], name="fix.triage"):
    """Asks the user to dismiss or unpark findings. Each field has the ids with that status."""

    parked: tuple[str, ...]
    referred: tuple[str, ...]

    def make_decision(
        self, action: TriageAction, finding_ids: Sequence[str], reason: str
    ) -> TriageDecision:
        """Return the decision to apply `action` to `finding_ids`, or to all if that is empty.

        Raises `InvalidRequestError` for an ineligible finding. Only a parked one can be unparked.
        """
        eligible_ids = self.parked + self.referred if action == "dismiss" else self.parked
        selected_ids = tuple(finding_ids) or eligible_ids
        if not selected_ids or not set(selected_ids) <= set(eligible_ids):
            raise InvalidRequestError(
                f"the findings that you can {action} are: {', '.join(eligible_ids) or 'none'}",
                code="finding-not-eligible",
            )
        return TriageDecision(action=action, findings=selected_ids, reason=reason)


def escalate_to_user(
    run: FixRun, fixed_finding: TrackedFinding, suspect_changes: Mapping[str, str]
) -> None:
    """Save a referred finding for each suspect change in the latest fix of `fixed_finding`.

    `suspect_changes` maps a path to what the fix does there, such as "skips a test".
    """
    short_commit = fixed_finding.commits[-1][:12]
    # With no quote, the fingerprint hashes `consequence` and `failure`, so their wording is fixed.
    findings = [
        Finding(
            file=path,
            line_start=1,
            line_end=1,
            quote="",
            severity=Severity.MAJOR,
            consequence=f"The fix for {fixed_finding.id} {description}",
            failure=f"The checks and the next review cannot vouch for commit {short_commit}",
            direction="Read the commit. Dismiss this finding to accept it.",
            defect_class="doubtful-fix",
        )
        for path, description in suspect_changes.items()
    ]
    origin = format_fix_origin(short_commit)
    located_findings = [(finding, NO_LOCATION) for finding in findings]
    record_findings(run, located_findings, origin, get_round_number(run), FindingStatus.REFERRED)


def format_fix_origin(commit: str) -> str:
    """Return the origin of a referral. With `commit`, a dismissal does not cover the next fix."""
    return f"fix {commit[:12]}"


def list_findings_for_user(run: FixRun) -> list[TrackedFinding]:
    """Return the findings that need the user's decision, the most severe first."""
    return list_findings(run, FindingStatus.PARKED, FindingStatus.REFERRED)


def has_findings_for_user(run: FixRun) -> bool:
    return bool(list_findings_for_user(run))


def create_triage_jobs(run: FixRun) -> list[AnyJob]:
    """Publish the branch, so that the user can read the fixes so far, and ask for a decision."""
    parked_ids = tuple(tracked.id for tracked in list_findings(run, FindingStatus.PARKED))
    referred_ids = tuple(tracked.id for tracked in list_findings(run, FindingStatus.REFERRED))
    text = (
        f"your decision is needed on {', '.join(parked_ids + referred_ids)}: read the report,"
        f" then `relook dismiss {run.id} FINDING --reason R`"
    )
    if parked_ids:
        text += f", or `relook unpark {run.id} FINDING` to let the fixer try again"
    question = TriageQuestion(text=text, parked=parked_ids, referred=referred_ids)
    return [*create_branch_jobs(run), question]


def record_triage_decision(run: FixRun) -> None:
    (decision,) = run.list_results(TriageQuestion)
    status = FindingStatus.DISMISSED if decision.action == "dismiss" else FindingStatus.OPEN
    for finding_id in decision.findings:
        run.note(run.noted(TrackedFinding, finding_id).update_status(status, decision.reason))
