"""What becomes of a finding once its fix has been judged, and whether the fixes make progress."""

from collections.abc import Sequence
from typing import override

from relook.engine.values import Record
from relook.workflows.core.check_result import CheckResult
from relook.workflows.core.paths import is_test
from relook.workflows.editing.commits import Checkpoint, CommitResult, get_head_checkpoint
from relook.workflows.editing.editor import EditResult
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import TrackedFinding, list_findings
from relook.workflows.modes.fix.config import FixRun
from relook.workflows.modes.fix.fix_queue import Draft, update_queue
from relook.workflows.modes.fix.judging import record_suspect_edits
from relook.workflows.modes.fix.rounds import get_round_number
from relook.workflows.modes.fix.triage import escalate_to_user

MAX_INEFFECTIVE_FIX_COUNT = 2  # For one finding.


class Reversal(Record, name="fix.reversal"):
    """What the fix in `commit` undoes of the author's change."""

    commit: str
    undone_intent: str  # In the fixer's words.
    reverted_paths: tuple[str, ...]

    @property
    @override
    def key(self) -> str:
        return self.commit


def accept_fix(
    run: FixRun, draft: Draft, commit: CommitResult, check_results: Sequence[CheckResult]
) -> None:
    """Make `commit` the head checkpoint, and escalate the edits that need the user's review.

    `check_results` are those of its stack's top commit, which each of them names.
    """
    tracked = run.noted(TrackedFinding, draft.finding_id)
    fixed_finding = tracked.update_status(
        FindingStatus.FIXED,
        draft.edit.description,
        commits=(*tracked.commits, commit.commit),
        round=get_round_number(run),
    )
    run.note(commit.to_checkpoint(check_results), fixed_finding)
    uncommitted_edits = {
        path: f"needs an edit that no commit can hold ({reason})"
        for path, reason in draft.edit.edits.excluded_paths.items()
    }
    escalate_to_user(run, fixed_finding, commit.weakened_checks | uncommitted_edits)
    committed_weakenings = {
        path: description
        for path, description in commit.weakened_checks.items()
        if path not in uncommitted_edits
    }
    record_suspect_edits(run, fixed_finding, draft.commit.job.parent, committed_weakenings)
    reverted_paths = draft.commit.result.reverted_paths
    if draft.edit.undone_intent or reverted_paths:
        run.note(
            Reversal(
                commit=commit.commit,
                undone_intent=draft.edit.undone_intent,
                reverted_paths=reverted_paths,
            )
        )


def park_finding(run: FixRun, finding_id: str, reason: str) -> None:
    run.note(run.noted(TrackedFinding, finding_id).update_status(FindingStatus.PARKED, reason))


def park_unchanged(run: FixRun, finding_id: str, edit: EditResult) -> None:
    park_finding(run, finding_id, f"nothing was changed: {edit.description}")


def park_regressed(run: FixRun, draft: Draft, check: CheckResult) -> None:
    reason = f"{_describe_regression(check)}. The fixer said: {draft.edit.description}"
    park_finding(run, draft.finding_id, reason)


def reject_repeated_tree(run: FixRun, finding_id: str, commit: CommitResult) -> bool:
    """Return whether `commit` has the tree of a checkpoint, and if so let no more batches start."""
    is_repeated = any(checkpoint.tree == commit.tree for checkpoint in run.list_records(Checkpoint))
    if is_repeated:
        update_queue(run, stop_reason=f"fixing {finding_id} returns the code to an earlier tree")
    return is_repeated


def escalate_unchecked_edits(run: FixRun) -> None:
    """After the last fix, escalate edits outside a finding's file if a check still fails.

    A check that stops at its first failure has the same output whatever else breaks.
    """
    if not get_head_checkpoint(run).failing_checks or list_findings(run, FindingStatus.OPEN):
        return
    for tracked in list_findings(run, FindingStatus.FIXED):
        checkpoint = run.record(Checkpoint, tracked.commits[-1]) if tracked.commits else None
        if not checkpoint or not checkpoint.failing_checks:
            continue
        description = f"also edits this file, while `{checkpoint.failing_checks[0].command}` fails"
        paths = (path for path in checkpoint.files if path != tracked.finding.file)
        escalate_to_user(run, tracked, {path: description for path in paths if not is_test(path)})


def find_lack_of_progress(run: FixRun) -> str | None:
    """Return a reason if the last round fixed nothing, and each open finding keeps recurring."""
    open_findings = list_findings(run, FindingStatus.OPEN)
    if not open_findings or list_last_round_fixes(run):
        return None
    if all(len(tracked.commits) >= MAX_INEFFECTIVE_FIX_COUNT for tracked in open_findings):
        return "no progress: every open finding has recurred after two fixes"
    return None


def list_last_round_fixes(run: FixRun) -> list[TrackedFinding]:
    """Return the findings that were fixed in the previous round, and have not been reopened."""
    previous_round = get_round_number(run) - 1
    fixed_findings = list_findings(run, FindingStatus.FIXED)
    return [tracked for tracked in fixed_findings if tracked.round == previous_round]


def _describe_regression(check: CheckResult) -> str:
    if check.status == "flaky":
        return f"`{check.command}` is flaky: it failed and passed on its fix, which was reverted"
    if check.new_failures:
        return f"its fix broke more of `{check.command}` and was reverted: {check.new_failures[0]}"
    return f"its fix broke `{check.command}` and was reverted"
