from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tests.stored.interruption import Interruption
from tests.stored.steps import RUN, make_command_step

# With one worker, jobs run in a fixed order and the most jobs are pending at an interruption.
RUN_OPTIONS = ("--workers=1", "--rundir", RUN)
PANEL_RUN_OPTIONS = ("--workers=2", "--capacity=1", "--rundir", RUN)  # A panel needs two.
RESUME = make_command_step("resume", RUN)
APPROVE = make_command_step("approve", RUN)


@dataclass(frozen=True)
class Scenario:
    """The agents' journal is not archived: replies after `steps` must not depend on call counts."""

    set_up: Callable
    steps: Sequence[dict]  # Produce the run to archive, in `RUN`.
    continuation: Sequence[dict] = (RESUME,)  # Finish the archived run.
    interruption: Interruption | None = None  # Applies to the last of `steps`.
