"""Turns recurring defects into rules, which are added to the project's notes for agents."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, override

from pydantic import Field

from relook.engine.failures import Failure
from relook.engine.jobs import Effect
from relook.engine.values import Record
from relook.workflows.core.agent_job import AgentJob, ParsedReply
from relook.workflows.core.approval import Approval, ApprovalRecord
from relook.workflows.core.context import GUIDANCE_FILES, JobContext
from relook.workflows.core.replies import Reply, ReplyModel
from relook.workflows.core.text import format_one_line
from relook.workflows.editing.commits import (
    CreateCommit,
    find_new_commit,
    format_commit_message,
    get_head_checkpoint,
)
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import TrackedFinding, list_findings
from relook.workflows.modes.loop.approvals import (
    create_approval_jobs,
    dump_approvals,
    list_approvals,
    record_answer,
)
from relook.workflows.modes.loop.config import BUILDER_ROLE, LoopConfig, LoopRun
from relook.workflows.modes.loop.reviewing import get_defect_class

_RULES_HEADING = b"## Learned rules"
_TREE_NAME = "notes"


class Rule(ReplyModel):
    pattern: str = Field(description="The mistake that recurred")
    rule: str = Field(description="One sentence that would have prevented it")
    why: str = Field(description="Why it holds beyond this task")


class RulesReply(Reply):
    rules: list[Rule]


class LearningResult(Record, name="loop.learning-result"):
    """The outcome of the learned-rules stage."""

    saved_rules: tuple[Rule, ...] = ()
    description: str
    has_failed: bool = False


class ProposeRules(AgentJob[LoopConfig, RulesReply, list[Rule]], name="loop.learn"):
    task_type = "learn"
    template = "modes/loop/prompts/learn.md"

    findings: tuple[TrackedFinding, ...]
    approvals: tuple[ApprovalRecord, ...]

    @property
    @override
    def label(self) -> str:
        return "propose rules"

    @override
    def build_task(self, context: JobContext[LoopConfig]) -> dict[str, Any]:
        return {
            "findings": [tracked.to_task_item() for tracked in self.findings],
            "decisions": dump_approvals(self.approvals),
        }

    @override
    def validate_reply(
        self, context: JobContext[LoopConfig], parsed: ParsedReply[RulesReply]
    ) -> list[Rule]:
        return [rule for rule in parsed.reply.rules if rule.rule.strip()]


class AppendRules(Effect[JobContext[LoopConfig], str], name="loop.save-rules"):
    """Appends `rules` to the guidance file of `commit`, and commits the resulting tree."""

    commit: str
    rules: tuple[Rule, ...]

    @property
    @override
    def label(self) -> str:
        return "save the rules"

    @override
    def perform(self, context: JobContext[LoopConfig]) -> str:
        file_name, guidance = self._read_guidance_file(context)
        bullets = "".join(f"- {format_one_line(rule.rule)}\n" for rule in self.rules)
        paragraphs = [guidance.rstrip(), _RULES_HEADING, bullets.encode()]
        path = context.workspace.reset_working_tree(_TREE_NAME, self.commit) / file_name
        path.unlink(missing_ok=True)  # Never write through a symlink.
        path.write_bytes(b"\n\n".join(filter(None, paragraphs)))
        return context.workspace.capture_tree(_TREE_NAME, self.commit).tree

    @override
    def then(self, result: str) -> list[CreateCommit]:
        reasons = (f"{rule.pattern}: {rule.why}" for rule in self.rules)
        message = format_commit_message("Record rules against defects that recurred", *reasons)
        return [CreateCommit(tree=result, parent=self.commit, message=message, checks=())]

    def _read_guidance_file(self, context: JobContext[LoopConfig]) -> tuple[str, bytes]:
        """Return the name and content of the existing guidance file, or of an empty new one."""
        for file_name in GUIDANCE_FILES:
            if (content := context.workspace.read_file(self.commit, file_name)) is not None:
                return file_name, content
        return GUIDANCE_FILES[0], b""


def list_recurring_findings(run: LoopRun) -> list[TrackedFinding]:
    """Return the fixed findings whose defect class needed more than one fix."""
    findings = list_findings(run, FindingStatus.FIXED)
    fix_counts: Counter[str] = Counter()
    for tracked in findings:
        fix_counts[get_defect_class(tracked)] += len(tracked.commits)
    return [tracked for tracked in findings if fix_counts[get_defect_class(tracked)] > 1]


def has_rules_to_learn(run: LoopRun) -> bool:
    return not run.record(LearningResult) and bool(list_recurring_findings(run))


def has_proposed_rules(run: LoopRun) -> bool:
    return any(run.list_results(ProposeRules))


def create_propose_jobs(run: LoopRun) -> list[ProposeRules]:
    job = ProposeRules(
        role_name=BUILDER_ROLE,
        commit=get_head_checkpoint(run).commit,
        findings=tuple(list_recurring_findings(run)),
        approvals=list_approvals(run),
    )
    return [job]


def record_proposal(run: LoopRun) -> None:
    """Save the outcome that applies unless `record_saved_rules` supersedes it."""
    if isinstance(rules := run.get_single_result(ProposeRules), Failure):
        run.note(LearningResult(description=f"the worker failed: {rules}", has_failed=True))
    else:
        description = "no rule was approved" if rules else "no rule would generalise"
        run.note(LearningResult(description=description))


def create_consent_jobs(run: LoopRun) -> list[Approval]:
    heading = "These rules need your approval to be added to the project's notes for agents."
    lines = [f"{rule.rule} ({rule.why})" for rule in run.get_latest_result(ProposeRules)]
    return create_approval_jobs(run, heading, lines)


def record_consent(run: LoopRun) -> None:
    record_answer(run, _join_rules(run.get_latest_result(ProposeRules)))


def create_save_jobs(run: LoopRun) -> list[AppendRules]:
    rules = tuple(run.get_latest_result(ProposeRules))
    return [AppendRules(commit=get_head_checkpoint(run).commit, rules=rules)]


def record_saved_rules(run: LoopRun) -> None:
    if not (commit_result := find_new_commit(run)):
        run.note(LearningResult(description=f"git ignores {GUIDANCE_FILES[0]}", has_failed=True))
        return
    rules = tuple(run.get_latest_result(ProposeRules))
    description = f"saved in {commit_result.files[0]}: {_join_rules(rules)}"
    run.note(commit_result.to_checkpoint(()))
    run.note(LearningResult(saved_rules=rules, description=description))


def _join_rules(rules: Iterable[Rule]) -> str:
    return " ".join(rule.rule for rule in rules)
