"""Checks that a run survives a driver crash at any boundary.

A boundary is the moment just before or just after a store commit or a worker launch. Boundaries
are numbered from 0, in the order in which one driver process reaches them.

    def run_trial(boundary):
        directory = create_fresh_repository()
        exit_code = run_in_subprocess(directory, boundary)  # Calls inject_crash_at(boundary).
        has_crashed = exit_code == -signal.SIGKILL
        if has_crashed:
            run_in_subprocess(directory, None)
        return TrialResult(has_crashed, read_outcome(directory))

    assert sweep_crash_boundaries(run_trial) > 0

That takes one run for each boundary. For a long run, `inject_next_crash` takes four runs in total.
"""

import itertools
import os
import signal
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from relook.adapters.process.launcher import LocalLauncher
from relook.engine.errors import RelookError
from relook.engine.store import Store


class BoundaryKind(StrEnum):
    BEFORE_COMMIT = "before-commit"
    AFTER_COMMIT = "after-commit"
    BEFORE_LAUNCH = "before-launch"
    AFTER_LAUNCH = "after-launch"


class CrashSweepError(RelookError):
    """A run that crashed and resumed ended differently from a run without a crash."""


@dataclass(frozen=True)
class TrialResult:
    """What one complete run produced."""

    has_crashed: bool  # False if the run ended before it reached the requested boundary.
    observation: object  # Whatever a crash must not change, compared with `==`.


def inject_crash_at(boundary: int) -> None:
    """Make the current process kill itself with SIGKILL when it reaches `boundary`.

    Call this in a subprocess, before the driver starts. It cannot be undone.
    """
    boundaries = itertools.count()
    _inject_crashes(lambda _kind, _name: next(boundaries) == boundary)


def inject_next_crash(kind: BoundaryKind, marker_directory: Path) -> None:
    """Make the current process kill itself at the first new boundary of `kind`.

    Each crash leaves a file in `marker_directory`, and a later process passes that boundary. So one
    run, resumed until it ends, crashes at every boundary of `kind`.
    """
    marker_directory.mkdir(exist_ok=True)
    # A commit that completes no work has the same name as the previous one.
    visit_counts: Counter[str] = Counter()

    def should_crash(reached_kind: BoundaryKind, name: str) -> bool:
        if reached_kind != kind:
            return False
        visit_counts[name] += 1
        try:
            (marker_directory / f"{name}-{visit_counts[name]}").touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    _inject_crashes(should_crash)


def _inject_crashes(should_crash: Callable[[BoundaryKind, str], bool]) -> None:
    """Call `should_crash(kind, name)` at each boundary. `name` is the same in every process."""
    commit_transaction, start_process = Store.commit_transaction, LocalLauncher.start_process

    def cross_boundary(kind: BoundaryKind, name: str) -> None:
        if should_crash(kind, name):
            os.kill(os.getpid(), signal.SIGKILL)

    def commit_with_boundaries(store: Store) -> None:
        name = _format_progress(store)
        cross_boundary(BoundaryKind.BEFORE_COMMIT, name)
        commit_transaction(store)
        cross_boundary(BoundaryKind.AFTER_COMMIT, name)

    def start_with_boundaries(
        launcher: LocalLauncher, attempt_id: str, *arguments: Any, **options: Any
    ) -> None:
        cross_boundary(BoundaryKind.BEFORE_LAUNCH, attempt_id)
        start_process(launcher, attempt_id, *arguments, **options)
        cross_boundary(BoundaryKind.AFTER_LAUNCH, attempt_id)

    setattr(Store, commit_transaction.__name__, commit_with_boundaries)
    setattr(LocalLauncher, start_process.__name__, start_with_boundaries)


def _format_progress(store: Store) -> str:
    """Return the counts of transitions, attempts and results, including the uncommitted ones."""
    transition_count = len(store.list_transitions())
    attempts, jobs = store.list_attempts(transition_count), store.list_jobs(transition_count)
    ended_count = sum(attempt.ended_at is not None for attempt in attempts)
    completed_count = sum(job.completed_at is not None for job in jobs)
    return f"{transition_count}-{len(attempts)}-{ended_count}-{completed_count}"


def sweep_crash_boundaries(
    run_trial: Callable[[int | None], TrialResult], first_boundary: int = 0, stride: int = 1
) -> int:
    """Compare a crash at each boundary with a baseline, and return the number of crashes.

    `run_trial(boundary)` starts a fresh run that crashes at `boundary`, and resumes it to its end.
    For the baseline, `boundary` is None and the run must not crash. The sweep tries
    `first_boundary`, then every `stride`-th after it, and stops at the first trial that ends
    without a crash. To use N cores, run N sweeps with `stride=N` and first boundaries 0 to N - 1.

    Raises `CrashSweepError` for the first observation that differs from the baseline's.
    """
    baseline = run_trial(None)
    crash_count = 0
    while True:
        boundary = first_boundary + crash_count * stride
        trial = run_trial(boundary)
        if trial.observation != baseline.observation:
            raise CrashSweepError(
                f"the trial for boundary {boundary} differs from the baseline\n"
                f"expected: {baseline.observation!r}\n"
                f"actual:   {trial.observation!r}",
                code="crash-changed-result",
            )
        if not trial.has_crashed:
            return crash_count
        crash_count += 1
