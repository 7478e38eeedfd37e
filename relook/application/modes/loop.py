"""Starts a run of review-loop."""

from pathlib import Path

from pydantic import StrictBool

from relook.adapters.git.target import pin_head
from relook.application.client_context import ClientContext
from relook.application.options import AbsolutePath, RunOptions, TextOrPath
from relook.application.run_request import RunRequest
from relook.workflows.core.input_files import read_text_argument
from relook.workflows.modes.loop.config import LoopConfig
from relook.workflows.modes.loop.evals import EvalSuite, RiskTier
from relook.workflows.modes.loop.mode import MODE
from relook.workflows.modes.loop.user_evals import apply_flags, read_evals

RISK_TIER_NAMES = tuple(map(str, RiskTier))


class LoopOptions(RunOptions):
    task: TextOrPath
    evals: AbsolutePath | None = None
    builder: str | None = None
    builder_model: str | None = None
    reviewer: str | None = None
    reviewer_model: str | None = None
    checks: tuple[str, ...] | None = None
    risk: RiskTier | None = None
    editable: tuple[str, ...] = ()
    autonomous: StrictBool = False
    only_loop: StrictBool = False


class LoopRequest(RunRequest[LoopConfig, LoopOptions]):
    mode = MODE
    options_type = LoopOptions

    def __init__(self, context: ClientContext, options: LoopOptions, staging_path: Path) -> None:
        task = read_text_argument(options.task, "the task", context.working_directory)
        target = pin_head(staging_path, context.working_directory)
        super().__init__(context, options, staging_path, target)
        suite = read_evals(options.evals, self.repository) if options.evals else EvalSuite()
        self.config = self.build_config(
            task=task,
            user_suite=apply_flags(suite, self.settings.checks, options.risk, options.editable),
            has_typed_suite=bool(options.checks) and not (options.evals or options.editable),
            autonomous=options.autonomous,
            only_loop=options.only_loop,
        )


REQUEST_TYPE = LoopRequest
