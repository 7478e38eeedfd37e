"""One trial of one eval: a command that relook or a worker runs, or a rubric that one judges."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self, override

from pydantic import Field

from relook.adapters.providers.base import Access, ExecutedCommand
from relook.engine.values import Value
from relook.workflows.core.agent_job import AgentJob, ParsedReply
from relook.workflows.core.check_result import MAX_OUTPUT_BYTES, CheckResult, classify_exit_code
from relook.workflows.core.context import JobContext
from relook.workflows.core.replies import CaseInsensitive, Reply, make_reply_error
from relook.workflows.editing.checks import ScratchSetup
from relook.workflows.editing.weakened_checks import is_grader_file
from relook.workflows.findings.environment_errors import find_blocking_error
from relook.workflows.findings.evidence import Basis, CommandEvidence, find_command_evidence
from relook.workflows.modes.loop.config import LoopConfig

EvalStatus = Literal["passed", "failed", "invalid", "not executable"]


class RunCommandReply(Reply):
    exit_code: int
    output: str = Field("", description="The end of what it printed")


class Trial(Value):
    status: EvalStatus
    evidence: str
    basis: Basis | None = None  # None if nothing was run or read.

    @classmethod
    def from_exit_code(cls, exit_code: int | None, output: str, basis: Basis) -> Self:
        """Return the trial of a command. `exit_code` is None for a timeout, which is a failure."""
        status = classify_exit_code(exit_code)
        if find_blocking_error(exit_code, output):
            status = "not executable"
        exit_description = "timed out" if exit_code is None else f"exit code {exit_code}"
        evidence = f"{output[-MAX_OUTPUT_BYTES:].rstrip()}\n({exit_description})".lstrip("\n")
        return cls(
            status="failed" if status == "timed out" else status, evidence=evidence, basis=basis
        )

    @classmethod
    def from_check_result(cls, result: CheckResult) -> Self:
        """Return the trial of a command that relook ran."""
        if graders := list(filter(is_grader_file, result.rewrote)):
            return cls(status="invalid", evidence=f"it rewrote {', '.join(graders)}", basis="run")
        if result.status == "rewrote the source":
            evidence = f"it passed only with its own edits to {', '.join(result.rewrote)}"
            return cls(status="failed", evidence=evidence, basis="run")
        return cls.from_exit_code(result.exit_code, result.output, "run")

    @classmethod
    def from_command_evidence(cls, evidence: CommandEvidence, reply: RunCommandReply) -> Self:
        """Return the trial of a command that a worker ran.

        A failure in either `evidence` or `reply` counts, since the worker may have retried the
        command or masked its exit code. A failure of the code takes precedence over one of the
        environment.
        """
        execution = min(
            evidence.failed_runs,
            key=lambda run: find_blocking_error(run.exit_code, run.output) is not None,
            default=evidence.last_run,
        )
        is_confirmed = bool(execution.exit_code) or evidence.own_exit_code == reply.exit_code
        return cls.from_exit_code(
            execution.exit_code or reply.exit_code,
            execution.output or reply.output,
            "run" if evidence.is_observed and is_confirmed else "self-reported",
        )


class RunInSandbox(AgentJob[LoopConfig, RunCommandReply, Trial], name="loop.run"):
    """Has a worker run a command that a model wrote and the user has not approved."""

    task_type = "run"
    template = "modes/loop/prompts/run.md"
    access = Access.RUN

    eval_id: str
    command: str

    @property
    @override
    def label(self) -> str:
        return f"run the eval {self.eval_id}"

    @override
    def build_task(self, context: JobContext[LoopConfig]) -> dict[str, Any]:
        return {"command": self.command}

    @override
    def validate_reply(
        self, context: JobContext[LoopConfig], parsed: ParsedReply[RunCommandReply]
    ) -> Trial:
        if paths := parsed.response.modified_paths:
            return Trial(status="invalid", evidence=f"{', '.join(paths)} changed during the run")
        claimed = ExecutedCommand(self.command, parsed.reply.exit_code, parsed.reply.output)
        if not (evidence := find_command_evidence(claimed, parsed.response.commands)):
            raise make_reply_error("run the command, exactly as it is written")
        return Trial.from_command_evidence(evidence, parsed.reply)


class SetUpTrials(ScratchSetup, name="loop.setup"):
    """Queues `trials` only if `setup` passes, so that no call is spent on an unusable tree."""

    trials: tuple[RunInSandbox, ...]

    @override
    def then(self, result: CheckResult) -> Sequence[RunInSandbox]:
        return self.trials if result.passed else ()


class JudgeReply(Reply):
    verdict: Annotated[Literal["passed", "failed", "unknown"], CaseInsensitive]
    evidence: str = Field(description="The files and lines that decide it")


class JudgeRubric(AgentJob[LoopConfig, JudgeReply, Trial], name="loop.judge"):
    task_type = "judge"
    template = "modes/loop/prompts/judge.md"

    eval_id: str
    rubric: str

    @property
    @override
    def label(self) -> str:
        return f"judge the eval {self.eval_id}"

    @override
    def build_task(self, context: JobContext[LoopConfig]) -> dict[str, Any]:
        changes = context.workspace.list_changes(context.config.target.head, self.commit)
        return {
            "task": context.config.task,
            "rubric": self.rubric,
            "files": [change.path for change in changes],
        }

    @override
    def validate_reply(
        self, context: JobContext[LoopConfig], parsed: ParsedReply[JudgeReply]
    ) -> Trial:
        verdict, evidence = parsed.reply.verdict, parsed.reply.evidence
        if not evidence.strip():
            raise make_reply_error("a verdict needs its `evidence`")
        status: EvalStatus = "invalid" if verdict == "unknown" else verdict
        return Trial(status=status, evidence=evidence[:MAX_OUTPUT_BYTES], basis="read")
