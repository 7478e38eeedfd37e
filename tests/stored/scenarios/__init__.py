"""The scenarios that `python -m tests.stored` archives, by archive name."""

from tests.stored.scenarios import basic, fix, gate, loop, panel, ultimate

SCENARIOS = {
    name: scenario
    for module in (basic, fix, gate, loop, panel, ultimate)
    for name, scenario in module.SCENARIOS.items()
}
