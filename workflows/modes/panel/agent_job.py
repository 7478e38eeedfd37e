"""The base class of the panel's agent jobs."""

from collections.abc import Sequence
from typing import Any, override

from relook.adapters.executors.messages import LOCK_FILE_SUFFIXES, AgentRequest
from relook.engine.failures import Kind, RecoveryAction
from relook.engine.jobs import Attempt
from relook.engine.values import replace_fields
from relook.workflows.caching.cacheable_job import CacheableJob
from relook.workflows.core.agent_job import AgentJob
from relook.workflows.core.context import JobContext
from relook.workflows.core.replies import Reply
from relook.workflows.modes.panel.config import PanelConfig
from relook.workflows.modes.panel.spec import PanelSpec, matches_entries


class PanelAgentJob[ReplyT: Reply, ResultT](AgentJob[PanelConfig, ReplyT, ResultT]):
    """A job whose worker is not told about the other workers, and cannot stop the run."""

    unit: str  # The job's name for the user. It identifies slots, so no task includes it.

    @property
    @override
    def label(self) -> str:
        return self.unit

    @override
    def get_recovery_action(self, kind: Kind) -> RecoveryAction:
        return RecoveryAction.GIVE_UP if kind == Kind.BLOCKED else super().get_recovery_action(kind)

    @override
    def build_request(self, context: JobContext[PanelConfig], attempt: Attempt) -> AgentRequest:
        request = super().build_request(context, attempt)
        hidden_paths = _list_hidden_paths(context.config.job)
        return replace_fields(request, hidden_paths=hidden_paths, is_blind=True)


class CacheablePanelJob[ReplyT: Reply, ResultT](
    PanelAgentJob[ReplyT, ResultT], CacheableJob[PanelConfig, ReplyT, ResultT]
):
    @override
    def get_diff_base(self, context: JobContext[PanelConfig]) -> str | None:
        return context.config.base_tree

    @override
    def describe_shared_inputs(self, context: JobContext[PanelConfig]) -> object:
        spec = context.config.job
        return [spec.problem, _list_hidden_paths(spec)]


class SummaryJob[ReplyT: Reply, ResultT](CacheablePanelJob[ReplyT, ResultT]):
    """A job that presents findings and judges none, so either slot's cached result will do."""

    @override
    def list_equivalent_roles(self, context: JobContext[PanelConfig]) -> Sequence[str]:
        return context.config.agent_slots


AnyPanelJob = PanelAgentJob[Any, Any]


def format_batch_unit(unit: str, batch_number: int) -> str:
    """Return the name of one batch of `unit`. The first batch, number 1, has no suffix."""
    return f"{unit}-{batch_number}" if batch_number > 1 else unit


def _list_hidden_paths(spec: PanelSpec) -> tuple[str, ...]:
    """Return the excluded entries, except those that a worker needs in order to run the project."""

    def overlaps_support(entry: str) -> bool:
        return any(
            matches_entries(support, [entry]) or matches_entries(entry, [support])
            for support in spec.support or ()
        )

    return tuple(
        entry
        for entry in spec.exclude
        if not entry.endswith(LOCK_FILE_SUFFIXES) and not overlaps_support(entry)
    )
