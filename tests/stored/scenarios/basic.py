"""A finished run of each mode, and one whose driver died before it stored a worker's reply."""

from tests.chaos.scenarios import SCENARIOS as MODE_SCENARIOS
from tests.stored.interruption import interrupt_before_result
from tests.stored.scenarios.scenario import Scenario
from tests.stored.steps import RUN, make_command_step

INTERRUPTED_JOB_TYPES = {
    "review": "verify",
    "fix": "fix",
    "gate": "gate.review",
    "loop": "loop.build",
    "panel": "panel.cluster",
    "ultimate": "ultimate.implement",
}

SCENARIOS = {
    f"{mode}-{suffix}": Scenario(
        scenario.prepare,
        [make_command_step(*scenario.command, "--workers=2", "--rundir", RUN)],
        interruption=interruption,
    )
    for mode, scenario in MODE_SCENARIOS.items()
    for suffix, interruption in [
        ("finished", None),
        ("interrupted", interrupt_before_result(INTERRUPTED_JOB_TYPES[mode])),
    ]
}
