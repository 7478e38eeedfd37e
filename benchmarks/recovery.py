"""The cost of a `kill -9`: while workers are running, and late in a long run."""

import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.engines import BURR_WAL, DBOS_WAL, LANGGRAPH, RELOOK, Engine
from benchmarks.measurement import Measurement, run_interleaved

PEERS = (BURR_WAL, LANGGRAPH, DBOS_WAL)
ENGINES = (RELOOK, *PEERS)

WORKER_COUNT = 8
WORKER_SECONDS = 3.0
KILL_DELAY_SECONDS = 1.5  # After the first worker starts.
KILL_ROUND_COUNT = 3
LAUNCH_POLL_INTERVAL_SECONDS = 0.002

EARLY_TRANSITION = 5
LATE_TRANSITION = 5000
RESUME_ROUND_COUNT = 5
MAX_LATE_RESUME_RATIO = 1.2  # To a resume at `EARLY_TRANSITION`.


class KillCost(NamedTuple):
    relaunch_count: int
    lost_seconds: float  # The run's time beyond that of one worker.


def run_benchmark(scratch_directory: Path) -> Iterator[Measurement]:
    yield from _measure_kill_cost(scratch_directory)
    yield _measure_resume_time(scratch_directory)


def _measure_kill_cost(scratch_directory: Path) -> Iterator[Measurement]:
    costs: dict[Engine, list[KillCost]] = {engine: [] for engine in ENGINES}
    for _ in range(KILL_ROUND_COUNT):
        for engine in ENGINES:
            costs[engine].append(_kill_and_resume(engine, scratch_directory))

    counts = {engine: max(cost.relaunch_count for cost in costs[engine]) for engine in ENGINES}
    yield Measurement(
        f"Workers launched again after `kill -9` with {WORKER_COUNT} in flight",
        f"{counts[RELOOK]} ({_format_peer_values(counts, 'd')})",
        "0",
        counts[RELOOK] == 0,
    )
    seconds = {engine: median(cost.lost_seconds for cost in costs[engine]) for engine in ENGINES}
    yield Measurement(
        "Time lost to that kill",
        f"{seconds[RELOOK]:.2f} s ({_format_peer_values(seconds, '.2f')})",
        "under half of the best peer's",
        seconds[RELOOK] < min(seconds[peer] for peer in PEERS) / 2,
    )


def _measure_resume_time(scratch_directory: Path) -> Measurement:
    cases = [*((engine, LATE_TRANSITION) for engine in ENGINES), (RELOOK, EARLY_TRANSITION)]
    trials = {case: _create_resume_trial(*case, scratch_directory) for case in cases}
    seconds_by_case = run_interleaved(RESUME_ROUND_COUNT, trials)
    seconds = {engine: seconds_by_case[engine, LATE_TRANSITION] for engine in ENGINES}
    late_ratio = seconds[RELOOK] / seconds_by_case[RELOOK, EARLY_TRANSITION]
    is_ahead = all(seconds[RELOOK] < seconds[peer] for peer in (LANGGRAPH, BURR_WAL))
    return Measurement(
        f"Resume at transition {LATE_TRANSITION:,}",
        f"{seconds[RELOOK]:.3f} s, {late_ratio:.2f}x that at transition {EARLY_TRANSITION}"
        f" ({_format_peer_values(seconds, '.3f')})",
        f"within {MAX_LATE_RESUME_RATIO}x; ahead of {LANGGRAPH.name} and of {BURR_WAL.name}",
        late_ratio <= MAX_LATE_RESUME_RATIO and is_ahead,
    )


def _format_peer_values(values: Mapping[Engine, float], format_spec: str) -> str:
    return ", ".join(f"{peer.name} {values[peer]:{format_spec}}" for peer in PEERS)


def _kill_and_resume(engine: Engine, scratch_directory: Path) -> KillCost:
    directory = Path(tempfile.mkdtemp(dir=scratch_directory))
    launch_log = directory / "launches"  # Each launch appends one byte.
    launch_log.touch()
    script = f"echo >> '{launch_log}'; sleep {WORKER_SECONDS}"
    arguments = ("fanout", directory / "run", "--count", WORKER_COUNT, "--script", script)
    with engine.start_driver(*arguments) as driver:
        while not launch_log.stat().st_size:
            assert driver.poll() is None, f"{engine.name} exited before it launched a worker"
            time.sleep(LAUNCH_POLL_INTERVAL_SECONDS)
        started_at = time.time()
        time.sleep(KILL_DELAY_SECONDS)
        driver.kill()
    finished_at = engine.run_driver(*arguments)["finished"]
    return KillCost(
        relaunch_count=launch_log.stat().st_size - WORKER_COUNT,
        lost_seconds=finished_at - started_at - WORKER_SECONDS,
    )


def _create_resume_trial(
    engine: Engine, transition: int, scratch_directory: Path
) -> Callable[[], float]:
    """Kill a run at `transition`, and return a function that times a resume to its first step.

    Each resume is killed in the same step, so every call starts from the same store.
    """
    directory = tempfile.mkdtemp(dir=scratch_directory)
    arguments = ("chain", directory, "--count", 2 * LATE_TRANSITION, "--kill-at", transition)
    engine.run_driver(*arguments)

    def measure_resume() -> float:
        timestamps = engine.run_driver(*arguments)
        return timestamps["first_step"] - timestamps["spawned"]

    return measure_resume
