"""The short form of `make chaos`."""

import sys

import pytest

from tests.chaos.fault_injection import PROCESS_FAULTS
from tests.chaos.process_tree import call_in_subreaper
from tests.chaos.scenarios import SCENARIOS
from tests.chaos.trial import run_baseline, run_trial

SEED = 0
FAULT_COUNT = 5


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has child subreapers")
@pytest.mark.parametrize("mode", SCENARIOS)
def test_run_matches_baseline_when_processes_are_killed_at_random(tmp_path, mode):
    directory = tmp_path.resolve()
    baseline = call_in_subreaper(run_baseline, directory / "baseline", mode)
    counts = call_in_subreaper(
        run_trial, directory / "trial", mode, SEED, baseline, PROCESS_FAULTS, FAULT_COUNT
    )
    assert counts["starts"] > 1
