"""A panel's wall time, with the real driver, store and graph, and workers on a simulated clock."""

import heapq
import random
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import median
from types import SimpleNamespace
from typing import NamedTuple, override

from benchmarks.measurement import Measurement
from relook.engine.driver import Driver, DriverConfig
from relook.engine.execution import ExecutionResult
from relook.engine.jobs import AnyJob
from relook.engine.log import open_run_log
from relook.engine.run import Run
from relook.engine.scheduler import QueuedJob
from relook.engine.status import Code
from relook.testing.simulator import open_test_run
from relook.workflows.findings.verdicts import Verdict
from relook.workflows.modes.panel.clustering import Cluster, ClusterCandidates
from relook.workflows.modes.panel.config import SLOTS, PanelConfig
from relook.workflows.modes.panel.descriptions import DescribeDefects
from relook.workflows.modes.panel.graph import GRAPH
from relook.workflows.modes.panel.mode import MODE
from relook.workflows.modes.panel.planning import ComputeScope
from relook.workflows.modes.panel.probe import Capabilities, Probe
from relook.workflows.modes.panel.reviewer import FindDefects
from relook.workflows.modes.panel.verifier import Verify
from relook.workflows.review.verifier import VerificationResult
from tests.workflows.modes.panel.simulation import (
    make_config,
    make_finding,
    make_reader_result,
    make_scope,
)

PARTITION_COUNT = 40
WORKER_COUNT = 8
SEED_COUNT = 21
# By the name of a stage. The names also seed the latencies, so renaming one changes the results.
MEDIAN_LATENCY_SECONDS = frozendict(Read=600, Verify=300, Probe=300, Cluster=60, WriteUp=60)
# The clock is simulated, so time spent waiting for a disk would measure nothing.
MEMORY_DIRECTORY = Path("/dev/shm")

MAX_LOWER_BOUND_RATIO = 1.15


class Scenario(NamedTuple):
    """A panel with default options. `is_sandboxed` describes its providers."""

    is_sandboxed: bool
    runnable_fraction: float  # The share of batches that propose a command.
    min_speedup: float | None = None  # Over a schedule with a barrier between stages.


SCENARIOS = (
    Scenario(is_sandboxed=True, runnable_fraction=1.0, min_speedup=3),
    Scenario(is_sandboxed=False, runnable_fraction=0.3, min_speedup=2.5),
    Scenario(is_sandboxed=False, runnable_fraction=1.0),
)


class SimulatedWorkers:
    """Each reader raises one finding. A job's latency depends only on the seed and on its unit."""

    def __init__(self, seed: int, runnable_fraction: float) -> None:
        self._seed = seed
        partitions = make_scope(PARTITION_COUNT).partitions
        units = [f"{partition.id}-{slot}1" for partition in partitions for slot in "AB"]
        runnable_count = round(runnable_fraction * len(units))
        self._runnable_units = set(random.Random(seed).sample(units, runnable_count))
        self._read_seconds = {unit: self._sample_latency("Read", unit) for unit in units}
        self._verify_seconds = {unit: self._sample_latency("Verify", unit) for unit in units}
        self._probe_seconds = self._sample_latency("Probe", "")
        self._final_stage_seconds: dict[str, list[float]] = {"Cluster": [], "WriteUp": []}

    def simulate_job(self, job: AnyJob) -> tuple[float, object]:
        """Return the latency of `job` in seconds, and its result."""
        match job:
            case ComputeScope():
                return 0, make_scope(PARTITION_COUNT)
            case Probe():
                return self._probe_seconds, Capabilities()
            case FindDefects():
                is_runnable = job.unit in self._runnable_units
                finding = make_finding(job.files[0], 1, is_runnable, failure=job.unit)
                return self._read_seconds[job.unit], make_reader_result(finding)
            case Verify(findings=[candidate]):
                verdicts = {candidate.id: Verdict(status="confirmed_by_reading")}
                return self._verify_seconds[candidate.origin], VerificationResult(verdicts=verdicts)
            case ClusterCandidates():
                cluster = Cluster(members=[candidate.id for candidate in job.candidates])
                return self._record_final_job("Cluster", job.unit), [cluster]
            case DescribeDefects():
                return self._record_final_job("WriteUp", job.unit), []
        raise AssertionError(f"no result is simulated for the job {job.label}")

    def compute_barrier_seconds(self) -> float:
        """Return the time of the original schedule: all reads, then one verification at a time."""
        read_seconds = compute_makespan([self._probe_seconds, *self._read_seconds.values()])
        return read_seconds + sum(self._verify_seconds.values()) + self._compute_final_seconds()

    def compute_lower_bound_seconds(self, *, is_serial: bool) -> float:
        reads, verifications = self._read_seconds, self._verify_seconds
        total_seconds = self._probe_seconds + sum(reads.values()) + sum(verifications.values())
        longest_chain_seconds = max(reads[unit] + verifications[unit] for unit in reads)
        # This assumes that every read starts at once.
        serial_seconds = self._probe_seconds
        for unit in sorted(self._runnable_units if is_serial else (), key=reads.__getitem__):
            serial_seconds = max(serial_seconds, reads[unit]) + verifications[unit]
        sweep_seconds = max(total_seconds / WORKER_COUNT, serial_seconds, longest_chain_seconds)
        return sweep_seconds + self._compute_final_seconds()

    def _compute_final_seconds(self) -> float:
        """Return the time of clustering and write-ups, which is the same in every schedule."""
        return sum(map(compute_makespan, self._final_stage_seconds.values()))

    def _record_final_job(self, stage: str, unit: str) -> float:
        seconds = self._sample_latency(stage, unit)
        self._final_stage_seconds[stage].append(seconds)
        return seconds

    def _sample_latency(self, stage: str, unit: str) -> float:
        rng = random.Random(f"{self._seed} {stage} {unit}")
        return MEDIAN_LATENCY_SECONDS[stage] * rng.lognormvariate(0, 1)


