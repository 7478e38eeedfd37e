"""Starts a run of ultimate-review."""

from pathlib import Path

from relook.adapters.git.target import pin_head
from relook.application.client_context import ClientContext
from relook.application.options import RunOptions, TextOrPath
from relook.application.run_request import RunRequest
from relook.workflows.core.input_files import read_text_argument
from relook.workflows.modes.ultimate.config import UltimateConfig
from relook.workflows.modes.ultimate.mode import MODE


class UltimateOptions(RunOptions):
    task: TextOrPath
    author: str | None = None
    author_model: str | None = None
    reviewer: str | None = None
    reviewer_model: str | None = None
    checks: tuple[str, ...] | None = None


class UltimateRequest(RunRequest[UltimateConfig, UltimateOptions]):
    mode = MODE
    options_type = UltimateOptions

    def __init__(
        self, context: ClientContext, options: UltimateOptions, staging_path: Path
    ) -> None:
        task = read_text_argument(options.task, "the request", context.working_directory)
        target = pin_head(staging_path, context.working_directory)
        super().__init__(context, options, staging_path, target)
        self.config = self.build_config(request=task)


REQUEST_TYPE = UltimateRequest
