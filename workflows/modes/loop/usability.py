"""The usability test, in which a worker uses the result as a first-time user would."""

from collections.abc import Sequence
from typing import Any, override

from pydantic import Field

from relook.adapters.providers.base import Access
from relook.engine.jobs import AnyJob
from relook.engine.values import Record
from relook.workflows.core.agent_job import AgentJob, ParsedReply
from relook.workflows.core.check_result import CheckResult
from relook.workflows.core.context import JobContext
from relook.workflows.core.replies import Reply, make_reply_error
from relook.workflows.editing.checks import ScratchSetup
from relook.workflows.editing.commits import get_head_checkpoint
from relook.workflows.modes.loop.bugs import Bug, TrackedBug, track_bugs
from relook.workflows.modes.loop.config import BUILDER_ROLE, LoopConfig, LoopRun
from relook.workflows.modes.loop.intake import find_assessment
from relook.workflows.modes.loop.trials import Trial

NO_SHELL_REASON = "no worker has a shell with which to try it"
_SETUP_BUG_NAME = "The setup command fails"


class UsabilityReply(Reply):
    path: str = Field(description="What you set out to do, what you ran and what you saw")
    friction: list[str] = []
    bugs: list[Bug]


class UsabilityResult(Record, name="loop.usability-result"):
    """The result of the latest usability test, which supersedes the earlier ones."""

    commit: str
    description: str  # What the worker tried, and what it saw.
    friction: tuple[str, ...]  # What was awkward, but not wrong.
    bugs: tuple[Bug, ...]


class RunUsabilityTest(
    AgentJob[LoopConfig, UsabilityReply, UsabilityResult], name="loop.usability-test"
):
    task_type = "newcomer"
    template = "modes/loop/prompts/newcomer.md"
    access = Access.RUN
    retained_keys = ("bugs",)

    earlier_bugs: tuple[Bug, ...]

    @property
    @override
    def label(self) -> str:
        return "try it as a first-time user"

    @override
    def build_task(self, context: JobContext[LoopConfig]) -> dict[str, Any]:
        config = context.config
        return {"task": config.task, "setup": config.setup, "earlier_bugs": self.earlier_bugs}

    @override
    def wrap_malformed_text(self, text: str) -> dict[str, Any]:
        return {"name": "A bug in malformed JSON", "steps": text, "expected": "", "actual": ""}

    @override
    def validate_reply(
        self, context: JobContext[LoopConfig], parsed: ParsedReply[UsabilityReply]
    ) -> UsabilityResult:
        executed_commands = parsed.response.commands  # None if the provider has no event stream.
        if executed_commands is not None and not executed_commands:
            raise make_reply_error("you ran nothing; use it before you report on it")
        bugs_by_name: dict[str, Bug] = {}
        for bug in parsed.reply.bugs:  # Those of rejected replies are last, and may be repeats.
            bugs_by_name.setdefault(bug.normalized_name, bug)
        return UsabilityResult(
            commit=self.commit,
            description=parsed.reply.path,
            friction=tuple(parsed.reply.friction),
            bugs=tuple(bugs_by_name.values()),
        )


class SetUpUsabilityTest(ScratchSetup, name="loop.usability-setup"):
    """Queues `usability_test` only if `setup` passes."""

    usability_test: RunUsabilityTest

    @override
    def then(self, result: CheckResult) -> Sequence[RunUsabilityTest]:
        return [self.usability_test] if result.passed else []


def find_usability_skip_reason(run: LoopRun) -> str | None:
    """Return the reason why the run has no usability test, or None if it has one."""
    assessment = find_assessment(run)
    if not (assessment and assessment.user_facing):
        return "the change is not user-facing"
    return None if run.plan.role_assignments[BUILDER_ROLE].has_shell else NO_SHELL_REASON


def list_tracked_bugs(run: LoopRun) -> list[TrackedBug]:
    """Return every bug that a usability test has reported."""
    if tracked_bugs := run.list_records(TrackedBug):
        return tracked_bugs
    # A run that was converted from format 0001 has only the result of its latest test.
    result = run.record(UsabilityResult)
    return track_bugs([], result.bugs) if result else []


def list_open_bugs(run: LoopRun) -> tuple[Bug, ...]:
    return tuple(tracked.bug for tracked in list_tracked_bugs(run) if tracked.status.is_open)


def create_usability_jobs(run: LoopRun) -> list[AnyJob]:
    """Return no job if the test is skipped, or has already run on the latest commit."""
    commit, previous_result = get_head_checkpoint(run).commit, run.record(UsabilityResult)
    if find_usability_skip_reason(run) or (previous_result and previous_result.commit == commit):
        return []
    job = RunUsabilityTest(role_name=BUILDER_ROLE, commit=commit, earlier_bugs=list_open_bugs(run))
    if setup := run.plan.setup:
        return [SetUpUsabilityTest(commit=commit, commands=(setup,), usability_test=job)]
    return [job]


def record_usability(run: LoopRun) -> None:
    for result in run.list_results(RunUsabilityTest):
        _record_result(run, result)
    for setup_result in run.list_results(SetUpUsabilityTest):
        if not setup_result.passed:
            _record_setup_bug(run, setup_result)


def _record_setup_bug(run: LoopRun, setup_result: CheckResult) -> None:
    """Save the failed `setup` as a bug. The earlier bugs stay open, since nothing retested them."""
    earlier_bugs = [bug for bug in list_open_bugs(run) if bug.name != _SETUP_BUG_NAME]
    setup_bug = Bug(
        name=_SETUP_BUG_NAME,
        steps=setup_result.command,
        expected="It passes",
        actual=Trial.from_check_result(setup_result).evidence,
    )
    result = UsabilityResult(
        commit=setup_result.commit,
        description="Ran `setup`",
        friction=(),
        bugs=(*earlier_bugs, setup_bug),
    )
    _record_result(run, result)


def _record_result(run: LoopRun, result: UsabilityResult) -> None:
    run.note(result, *track_bugs(list_tracked_bugs(run), result.bugs))
