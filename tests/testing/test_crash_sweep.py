import pytest

from relook.testing.crash_sweep import CrashSweepError, TrialResult, sweep_crash_boundaries

BOUNDARY_COUNT = 6


def has_crash(boundary):
    return boundary is not None and boundary < BOUNDARY_COUNT


@pytest.mark.parametrize(
    ("first_boundary", "stride", "expected_boundaries"),
    [(0, 1, [0, 1, 2, 3, 4, 5, 6]), (1, 4, [1, 5, 9]), (6, 1, [6])],
)
def test_sweep_stops_at_first_trial_without_crash(first_boundary, stride, expected_boundaries):
    boundaries = []

    def run_trial(boundary):
        boundaries.append(boundary)
        return TrialResult(has_crash(boundary), "clean")

    crash_count = sweep_crash_boundaries(run_trial, first_boundary, stride)

    assert boundaries == [None, *expected_boundaries]
    assert crash_count == len(expected_boundaries) - 1


@pytest.mark.parametrize("failing_boundary", [3, BOUNDARY_COUNT])
def test_sweep_raises_when_observation_differs_from_baseline(failing_boundary):
    def run_trial(boundary):
        return TrialResult(has_crash(boundary), boundary == failing_boundary)

    with pytest.raises(CrashSweepError, match=f"boundary {failing_boundary}") as error:
        sweep_crash_boundaries(run_trial)

    assert error.value.code == "crash-changed-result"
