"""The jobs, records and conditions of the states that write, audit and lock the plan."""

from relook.engine.failures import Failure
from relook.engine.jobs import AnyJob
from relook.workflows.editing.checks import create_baseline_check_jobs
from relook.workflows.editing.commits import get_head_checkpoint, record_baseline_checks
from relook.workflows.modes.ultimate.approvals import request_approval
from relook.workflows.modes.ultimate.audit_history import (
    find_contested_decisions,
    has_unaudited_plan,
    is_last_audit_rejection,
    list_audit_results,
    list_unaudited_deviations,
)
from relook.workflows.modes.ultimate.comments import (
    FATAL_FLAW,
    HEDGE,
    ReviewComment,
    TrackedComment,
    list_open_comments,
    record_comments,
    record_dispositions,
    set_disposition,
)
from relook.workflows.modes.ultimate.config import AUTHOR, REVIEWER, UltimateRun
from relook.workflows.modes.ultimate.plan_audit_job import AuditPlan
from relook.workflows.modes.ultimate.plan_history import (
    FrameRecord,
    LoggedDecision,
    build_plan_context,
    get_current_plan,
    is_plan_locked,
    list_active_decisions,
    record_decisions,
    record_plan_version,
)
from relook.workflows.modes.ultimate.planning_jobs import (
    AdjudicateAudit,
    FrameRequest,
    RevisionReply,
    RunSelfAssessment,
    WritePlan,
)

EARLIER_COMMENT_KEYS = ("id", "text", "disposition", "reason")  # What a later audit is shown.


def create_frame_jobs(run: UltimateRun) -> list[AnyJob]:
    """Also run the checks, to tell the author what already fails and to detect a broken setup."""
    frame_job = FrameRequest(role_name=AUTHOR, commit=run.plan.target.head)
    return [frame_job, *create_baseline_check_jobs(run.plan)]


def record_frame(run: UltimateRun) -> None:
    for frame in run.list_results(FrameRequest):
        run.note(FrameRecord(**frame.model_dump()))
        record_baseline_checks(run)


def create_plan_jobs(run: UltimateRun) -> list[WritePlan]:
    commit = get_head_checkpoint(run).commit
    return [WritePlan(role_name=AUTHOR, commit=commit, frame=run.noted(FrameRecord))]


def record_plan(run: UltimateRun) -> None:
    for reply in run.list_results(WritePlan):
        record_decisions(run, reply.decisions, "plan")
        record_plan_version(run, reply.blueprint, is_material=True)


def create_audit_jobs(run: UltimateRun) -> list[AuditPlan]:
    return [] if run.plan.reviewer_error else [_create_audit_job(run, REVIEWER)]


def create_self_audit_jobs(run: UltimateRun) -> list[AuditPlan]:
    return [_create_audit_job(run, AUTHOR)]


def _create_audit_job(run: UltimateRun, role_name: str) -> AuditPlan:
    is_locked = is_plan_locked(run)
    if is_locked:
        decisions = list_unaudited_deviations(run)
    else:
        decisions = list_active_decisions(run.list_records(LoggedDecision))
    comment_items = (comment.to_task_item() for comment in run.list_records(TrackedComment))
    return AuditPlan(
        role_name=role_name,
        commit=get_head_checkpoint(run).commit,
        plan=build_plan_context(run),
        to_grade=tuple(decision.id for decision in decisions),
        earlier=tuple({key: item[key] for key in EARLIER_COMMENT_KEYS} for item in comment_items),
        is_locked=is_locked,
    )


def create_adjudication_jobs(run: UltimateRun) -> list[AdjudicateAudit]:
    """Return no job if the audit has no comment. Hedges about the code wait for the tweak pass."""
    comments = tuple(comment for comment in list_open_comments(run) if comment.kind != HEDGE)
    if not comments:
        return []
    job = AdjudicateAudit(
        role_name=AUTHOR,
        commit=get_head_checkpoint(run).commit,
        plan=build_plan_context(run),
        findings=comments,
        contested=tuple(find_contested_decisions(run)),
        is_locked=is_plan_locked(run),
    )
    return [job]


def record_adjudication(run: UltimateRun) -> None:
    for reply in run.list_results(AdjudicateAudit):
        record_dispositions(run, reply.dispositions)
        if is_plan_locked(run):
            record_decisions(run, reply.decisions, "implementation")
            continue
        comments = (run.noted(TrackedComment, item.finding) for item in reply.dispositions)
        accepted_kinds = {comment.kind for comment in comments if comment.is_accepted}
        _record_revision(run, reply, fixes_fatal_flaw=FATAL_FLAW in accepted_kinds)


def has_amended_deviation(run: UltimateRun) -> bool:
    """Return whether the adjudication added decisions to a locked plan, which must be built."""
    replies = run.list_results(AdjudicateAudit)
    return is_plan_locked(run) and any(reply.decisions for reply in replies)


def needs_second_audit(run: UltimateRun) -> bool:
    """Return whether the last audit rejected the plan, or the plan has since changed materially."""
    if not list_audit_results(run):
        return False
    return is_last_audit_rejection(run) or has_unaudited_plan(run)


def create_self_assessment_jobs(run: UltimateRun) -> list[RunSelfAssessment]:
    plan, contested_ids = build_plan_context(run), find_contested_decisions(run).keys()
    replacements = (decision for decision in plan.decisions if decision.reverses in contested_ids)
    job = RunSelfAssessment(
        role_name=AUTHOR,
        commit=get_head_checkpoint(run).commit,
        plan=plan,
        settled=tuple(decision.id for decision in replacements),
    )
    return [job]


def record_self_assessment(run: UltimateRun) -> None:
    """Track the author's hedges, lock the plan, and request approval of its hazardous steps."""
    reply = run.get_single_result(RunSelfAssessment)
    if isinstance(reply, Failure):
        return
    for hedge in reply.hedges:
        comment = ReviewComment(kind=HEDGE, text=hedge.doubt)
        (tracked,) = record_comments(run, [comment], "pride gate")
        set_disposition(run, tracked.id, hedge.status, hedge.reason)
    _record_revision(run, reply, self_assessment=reply.answer)
    for number, step in get_current_plan(run).numbered_steps:
        if step.hazard and step.hazard.strip():
            subject = f"Step {number} needs approval: {step.action} ({step.hazard})"
            request_approval(run, subject, number)


def _record_revision(
    run: UltimateRun,
    revision: RevisionReply,
    *,
    fixes_fatal_flaw: bool = False,
    self_assessment: str | None = None,
) -> None:
    """Save `revision` as a plan version. relook, not the author, decides whether it is material."""
    old_plan = get_current_plan(run)
    new_plan = revision.blueprint or old_plan
    record_decisions(run, revision.decisions, "plan")
    is_material = (
        fixes_fatal_flaw
        or any(decision.reverses for decision in revision.decisions)
        or {step.action for step in old_plan.steps} != {step.action for step in new_plan.steps}
    )
    record_plan_version(run, new_plan, is_material=is_material, self_assessment=self_assessment)
