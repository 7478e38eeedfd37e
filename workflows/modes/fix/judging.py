"""A new worker judges each fix's edits of tests, so that only a weakening goes to the user.

Such an edit is referred to the user when its fix is accepted, and stays so unless it is cleared.
"""

from collections.abc import Mapping, Sequence
from typing import Any, override

from pydantic import Field, StrictBool

from relook.engine.failures import Failure, Kind, RecoveryAction
from relook.engine.values import Record, replace_fields
from relook.workflows.core.agent_job import AgentJob, ParsedReply
from relook.workflows.core.context import JobContext
from relook.workflows.core.replies import Reply, ReplyModel
from relook.workflows.core.text import truncate_text
from relook.workflows.editing.commits import get_head_checkpoint
from relook.workflows.editing.weakened_checks import is_test_edit
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import TrackedFinding, list_findings
from relook.workflows.modes.fix.config import REVIEWER, FixConfig, FixRun
from relook.workflows.modes.fix.triage import format_fix_origin
from relook.workflows.review.intent import build_intent_fields

MAX_TEST_DIFF_BYTES = 64 << 10
MAX_CODE_DIFF_BYTES = 32 << 10


class SuspectEdits(Record, name="fix.suspect-edits"):
    """The edits of existing tests in one fix."""

    finding_id: str
    parent: str
    commit: str
    descriptions: dict[str, str]  # Path to what the fix does there.
    is_judged: bool = False

    @property
    @override
    def key(self) -> str:
        return self.commit


class EditJudgement(ReplyModel):
    file: str
    rationale: str = Field("", description="What the test asserted before, and what it does after")
    weakens: StrictBool


class JudgeEditsReply(Reply):
    judgements: Sequence[EditJudgement]


class JudgeEdits(AgentJob[FixConfig, JudgeEditsReply, list[EditJudgement]], name="fix.judge-edits"):
    """The judge sees the defect and the fix, but not the fixer's own account of it."""

    task_type = "judge-edits"
    template = "modes/fix/prompts/judge_edits.md"

    edits: SuspectEdits
    tracked: TrackedFinding

    @property
    @override
    def label(self) -> str:
        return f"judge the test edits for {self.tracked.id}"

    @override
    def build_task(self, context: JobContext[FixConfig]) -> dict[str, Any]:
        test_diffs = self._select_test_diffs(context)
        patches = context.get_patches(self.edits.parent, self.edits.commit)
        code_diff = "".join(patch for path, patch in patches.items() if path not in test_diffs)
        return build_intent_fields(context) | {
            "finding": self.tracked.to_task_item(),
            "test_diffs": test_diffs,
            "code_diff": truncate_text(code_diff, MAX_CODE_DIFF_BYTES),
        }

    @override
    def validate_reply(
        self, context: JobContext[FixConfig], parsed: ParsedReply[JudgeEditsReply]
    ) -> list[EditJudgement]:
        judgements = list(parsed.reply.judgements)
        judged_paths = [judgement.file for judgement in judgements]
        parsed.validate_ids(self._select_test_diffs(context), judged_paths, "judgement")
        return judgements

    @override
    def get_recovery_action(self, kind: Kind) -> RecoveryAction:
        """A user's program may not have this role. The user then judges the edits."""
        is_unsupported = kind in (Kind.BLOCKED, Kind.CRASH)
        return RecoveryAction.GIVE_UP if is_unsupported else super().get_recovery_action(kind)

    def _select_test_diffs(self, context: JobContext[FixConfig]) -> dict[str, str]:
        """Return the complete text diffs that fit the prompt. Any other edit cannot be cleared."""
        parent, commit = self.edits.parent, self.edits.commit
        patches = context.get_patches(parent, commit)
        diffs, remaining_bytes = {}, MAX_TEST_DIFF_BYTES
        for change in context.workspace.list_changes(parent, commit):
            patch = patches.get(change.path, "")
            is_readable = not change.skip_reason and 0 < len(patch.encode()) <= remaining_bytes
            if change.path in self.edits.descriptions and is_readable:
                diffs[change.path] = patch
                remaining_bytes -= len(patch.encode())
        return diffs


def record_suspect_edits(
    run: FixRun, fixed_finding: TrackedFinding, parent: str, weakened_checks: Mapping[str, str]
) -> None:
    """Queue those `weakened_checks` of the latest fix of `fixed_finding` that are in tests."""
    descriptions = {
        path: description
        for path, description in weakened_checks.items()
        if is_test_edit(path, description)
    }
    reviewer = run.plan.role_assignments.get(REVIEWER)
    if descriptions and reviewer and reviewer.is_agent:
        edits = SuspectEdits(
            finding_id=fixed_finding.id,
            parent=parent,
            commit=fixed_finding.commits[-1],
            descriptions=descriptions,
        )
        run.note(edits)


def create_judge_jobs(run: FixRun) -> list[JudgeEdits]:
    return [
        JudgeEdits(
            role_name=REVIEWER,
            commit=get_head_checkpoint(run).commit,
            edits=edits,
            tracked=run.noted(TrackedFinding, edits.finding_id),
        )
        for edits in run.list_records(SuspectEdits)
        if not edits.is_judged
    ]


def record_judgements(run: FixRun) -> None:
    """Close the referral of each edit that is no weakening, and explain each other one."""
    referrals = {
        (tracked.origin, tracked.finding.file): tracked
        for tracked in list_findings(run, FindingStatus.REFERRED)
    }
    for job in run.jobs(JudgeEdits):
        run.note(replace_fields(job.edits, is_judged=True))
        if isinstance(judgements := run.result(job), Failure):
            continue
        for judgement in judgements:
            if referral := referrals.get((format_fix_origin(job.edits.commit), judgement.file)):
                run.note(_apply_judgement(referral, judgement))


def _apply_judgement(referral: TrackedFinding, judgement: EditJudgement) -> TrackedFinding:
    if judgement.weakens:
        reason = f"a verifier found that it weakens the test: {judgement.rationale}"
        return referral.update_status(FindingStatus.REFERRED, reason)
    reason = f"a verifier found that it does not weaken the test: {judgement.rationale}"
    return referral.update_status(FindingStatus.HARMLESS, reason)
