"""Runs the crash sweep of `relook.testing` on a `relook` command."""

import shutil
import signal
from functools import partial
from itertools import chain, repeat

import pytest

from relook.testing.crash_sweep import (
    BoundaryKind,
    TrialResult,
    inject_crash_at,
    inject_next_crash,
    sweep_crash_boundaries,
)
from tests.support.project import Project

SHARD_COUNT = 4
shards = pytest.mark.parametrize("shard", range(SHARD_COUNT))  # Lets one sweep use several cores.
boundary_kinds = pytest.mark.parametrize("boundary_kind", BoundaryKind)


def run_crash_sweep(directory, shard, set_up, command, observe, stride=SHARD_COUNT):
    """Crash `command` at boundary `shard` and every `stride`-th after it; return the crash count.

    `set_up(project)` prepares each trial. `observe(project)` returns what must equal the baseline,
    in addition to the exit code, the calls, the spent budgets and the user's checkout.
    """
    trial_directory = None

    def run_trial(boundary):
        nonlocal trial_directory
        if trial_directory:  # It may be in memory. Only the last one can show a failure.
            shutil.rmtree(trial_directory, ignore_errors=True)
        trial_directory = directory / ("baseline" if boundary is None else f"crash-{boundary}")
        hook = None if boundary is None else partial(inject_crash_at, boundary)
        crash_count, observation = _run_to_end(trial_directory, set_up, command, observe, [hook])
        return TrialResult(crash_count > 0, observation)

    return sweep_crash_boundaries(run_trial, shard, stride)


def run_repeated_crashes(directory, boundary_kind, set_up, command, observe):
    """Crash one run of `command` at every boundary of `boundary_kind`; return the crash count.

    The other parameters are those of `run_crash_sweep`, which takes a run for each boundary.
    """
    _, expected = _run_to_end(directory / "baseline", set_up, command, observe, [])
    hooks = repeat(partial(inject_next_crash, boundary_kind, directory / "crash-markers"))
    crash_count, actual = _run_to_end(directory / "crashes", set_up, command, observe, hooks)
    assert actual == expected, f"expected: {expected!r}\nactual:   {actual!r}"
    return crash_count


def get_min_crash_count(boundary_kind, *, commit_count, launch_count):
    """Select the bound for `boundary_kind`. One crash can follow several concurrent launches."""
    is_commit = boundary_kind in (BoundaryKind.BEFORE_COMMIT, BoundaryKind.AFTER_COMMIT)
    return commit_count if is_commit else launch_count


def _run_to_end(directory, set_up, command, observe, hooks):
    """Repeat `command` in a new project until it exits. Each process gets the next of `hooks`.

    Returns the number of crashes, and the values that a crash must not change.
    """
    project = Project(directory)
    set_up(project)
    checkout = project.snapshot_checkout()

    crash_count = 0
    for hook in chain(hooks, [None]):
        result = project.run_relook(*command, before=hook)
        if result.exit_code != -signal.SIGKILL:
            break
        crash_count += 1

    assert project.snapshot_checkout() == checkout, directory
    calls = sorted((call["role"], call["name"]) for call in project.list_calls())
    spent = {name: budget["spent"] for name, budget in project.get_status()["budgets"].items()}
    del spent["hours"]
    return crash_count, (result.exit_code, calls, spent, observe(project))


def list_branch_commits(project):
    """Return each commit's tree and message. Commit ids depend on the run's start time."""
    branch = project.get_status()["branch"]
    return branch and project.run_git("log", "--format=%T %B", branch)
