"""The driver's memory and idle CPU, and the time of `relook status`, with real workers."""

import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from benchmarks.engines import LANGGRAPH, RELOOK
from benchmarks.measurement import Measurement, measure_command, run_interleaved

LARGE_JOB_COUNT = 10_000
SMALL_JOB_COUNT = 8
IDLE_SECONDS = 10
MEMORY_POLL_INTERVAL_SECONDS = 0.02
STATUS_ROUND_COUNT = 21

MAX_MEMORY_MEGABYTES = 200
MAX_IDLE_CPU_FRACTION = 0.005
MIN_STATUS_SPEEDUP = 2  # Over LangGraph.
MAX_STATUS_IMPORT_RATIO = 2.5  # To an interpreter that only imports click and sqlite3.


def run_benchmark(scratch_directory: Path) -> Iterator[Measurement]:
    large_run, small_run = scratch_directory / "large", scratch_directory / "small"
    megabytes, cpu_fraction = _measure_peak_megabytes(large_run), _measure_idle_cpu(small_run)
    yield Measurement(
        f"Driver memory at {LARGE_JOB_COUNT:,} jobs",
        f"{megabytes:.0f} MB; {cpu_fraction:.2%} of a core while it waits for"
        f" {SMALL_JOB_COUNT} workers",
        f"under {MAX_MEMORY_MEGABYTES} MB; no CPU",
        megabytes < MAX_MEMORY_MEGABYTES and cpu_fraction < MAX_IDLE_CPU_FRACTION,
    )
    yield _measure_status(small_run, large_run, scratch_directory / "peer")


def _measure_status(small_run: Path, large_run: Path, peer_run: Path) -> Measurement:
    LANGGRAPH.run_driver("chain", peer_run, "--count", 10)
    measure_status = partial(measure_command, Path(sys.executable).with_name("relook"), "status")
    seconds = run_interleaved(
        STATUS_ROUND_COUNT,
        {
            "small": partial(measure_status, small_run),
            "large": partial(measure_status, large_run),
            "peer": partial(measure_command, *LANGGRAPH.build_argv("status", peer_run)),
            "imports": partial(measure_command, sys.executable, "-c", "import click, sqlite3"),
        },
    )
    own_seconds = max(seconds["small"], seconds["large"])
    speedup, import_ratio = seconds["peer"] / own_seconds, own_seconds / seconds["imports"]
    labels = {name: f"{value * 1e3:.0f} ms" for name, value in seconds.items()}
    return Measurement(
        "Cold `relook status`",
        f"{speedup:.1f}x faster than LangGraph ({labels['small']} at {SMALL_JOB_COUNT} jobs and"
        f" {labels['large']} at {LARGE_JOB_COUNT:,}, against {labels['peer']});"
        f" {import_ratio:.1f}x `import click, sqlite3` ({labels['imports']})",
        f"{MIN_STATUS_SPEEDUP}x faster; within {MAX_STATUS_IMPORT_RATIO}x",
        speedup >= MIN_STATUS_SPEEDUP and import_ratio <= MAX_STATUS_IMPORT_RATIO,
    )


def _measure_peak_megabytes(run_directory: Path) -> float:
    peak_bytes = 0
    driver = RELOOK.start_driver("fanout", run_directory, "--count", LARGE_JOB_COUNT)
    with driver, suppress(psutil.NoSuchProcess):
        while driver.poll() is None:
            peak_bytes = max(peak_bytes, psutil.Process(driver.pid).memory_info().rss)
            time.sleep(MEMORY_POLL_INTERVAL_SECONDS)
    assert driver.returncode == 0, f"the driver exited with {driver.returncode}"
    return peak_bytes / 1e6


def _measure_idle_cpu(run_directory: Path) -> float:
    """Return the fraction of one core that the driver uses while its workers sleep."""
    options = ("--count", SMALL_JOB_COUNT, "--script", f"sleep {IDLE_SECONDS + 3}")
    with RELOOK.start_driver("fanout", run_directory, *options) as driver:
        assert driver.stdout
        driver.stdout.readline()  # The timestamp of the first launch.
        time.sleep(1)  # The other launches finish.
        process = psutil.Process(driver.pid)
        initial_cpu_seconds = _get_cpu_seconds(process)
        time.sleep(IDLE_SECONDS)
        cpu_seconds = _get_cpu_seconds(process) - initial_cpu_seconds
        driver.communicate()
    return cpu_seconds / IDLE_SECONDS


def _get_cpu_seconds(process: psutil.Process) -> float:
    cpu_times = process.cpu_times()
    return cpu_times.user + cpu_times.system
