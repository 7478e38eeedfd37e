"""What remains to be fixed: failed evals, blocking findings and bugs from the usability test.

Each failure has a key, which identifies the same failure in different rounds.
"""

from relook.engine.values import replace_fields
from relook.workflows.modes.loop.config import LoopRun
from relook.workflows.modes.loop.grades import list_blocking_grades
from relook.workflows.modes.loop.reviewing import get_defect_class, list_blocking_findings
from relook.workflows.modes.loop.rounds import Round, find_persistent_failures
from relook.workflows.modes.loop.usability import list_open_bugs


def find_defects(run: LoopRun) -> dict[str, str]:
    """Return the description of each failure that the evals or the review found, by key."""
    defects = {}
    for grade in list_blocking_grades(run):
        suffix = "" if grade.eval.hard else ", and the soft score is below its threshold"
        defects[f"eval {grade.eval.id}"] = f"{grade.eval.grader} fails{suffix}"
    for tracked in list_blocking_findings(run):
        finding = tracked.finding
        description = f"{tracked.id} at {finding.source_location}: {finding.consequence}"
        defects.setdefault(f"{get_defect_class(tracked)} in {finding.file}", description)
    return defects


def find_failures(run: LoopRun) -> dict[str, str]:
    """Return the description of each defect and each open bug, by key."""
    failures = find_defects(run)
    for bug in list_open_bugs(run):
        failures[f"bug {bug.normalized_name}"] = bug.actual
    return failures


def has_defects_or_only_loop(run: LoopRun) -> bool:
    """Return whether to skip the learned rules and the usability test in this round."""
    return bool(find_defects(run)) or run.plan.only_loop


def has_no_failures(run: LoopRun) -> bool:
    return not find_failures(run)


def record_round_failures(run: LoopRun) -> None:
    current_round = run.list_records(Round)[-1]
    run.note(replace_fields(current_round, failures=tuple(find_failures(run))))


def get_next_action_for_failure(run: LoopRun) -> str:
    """Return what the user should do about a run that ended as failed."""
    rounds = run.list_records(Round)
    if paths := sorted({path for round_ in rounds for path in round_.excluded_paths}):
        return f"If the task needs {', '.join(paths)} changed, run again with --editable"
    if not rounds or not (failures := find_failures(run)):
        return "Run again with --new and a larger budget"
    first_key = next(iter(find_persistent_failures(rounds) or failures))
    return f"Run {first_key} as a task of its own, and say why the fixes so far did not work"
