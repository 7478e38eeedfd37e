"""`PluginMode`, the base class of a mode that another distribution provides."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, cast, override

from relook.adapters.providers.base import Access
from relook.engine.budgets import RETRIES
from relook.engine.errors import InvalidRequestError
from relook.engine.run import RunView
from relook.workflows.core.approval import Approval
from relook.workflows.core.context import JobContext
from relook.workflows.core.mode import Mode
from relook.workflows.core.roles import Role
from relook.workflows.core.run_config import RunConfig
from relook.workflows.core.text import format_count
from relook.workflows.plugins.calls import CALL_TYPES
from relook.workflows.plugins.diff_calls import compute_file_coverage
from relook.workflows.reporting.default_report import FileCoverage, ReportBuilder
from relook.workflows.reporting.model import Report, Section


class PluginMode[ConfigT: RunConfig](Mode[ConfigT, Report]):
    """A mode that examines a change. A subclass sets `name` and `graph`.

    The subclass's docstring is the help of its command. Each field that `config_type` adds to
    `RunConfig` is an option, and is part of a run's identity.
    """

    config_type = cast(type[ConfigT], RunConfig)
    roles = frozendict(reviewer=Role(Access.READ))

    def __init__(self) -> None:
        self.graph.budgets.setdefault(RETRIES.name, RETRIES)
        field_names = self.config_type.model_fields
        self.identity_fields = tuple(
            name for name in field_names if name not in RunConfig.model_fields
        )

    def build_summary(self, run: RunView[ConfigT]) -> Iterable[str]:
        """Return the lines at the top of the report. The run may be in any state."""
        return ()

    def build_sections(self, run: RunView[ConfigT]) -> Iterable[Section]:
        """Return the report's sections before the findings. The run may be in any state."""
        return ()

    def build_details(self, run: RunView[ConfigT]) -> Mapping[str, Any]:
        """Return the mode's own keys of the JSON report. The run may be in any state."""
        return {}

    @override
    def describe_work(self, context: JobContext[ConfigT]) -> list[str]:
        for role_name, assignment in context.config.role_assignments.items():
            if not assignment.is_agent:
                raise InvalidRequestError(
                    f"{assignment} cannot follow instructions; name an agent with --{role_name}",
                    code="agent-required",
                )
        target = context.config.target
        changes = context.workspace.list_changes(target.base, target.head)
        return [f"scope: {format_count(len(changes), 'changed file')}"]

    @override
    def build_report(self, run: RunView[ConfigT], status: Mapping[str, Any]) -> Report:
        return PluginReportBuilder(self, run, status).build_report()

    @override
    def get_answer_command(self, run: RunView[ConfigT]) -> str:
        if isinstance(next(iter(run.list_questions().values()), None), Approval):
            return super().get_answer_command(run)
        return f"relook answer {run.id} --json VALUE"


class PluginReportBuilder[ConfigT: RunConfig](ReportBuilder[ConfigT]):
    """Adds the parts that `mode` supplies to the default report."""

    def __init__(
        self, mode: PluginMode[ConfigT], run: RunView[ConfigT], status: Mapping[str, Any]
    ) -> None:
        super().__init__(run, status)
        self.cached_job_types = tuple(CALL_TYPES)
        self._mode = mode

    @cached_property
    @override
    def coverage(self) -> FileCoverage:
        return compute_file_coverage(self.run, all_states=True)

    @override
    def build_summary(self) -> Iterable[str]:
        return self._mode.build_summary(self.run)

    @override
    def build_mode_sections(self) -> Iterable[Section]:
        return [*self._mode.build_sections(self.run), *super().build_mode_sections()]

    @override
    def build_details(self) -> Mapping[str, Any]:
        return self._mode.build_details(self.run)
