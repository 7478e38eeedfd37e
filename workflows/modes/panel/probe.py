"""Sets up the scratch trees, and tests once whether the project builds and its tests run."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal, override

from relook.adapters.executors.messages import SCRATCH_TREE_PREFIX
from relook.adapters.providers.base import Access, ExecutedCommand
from relook.engine.failures import Failure
from relook.engine.jobs import AnyJob
from relook.engine.values import Value, replace_fields
from relook.workflows.core.agent_job import ParsedReply
from relook.workflows.core.check_result import CheckResult
from relook.workflows.core.context import JobContext
from relook.workflows.core.replies import CaseInsensitive, Reply, ReplyModel
from relook.workflows.editing.checks import ScratchSetup
from relook.workflows.findings.environment_errors import find_environment_error
from relook.workflows.findings.verdicts import ClaimedRun, GradedRun, grade_run
from relook.workflows.modes.panel.agent_job import PanelAgentJob
from relook.workflows.modes.panel.config import SLOTS, PanelConfig, PanelRun, get_slot_letter

ProbeAnswer = Literal["yes", "no", "unknown"]


class CapabilityClaim(ReplyModel):
    answer: Annotated[ProbeAnswer, CaseInsensitive]
    evidence: ClaimedRun | None = None


class ProbeReply(Reply):
    build: CapabilityClaim
    tests: CapabilityClaim


class Capability(Value):
    answer: ProbeAnswer = "unknown"
    evidence: GradedRun | None = None


class Capabilities(Value):
    """The graded result of the probe. A reproduction's task has it under these field names."""

    build: Capability = Capability()
    tests: Capability = Capability()


class Probe(PanelAgentJob[ProbeReply, Capabilities], name="panel.probe"):
    """Reproductions wait for this job, and get its stored result as their input."""

    task_type = "probe"
    template = "modes/panel/prompts/probe.md"
    access = Access.RUN
    is_group_barrier = True

    @property
    @override
    def priority(self) -> float:
        return math.inf

    @override
    def build_task(self, context: JobContext[PanelConfig]) -> dict[str, Any]:
        return {"setup": context.config.setup, "checks": context.config.checks}

    @override
    def validate_reply(
        self, context: JobContext[PanelConfig], parsed: ParsedReply[ProbeReply]
    ) -> Capabilities:
        executed = parsed.response.commands
        # A test suite that fails has still run, but a build that fails has not built.
        return Capabilities(
            build=_grade_capability(parsed.reply.build, executed, must_pass=True),
            tests=_grade_capability(parsed.reply.tests, executed, must_pass=False),
        )


class SetUpScratchTree(ScratchSetup, name="panel.setup"):
    """Runs `setup` in one tree, then queues the next of `remaining_trees`, or else `probe`."""

    remaining_trees: tuple[str, ...]
    probe: Probe

    @override
    def then(self, result: CheckResult) -> Sequence[AnyJob]:
        if not self.remaining_trees:
            return [self.probe]
        next_tree, *later_trees = self.remaining_trees
        return [replace_fields(self, tree_name=next_tree, remaining_trees=tuple(later_trees))]


def plan_probe(config: PanelConfig) -> Probe | None:
    """Return the probe, or None if neither slot can run commands."""
    slot = next(filter(config.can_run_commands, SLOTS), None)
    if slot is None:
        return None
    return Probe(unit=f"probe-{get_slot_letter(slot)}", role_name=slot, commit=config.target.head)


def plan_preparation_jobs(config: PanelConfig) -> Sequence[AnyJob]:
    """Return the probe, or the setup that leads to it if `config` has a `setup` command."""
    if not (probe := plan_probe(config)):
        return []
    if not config.setup:
        return [probe]
    trees = tuple(f"{SCRATCH_TREE_PREFIX}-{index}" for index in range(1, config.scratch_tree_limit))
    return [
        SetUpScratchTree(
            commit=probe.commit, commands=(config.setup,), remaining_trees=trees, probe=probe
        )
    ]


def count_prepared_trees(run: PanelRun) -> int:
    """Count the scratch trees whose setup is complete or planned. It is 0 before the sweep."""
    pending_jobs = run.list_pending_jobs().values()
    jobs = [
        *run.jobs(SetUpScratchTree, all_states=True),
        *(job for job in pending_jobs if isinstance(job, SetUpScratchTree)),
    ]
    return len({tree for job in jobs for tree in (job.tree_name, *job.remaining_trees)})


def has_setup_failed(run: PanelRun) -> bool:
    """Return whether the latest setup of any scratch tree failed."""
    jobs = run.jobs(SetUpScratchTree, all_states=True)
    latest_results = {job.tree_name: run.result(job) for job in jobs}.values()
    return any(isinstance(result, Failure) or not result.passed for result in latest_results)


def _grade_capability(
    claim: CapabilityClaim, executed: Sequence[ExecutedCommand] | None, *, must_pass: bool
) -> Capability:
    """Return the claimed answer if its evidence supports it, and otherwise `unknown`."""
    evidence = grade_run(claim.evidence, executed)
    if not evidence or evidence.run_kind != "executed":
        return Capability()
    is_yes = claim.answer == "yes"
    if must_pass:
        is_supported = is_yes == (evidence.exit_status == 0)
    else:
        is_supported = not (is_yes and find_environment_error(evidence.exit_status, ""))
    return Capability(answer=claim.answer if is_supported else "unknown", evidence=evidence)
