"""The `progress` object that `relook status` shows for a `loop` run."""

from relook.engine.graph import ProgressLabels
from relook.workflows.core.text import format_one_line
from relook.workflows.editing.commits import get_head_checkpoint
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import TrackedFinding, list_findings
from relook.workflows.modes.loop.approvals import describe_approval, list_approvals
from relook.workflows.modes.loop.config import LoopRun
from relook.workflows.modes.loop.contract import has_contract
from relook.workflows.modes.loop.grades import list_head_grades, select_eval_ids
from relook.workflows.modes.loop.reviewing import get_defect_class
from relook.workflows.modes.loop.rounds import Round, find_persistent_failures
from relook.workflows.modes.loop.usability import NO_SHELL_REASON, find_usability_skip_reason
from relook.workflows.review.coverage import Coverage

_LABEL_WIDTH = 120


def build_progress_labels(run: LoopRun) -> ProgressLabels:
    rounds = run.list_records(Round)
    open_findings = list_findings(run, FindingStatus.OPEN, FindingStatus.UNVERIFIED)
    decisions = map(describe_approval, list_approvals(run))
    return {
        "control": run.plan.control_mode,
        "round": run.get_spent("rounds"),
        "eval_failures": select_eval_ids(list_head_grades(run), "failed"),
        "open_findings": [
            f"{tracked.id} {tracked.finding.source_location}" for tracked in open_findings
        ],
        "defect_classes": sorted(set(map(get_defect_class, run.list_records(TrackedFinding)))),
        "fixes_attempted": [format_one_line(str(round_), _LABEL_WIDTH) for round_ in rounds],
        "repeated_failures": list(find_persistent_failures(rounds)),
        "decisions": [format_one_line(decision, _LABEL_WIDTH) for decision in decisions],
        "evidence_unavailable": _list_missing_evidence(run),
    }


def _list_missing_evidence(run: LoopRun) -> list[str]:
    grades = list_head_grades(run)
    missing = [f"eval {grade.eval.id}: {grade.status}" for grade in grades if grade.is_inconclusive]
    if has_contract(run) and not grades:
        missing.append(f"the evals have not run on {get_head_checkpoint(run).commit[:12]}")
    if coverage := run.record(Coverage):
        missing += [f"review of {path}" for path in coverage.unreviewed_files]
    if find_usability_skip_reason(run) == NO_SHELL_REASON:
        missing.append(f"first-time use: {NO_SHELL_REASON}")
    return missing
