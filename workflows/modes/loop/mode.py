"""The interface of `loop` to the application layer: its roles, its banner and its report."""

from collections.abc import Mapping
from typing import Any, override

from relook.adapters.providers.base import Access
from relook.workflows.core.context import JobContext
from relook.workflows.core.mode import Mode
from relook.workflows.core.roles import Role
from relook.workflows.core.text import format_count, format_one_line
from relook.workflows.modes.loop.config import BUILDER_ROLE, REVIEWER_ROLE, LoopConfig, LoopRun
from relook.workflows.modes.loop.frozen_files import build_frozen_path_matcher
from relook.workflows.modes.loop.graph import GRAPH
from relook.workflows.modes.loop.report import LoopReportBuilder
from relook.workflows.modes.loop.validation import validate_config
from relook.workflows.reporting.model import Report


class LoopMode(Mode[LoopConfig, Report]):
    name = "loop"
    graph = GRAPH
    config_type = LoopConfig
    identity_fields = ("task", "user_suite", "autonomous", "only_loop")
    # The reviewer's provider also writes and repairs evals, in separate processes.
    roles = frozendict({BUILDER_ROLE: Role(Access.EDIT), REVIEWER_ROLE: Role(Access.EDIT)})

    @override
    def requires_checks(self, config: LoopConfig) -> bool:
        return bool(config.setup or config.user_suite.commands)

    @override
    def describe_work(self, context: JobContext[LoopConfig]) -> list[str]:
        config = context.config
        validate_config(config)
        stages = "only the loop" if config.only_loop else "all 13 stages"
        graders = "; ".join(eval_.grader for eval_ in config.user_suite.eval)
        evals = format_one_line(graders, 300) or f"the {config.evaluator_role} writes them"
        frozen_paths = format_one_line(", ".join(_list_frozen_paths(context)), 100)
        calls = format_count(_count_first_round_calls(config), "call")
        return [
            f"task: {format_one_line(config.task, 100)}",
            f"control: {config.control_mode}; {stages}",
            f"evals: {evals}",
            f"frozen: {frozen_paths or 'no file yet'} (see --editable)",
            f"planned so far: {calls}; each further round adds a build and a review",
        ]

    @override
    def build_report(self, run: LoopRun, status: Mapping[str, Any]) -> Report:
        return LoopReportBuilder(run, status).build_report()


def _list_frozen_paths(context: JobContext[LoopConfig]) -> list[str]:
    commit = context.config.target.head
    is_frozen = build_frozen_path_matcher(context, context.config.user_suite, commit)
    return [entry.path for entry in context.workspace.list_files(commit) if is_frozen(entry.path)]


def _count_first_round_calls(config: LoopConfig) -> int:
    evals = config.user_suite.eval
    call_count = 2  # The build and its review.
    # A rubric is judged on the original code, and again on the build.
    call_count += 2 * sum(eval_.trials for eval_ in evals if eval_.rubric)
    if not config.only_loop:
        call_count += 1  # The intake.
    if not evals:
        call_count += 1  # Writing the evals.
    return call_count


MODE = LoopMode()