def compute_makespan(latencies: Iterable[float]) -> float:
    """Return the time in which `WORKER_COUNT` workers finish jobs that are all ready."""
    finish_times = [0.0] * WORKER_COUNT
    for seconds in latencies:
        heapq.heapreplace(finish_times, finish_times[0] + seconds)
    return max(finish_times)


class SimulatedDriver(Driver):
    """Replaces only launching and waiting, so the real scheduler decides when each job starts."""

    def __init__(
        self, run: Run[PanelConfig], config: DriverConfig, workers: SimulatedWorkers
    ) -> None:
        super().__init__(run, config)
        self.elapsed_seconds = 0.0
        self._workers = workers
        self._completions: list[tuple[float, str, QueuedJob, ExecutionResult]] = []  # A heap.

    @override
    def _start_job_thread(self, queued: QueuedJob) -> None:
        seconds, result = self._workers.simulate_job(queued.job)
        completion = (self.elapsed_seconds + seconds, queued.key, queued, ExecutionResult(result))
        heapq.heappush(self._completions, completion)

    @override
    def _wait_for_event(self) -> None:
        self.elapsed_seconds, _, queued, result = heapq.heappop(self._completions)
        self._handle_job_result(queued, result)


class Ratios(NamedTuple):
    speedup: float
    lower_bound_ratio: float


def simulate_panel(run_directory: Path, seed: int, scenario: Scenario) -> Ratios:
    workers = SimulatedWorkers(seed, scenario.runnable_fraction)
    config = make_config(isolated_slots=SLOTS if scenario.is_sandboxed else ())
    with (
        open_test_run(run_directory, GRAPH, config) as run,
        open_run_log(run_directory / "log.jsonl") as log,
    ):
        driver_config = DriverConfig(
            context=SimpleNamespace(config=run.plan, fallbacks={}),
            executor=None,
            log=log,
            drain_file=run_directory / "drain",
            worker_count=WORKER_COUNT,
            group_limits=MODE.get_group_limits(config),
        )
        driver = SimulatedDriver(run, driver_config, workers)
        stop = driver.drive_run()
    assert stop.code == Code.PASSED, stop
    lower_bound_seconds = workers.compute_lower_bound_seconds(is_serial=not scenario.is_sandboxed)
    return Ratios(
        speedup=workers.compute_barrier_seconds() / driver.elapsed_seconds,
        lower_bound_ratio=driver.elapsed_seconds / lower_bound_seconds,
    )


def run_benchmark(scratch_directory: Path) -> Iterator[Measurement]:
    parent_directory = MEMORY_DIRECTORY if MEMORY_DIRECTORY.is_dir() else scratch_directory
    for scenario in SCENARIOS:
        with tempfile.TemporaryDirectory(dir=parent_directory) as directory:
            samples = [
                simulate_panel(Path(directory, str(seed)), seed, scenario)
                for seed in range(SEED_COUNT)
            ]
        speedup = median(sample.speedup for sample in samples)
        bound_ratio = median(sample.lower_bound_ratio for sample in samples)
        providers = "sandboxed" if scenario.is_sandboxed else "unsandboxed"
        title = (
            f"Panel wall time, {providers}, {scenario.runnable_fraction:.0%} of batches runnable"
        )
        result = f"{speedup:.2f}x faster; {bound_ratio:.2f}x the lower bound"
        if scenario.min_speedup:
            target = f"{scenario.min_speedup}x; within {MAX_LOWER_BOUND_RATIO}x"
            is_met = speedup >= scenario.min_speedup and bound_ratio <= MAX_LOWER_BOUND_RATIO
            yield Measurement(title, result, target, is_met)
        else:
            yield Measurement(title, result)
