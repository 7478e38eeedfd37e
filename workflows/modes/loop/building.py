"""One round's build: the builder edits the code, and the user approves its choices."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any, override

from pydantic import Field

from relook.workflows.core.agent_job import ParsedReply
from relook.workflows.core.approval import Approval, was_rejected
from relook.workflows.core.context import JobContext
from relook.workflows.core.replies import Reply, ReplyModel
from relook.workflows.editing.commits import (
    Checkpoint,
    CreateCommit,
    format_commit_message,
    get_head_checkpoint,
)
from relook.workflows.editing.editor import EditJob, EditResult, get_edits
from relook.workflows.modes.loop.approvals import (
    Choice,
    create_approval_jobs,
    list_unapproved_choices,
    record_answer,
)
from relook.workflows.modes.loop.build_context import BuildContext
from relook.workflows.modes.loop.config import BUILDER_ROLE, LoopConfig, LoopRun
from relook.workflows.modes.loop.contract import Contract, get_contract
from relook.workflows.modes.loop.frozen_files import (
    build_frozen_path_matcher,
    restore_frozen_files,
    restore_inline_tests,
)
from relook.workflows.modes.loop.reviewing import list_blocking_findings, record_attempted_fix
from relook.workflows.modes.loop.rounds import Round
from relook.workflows.modes.loop.usability import list_open_bugs


class Dispute(ReplyModel):
    eval: str = Field(description="Its id")
    why: str = Field(description="The evidence that the eval is wrong, and not the code")


class BuildReply(Reply):
    summary: str = Field(description="What you changed and why, or why you changed nothing")
    decisions: list[Choice] = []
    disputes: list[Dispute] = []


class BuildResult(EditResult):
    fingerprint: str  # Of its diff.
    choices: tuple[Choice, ...] = ()
    disputes: dict[str, str] = {}  # Eval id to the reason why the builder calls it defective.


class BuildTask(EditJob[LoopConfig, BuildReply, BuildResult], name="loop.build"):
    task_type = "build"
    template = "modes/loop/prompts/build.md"

    subject: str  # For the commit message.
    contract: Contract
    build_context: BuildContext

    @property
    @override
    def label(self) -> str:
        return f"build, round {self.build_context.round}"

    @override
    def build_task(self, context: JobContext[LoopConfig]) -> dict[str, Any]:
        suite = self.contract.suite
        return {
            "task": context.config.task,
            "evals": suite.eval,
            "frozen": suite.frozen,
            "editable": suite.editable,
            **self.build_context.to_task_fields(),
        }

    @override
    def validate_reply(
        self, context: JobContext[LoopConfig], parsed: ParsedReply[BuildReply]
    ) -> BuildResult:
        contract, reply = self.contract, parsed.reply
        is_frozen = build_frozen_path_matcher(context, contract.suite, contract.baseline_commit)
        edits = restore_frozen_files(
            context, get_edits(parsed), self.commit, is_frozen, "it is frozen"
        )
        edits = restore_inline_tests(
            context, edits, self.commit, contract.suite, contract.baseline_commit
        )
        patches = context.workspace.get_patches(self.commit, edits.tree)
        return BuildResult(
            summary=reply.summary,
            edits=edits,
            fingerprint=_hash_changed_lines(patches) or edits.tree,
            choices=tuple(reply.decisions),
            disputes={dispute.eval: dispute.why for dispute in reply.disputes},
        )

    @override
    def build_commit_message(self, result: BuildResult) -> str:
        subject = f"Round {self.build_context.round}: {self.subject}"
        return format_commit_message(subject, result.summary)


def _hash_changed_lines(patches: Mapping[str, str]) -> str | None:
    """Hash the added and removed lines, without their line numbers. None if there are none."""
    changed_lines = [
        (path, line)
        for path, patch in sorted(patches.items())
        for line in patch.partition("\n@@")[2].split("\n")
        if line.startswith(("+", "-"))
    ]
    return sha256(ascii(changed_lines).encode()).hexdigest() if changed_lines else None


def create_build_jobs(run: LoopRun) -> list[BuildTask]:
    commit = get_head_checkpoint(run).commit
    job = BuildTask(
        role_name=BUILDER_ROLE,
        commit=commit,
        parent=commit,
        subject=run.plan.task.splitlines()[0].lstrip("# "),
        contract=get_contract(run),
        build_context=BuildContext.from_run(run),
    )
    return [job]


def create_choice_approval_jobs(run: LoopRun) -> list[Approval]:
    choices = list_unapproved_choices(run, run.get_latest_result(BuildTask).choices)
    lines = [choice.format_with_kind() for choice in choices]
    return create_approval_jobs(run, "The builder's choices need your approval.", lines)


def record_build(run: LoopRun) -> None:
    """Accept the latest build as a round, unless the user rejected its choices."""
    build = run.get_latest_result(BuildTask)
    subject = "; ".join(map(str, list_unapproved_choices(run, build.choices)))
    record_answer(run, subject, build.choices)
    if not was_rejected(run):
        _record_round(run, build)


def _record_round(run: LoopRun, build: BuildResult) -> None:
    commit_result = run.get_latest_result(CreateCommit)
    earlier_hashes = {
        run.plan.target.head_tree,
        *(checkpoint.tree for checkpoint in run.list_records(Checkpoint)),
        *(round_.fingerprint for round_ in run.list_records(Round)),
    }
    is_distinct = commit_result is not None and earlier_hashes.isdisjoint(
        {commit_result.tree, build.fingerprint}
    )
    new_round = Round(
        number=run.get_spent("rounds"),
        summary=build.description,
        commit=commit_result.commit if commit_result else None,
        fingerprint=build.fingerprint,
        is_distinct=is_distinct,
        excluded_paths=tuple(build.edits.excluded_paths),
        disputes=build.disputes,
        is_bug_fix=bool(list_open_bugs(run)),
    )
    run.note(new_round)
    if commit_result:
        run.note(commit_result.to_checkpoint(()))
        record_attempted_fix(run, list_blocking_findings(run), commit_result.commit)
