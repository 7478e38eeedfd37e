"""Renders the documents that the run directory has beside the report."""

from relook.workflows.modes.ultimate.comments import TrackedComment
from relook.workflows.modes.ultimate.config import UltimateRun
from relook.workflows.modes.ultimate.edit_passes import CODE_HEDGE_ORIGIN, EditPass
from relook.workflows.modes.ultimate.evidence import EvidenceRecord
from relook.workflows.modes.ultimate.plan_history import (
    FrameRecord,
    LoggedDecision,
    PlanVersion,
    find_locked_version,
)
from relook.workflows.modes.ultimate.review_outcomes import ReviewOutcome
from relook.workflows.reporting.markdown import render_document
from relook.workflows.reporting.model import Block, Section, make_bullets, make_table


def render_report_files(run: UltimateRun) -> dict[str, str]:
    """Return the text of each document that the run has the records for, by file name."""
    files = {
        f"{outcome.id}.json": outcome.result.reply_json
        for outcome in run.list_records(ReviewOutcome)
        if outcome.result
    }
    if versions := run.list_records(PlanVersion):
        files["plan.md"] = _render_plan(run, versions[0], "Plan, as first written")
        decision_sections = map(_build_decision_section, run.list_records(LoggedDecision))
        files["decisions.md"] = render_document("Decision log", decision_sections)
    if locked_version := find_locked_version(run):
        files["plan.final.md"] = _render_plan(run, locked_version, "Plan, as locked")
    if run.list_records(EditPass):
        files["implementation.md"] = _render_implementation(run)
    return files


def build_evidence_table(run: UltimateRun) -> list[Block]:
    rows = (evidence.to_task_item().values() for evidence in run.list_records(EvidenceRecord))
    return make_table(["Id", "Claim", "Command", "Claimed", "Grade", "Basis"], rows)


def _render_plan(run: UltimateRun, version: PlanVersion, title: str) -> str:
    frame, plan = run.noted(FrameRecord), version.plan
    goal = f"Deliverable: {frame.deliverable}. Done when: {frame.acceptance}"
    decision_sections = [
        _build_decision_section(decision)
        for decision in run.list_records(LoggedDecision)
        if decision.id in version.active_decision_ids
    ]
    step_rows = (
        [number, step.action, ", ".join(step.files), step.result, step.hazard]
        for number, step in plan.numbered_steps
    )
    step_table = make_table(["Step", "Action", "Files", "Result", "Hazard"], step_rows)
    check_rows = ([number, step.check, step.fails_when] for number, step in plan.numbered_steps)
    check_table = make_table(["Step", "Command", "Fails when"], check_rows)
    self_assessment = version.self_assessment
    sections = [
        Section(title="Goal", blocks=[frame.restatement, goal]),
        Section(title="Grounding", blocks=make_bullets(plan.grounding)),
        Section(title="Unknowns", blocks=make_bullets(plan.unknowns)),
        *decision_sections,
        Section(title="Steps", blocks=step_table),
        Section(title="Verification", blocks=check_table),
        Section(title="Risks", blocks=make_bullets(plan.risks)),
        Section(title="Out of scope", blocks=make_bullets(plan.out_of_scope)),
        Section(title="Pride gate", blocks=[self_assessment] if self_assessment else []),
    ]
    return render_document(title, sections)


def _build_decision_section(decision: LoggedDecision) -> Section:
    attributes = {
        "Reverses": decision.reverses,
        "Why": decision.why,
        "Alternatives": "; ".join(decision.alternatives) or "none",
        "Confidence": decision.confidence,
        "Origin": decision.origin,
        "Blast radius": decision.blast_radius,
        "Critical": "yes" if decision.critical else "no",
        "A mistake would show": decision.surfaces,
        "Phase": f"{decision.phase}, as a large deviation" if decision.large else decision.phase,
    }
    bullets = make_bullets(f"{name}: {value}" for name, value in attributes.items() if value)
    return Section(title=f"{decision.id}: {decision.chosen}", blocks=bullets)


def _render_implementation(run: UltimateRun) -> str:
    deviations = (
        f"{decision.id}: {decision.chosen} ({decision.why})"
        for decision in run.list_records(LoggedDecision)
        if decision.phase != "plan"
    )
    hedges = (
        f"{comment.id}: {comment.text}"
        for comment in run.list_records(TrackedComment)
        if comment.origin == CODE_HEDGE_ORIGIN
    )
    sections = [
        *map(_build_edit_pass_section, run.list_records(EditPass)),
        Section(title="Claims", blocks=build_evidence_table(run)),
        Section(title="Deviations", blocks=make_bullets(deviations)),
        Section(title="The author's doubts", blocks=make_bullets(hedges)),
    ]
    return render_document("Implementation", sections)


def _build_edit_pass_section(edit_pass: EditPass) -> Section:
    step_rows = ([progress.step, progress.status, progress.note] for progress in edit_pass.steps)
    blocks = [
        edit_pass.summary,
        *make_table(["Step", "Status", "Note"], step_rows),
        f"Commit {edit_pass.commit[:12]} changes:" if edit_pass.commit else "It changed nothing.",
        *make_bullets(edit_pass.files),
        *edit_pass.warnings,
    ]
    return Section(title=f"Pass {edit_pass.id}: {edit_pass.phase}", blocks=blocks)
