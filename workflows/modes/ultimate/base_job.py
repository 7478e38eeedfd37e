"""The base class of this mode's agent jobs."""

from typing import Any, override

from relook.engine.failures import Kind, RecoveryAction
from relook.workflows.core.agent_job import AgentJob
from relook.workflows.core.context import JobContext
from relook.workflows.core.replies import Reply
from relook.workflows.modes.ultimate.config import UltimateConfig

UltimateContext = JobContext[UltimateConfig]


class UltimateJob[ReplyT: Reply, ResultT](AgentJob[UltimateConfig, ReplyT, ResultT]):
    """The fields that a subclass adds are keys of its worker's task, so their names are public."""

    @override
    def build_task(self, context: UltimateContext) -> dict[str, Any]:
        common_keys = {"request": context.config.request, "checks": context.config.checks}
        return common_keys | super().build_task(context)

    @override
    def get_recovery_action(self, kind: Kind) -> RecoveryAction:
        if kind == Kind.BLOCKED:  # The run is unattended, so the graph reports the failure.
            return RecoveryAction.GIVE_UP
        return super().get_recovery_action(kind)
