"""The configuration of a `loop` run."""

from relook.engine.run import RunView
from relook.workflows.core.run_config import RunConfig
from relook.workflows.modes.loop.evals import EvalSuite

BUILDER_ROLE = "builder"
REVIEWER_ROLE = "reviewer"


class LoopConfig(RunConfig):
    task: str
    user_suite: EvalSuite = EvalSuite()  # From the evals file, the checks and the flags.
    has_typed_suite: bool = False  # `user_suite` has only the command line's own checks.
    autonomous: bool = False
    only_loop: bool = False

    @property
    def control_mode(self) -> str:
        return "autonomous" if self.autonomous else "human"

    @property
    def evaluator_role(self) -> str:
        """The role that writes, runs and judges evals, which static analysis cannot do."""
        return REVIEWER_ROLE if self.role_assignments[REVIEWER_ROLE].is_agent else BUILDER_ROLE


LoopRun = RunView[LoopConfig]
