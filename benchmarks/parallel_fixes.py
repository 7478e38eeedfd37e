"""The wall time and check runs of 20 independent fixes, in parallel and with `--sequential`.

Workers and the check only sleep. At full size they take 3 s and 5 s, and the benchmark takes about
8 minutes. `RELOOK_BENCH_TIME_SCALE` multiplies both durations; set it to 1 for the full size.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.measurement import Measurement
from tests.support.project import Project
from tests.workflows.modes.fix.common import ADD, FIX, REPRODUCER_SCRIPT

FIX_COUNT = 20
WORKER_COUNT = 8
WORKER_SECONDS = 3
CHECK_SECONDS = 5
TIME_SCALE = float(os.environ.get("RELOOK_BENCH_TIME_SCALE", "0.1"))
SCRIPT = """
    time.sleep({worker_seconds})

    def fix(task):
        if task["findings"][0]["id"] == {breaking_id!r}:
            write_text("broken", str(len(task["broke"])))
        return repair_bugs(task)
"""


class Scenario(NamedTuple):
    title: str
    breaking_id: str | None  # The finding whose fix breaks the check, in its retry too.
    max_check_count: int
    min_speedup: float
    has_reproducers: bool = False


class RunCost(NamedTuple):
    check_count: int
    seconds: float


SCENARIOS = (
    Scenario(f"{FIX_COUNT} independent fixes", None, 3, 5),
    Scenario("The same, with one fix that breaks the check", "F15", 10, 2.5),
    Scenario(f"{FIX_COUNT} fixes, each proven by a reproducer", None, 3, 5, has_reproducers=True),
)


def run_benchmark(scratch_directory: Path) -> Iterator[Measurement]:
    # A sequential run keeps at most one core busy, and mostly sleeps, so these can overlap.
    with ThreadPoolExecutor() as pool:
        baselines = [
            pool.submit(
                _measure_run, scratch_directory / f"sequential-{index}", scenario, "--sequential"
            )
            for index, scenario in enumerate(SCENARIOS)
        ]
    for index, scenario in enumerate(SCENARIOS):
        sequential = baselines[index].result()
        parallel = _measure_run(scratch_directory / f"parallel-{index}", scenario)
        speedup = sequential.seconds / parallel.seconds
        title = f"{scenario.title}, durations scaled by {TIME_SCALE:g}"
        yield Measurement(
            f"{title}: check runs",
            f"{parallel.check_count}; `--sequential` {sequential.check_count}",
            f"at most {scenario.max_check_count}",
            parallel.check_count <= scenario.max_check_count,
        )
        # relook's own overhead does not scale, so the target applies only at full size.
        yield Measurement(
            f"{title}: wall time",
            f"{parallel.seconds:.1f} s; `--sequential` {sequential.seconds:.1f} s; {speedup:.1f}x",
            f"{scenario.min_speedup:g}x at full size",
            speedup >= scenario.min_speedup if TIME_SCALE >= 1 else None,
        )


def _measure_run(directory: Path, scenario: Scenario, *options: str) -> RunCost:
    project = Project(directory)
    project.create_change({f"module{index:02}.py": ADD for index in range(FIX_COUNT)})
    worker_seconds = WORKER_SECONDS * TIME_SCALE
    project.write_script(
        SCRIPT.format(worker_seconds=worker_seconds, breaking_id=scenario.breaking_id)
        + (REPRODUCER_SCRIPT if scenario.has_reproducers else "")
    )
    check_log = directory / "check-runs"
    check = f"echo >> {check_log}; sleep {CHECK_SECONDS * TIME_SCALE}; test ! -e broken"
    started_at = time.perf_counter()
    _run_relook(project, *FIX, *options, "--check", check, "--workers", str(WORKER_COUNT))
    seconds = time.perf_counter() - started_at

    report = json.loads(_run_relook(project, "report", "--format", "json"))
    statuses = {finding["id"]: finding["status"] for finding in report["findings"]}
    if scenario.breaking_id:
        assert statuses.pop(scenario.breaking_id) == "parked"
    assert list(statuses.values()) == ["fixed"] * (FIX_COUNT - bool(scenario.breaking_id))
    if scenario.has_reproducers:
        assert {finding["proof"] for finding in report["findings"]} == {"proven"}
    return RunCost(len(check_log.read_text().splitlines()), seconds)


def _run_relook(project: Project, *arguments: str) -> bytes:
    """Run the command in a new interpreter, as a user does, and return its stdout."""
    argv = [sys.executable, "-m", "relook", *arguments]
    return subprocess.run(
        argv, cwd=project.root, env=project.env, capture_output=True, check=False
    ).stdout
