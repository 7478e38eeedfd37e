"""How reads scale over hosts, what a cluster adds to each attempt, and the bytes that it sends.

The real Temporal server, the hosts and the driver share this machine, in a network namespace with
only loopback. So this needs Linux, and `temporal` on PATH.
"""

import json
import os
import random
import shutil
import sys
from collections.abc import Iterator
from dataclasses import astuple
from datetime import datetime
from pathlib import Path
from statistics import median

from benchmarks.measurement import Measurement
from tests.support.cluster import Cluster, TemporalServer
from tests.support.isolation import run_isolated
from tests.support.project import Project
from tests.support.warm import warm
from tests.workflows.modes.fix.common import make_partition_files

READ_COUNT = 64
READ_SECONDS = 2
SLOTS_PER_HOST = 2
HOST_COUNT = 4
MIN_SPEEDUP = 3.5
SERIAL_READ_COUNT = 12
LARGE_FILE_COUNT, LARGE_FILE_LINE_COUNT = 3000, 200
REVIEW_COMMAND = ("review", "--reviewer", "alpha", "--new", "--budget", f"calls={2 * READ_COUNT}")
_RESULTS_FILE_NAME = "results.json"


def run_benchmark(scratch_directory: Path) -> Iterator[Measurement]:
    if not (program := shutil.which("temporal")):
        yield Measurement("Reads on a cluster", "not measured; install the Temporal CLI")
        return
    argv = [sys.executable, "-m", "benchmarks.cluster", str(scratch_directory)]
    result = run_isolated(argv, scratch_directory, [Path(program).parent])
    assert result.returncode == 0, result.stdout
    rows = json.loads((scratch_directory / _RESULTS_FILE_NAME).read_text())
    yield from (Measurement(*row) for row in rows)


def _measure_attempts(project: Project, *options: object) -> list[tuple[float, float]]:
    """Run a review, and return the driver's start and end time of each attempt."""
    project.run_relook(*REVIEW_COMMAND, *options, expect=0)
    times: dict[str, list[float]] = {}
    for event in map(json.loads, project.run_relook("logs", "--json").stdout.splitlines()):
        if event.get("attempt"):
            timestamp = datetime.fromisoformat(event["at"]).timestamp()
            times.setdefault(event["attempt"], []).append(timestamp)
    return [(started_at, ended_at) for started_at, ended_at in times.values()]


def _get_child_cpu_seconds() -> float:
    """Count the processes that have been waited for, which excludes running hosts."""
    times = os.times()
    return times.children_user + times.children_system


def _measure_scaling(directory: Path) -> Iterator[Measurement]:
    project = Project(directory).create_change(make_partition_files(READ_COUNT))
    project.write_script(f"def review(task): time.sleep({READ_SECONDS}); return find_bugs(task)")
    cluster, wall_seconds = Cluster(project, "scaling"), []
    for host_count in (1, HOST_COUNT):
        while len(cluster.hosts) < host_count:
            cluster.add_host("--provider", f"alpha={SLOTS_PER_HOST}")
        cluster.wait_for_hosts()
        initial_cpu_seconds = _get_child_cpu_seconds()
        start_times, end_times = zip(*_measure_attempts(project, "--cluster"), strict=True)
        assert len(start_times) == READ_COUNT, len(start_times)
        wall_seconds.append(max(end_times) - min(start_times))
    cpu_seconds = (_get_child_cpu_seconds() - initial_cpu_seconds) / READ_COUNT
    cluster.stop_hosts()
    one_host_seconds, many_hosts_seconds = wall_seconds
    speedup = one_host_seconds / many_hosts_seconds
    yield Measurement(
        f"{READ_COUNT} reads of {READ_SECONDS} s on {HOST_COUNT} hosts against 1",
        f"{speedup:.2f}x faster ({many_hosts_seconds:.1f} s against {one_host_seconds:.1f} s)",
        f"{MIN_SPEEDUP}x",
        speedup >= MIN_SPEEDUP,
    )
    yield Measurement("Driver CPU for each read on a cluster", f"{cpu_seconds * 1000:.0f} ms")


def _measure_overhead(directory: Path) -> Iterator[Measurement]:
    project = Project(directory).create_change(make_partition_files(SERIAL_READ_COUNT))

    def measure_attempt_seconds(*options: str) -> float:
        attempts = _measure_attempts(project, "--workers", 1, *options)
        return median(ended_at - started_at for started_at, ended_at in attempts)

    local_seconds = measure_attempt_seconds()
    cluster = Cluster(project, "overhead")
    cluster.add_host("--provider", "alpha=1")
    cluster.wait_for_hosts()
    remote_seconds = measure_attempt_seconds("--cluster")
    cluster.stop_hosts()
    yield Measurement(
        "Time that a cluster adds to each attempt",
        f"{(remote_seconds - local_seconds) * 1000:.0f} ms"
        f" ({remote_seconds * 1000:.0f} ms against {local_seconds * 1000:.0f} ms locally)",
    )


def _measure_transfer(directory: Path) -> Iterator[Measurement]:
    rng = random.Random(0)
    files = {
        f"package{index % 50}/module{index}.py": "".join(
            f"VALUE_{line} = {rng.getrandbits(64)}\n" for line in range(LARGE_FILE_LINE_COUNT)
        )
        for index in range(LARGE_FILE_COUNT)
    }
    project = Project(directory).create_change({"first.py": "VALUE = 1\n"}, files)
    cluster = Cluster(project, "transfer")
    cluster.add_host("--provider", "alpha=1")
    cluster.wait_for_hosts()

    def measure_new_bytes() -> tuple[int, int]:
        """Return the size of the bundles, and of all objects, that a review adds to the store."""
        old_paths = set(cluster.store_directory.rglob("*"))
        project.run_relook(*REVIEW_COMMAND, "--cluster", expect=0)
        paths = filter(Path.is_file, set(cluster.store_directory.rglob("*")) - old_paths)
        sizes = {path: path.stat().st_size for path in paths}
        bundle_sizes = (
            size for path, size in sizes.items() if {"history", "bundles"} & {*path.parts}
        )
        return sum(bundle_sizes), sum(sizes.values())

    first_code_bytes, _ = measure_new_bytes()
    path, text = next(iter(files.items()))
    project.commit_files({path: f"{text}EXTRA = 1\n"})
    code_bytes, total_bytes = measure_new_bytes()
    cluster.stop_hosts()
    yield Measurement(
        f"Bytes sent for a second commit of a repository of {LARGE_FILE_COUNT:,} files",
        f"{code_bytes:,} of code (the first: {first_code_bytes:,}); {total_bytes:,} with prompts"
        " and results",
    )


def _write_results(scratch_directory: Path) -> None:
    warm()
    server = TemporalServer(scratch_directory)
    server.start_server()
    rows = [
        astuple(measurement)
        for measure in (_measure_overhead, _measure_transfer, _measure_scaling)
        for measurement in measure(scratch_directory / measure.__name__)
    ]
    server.kill_server()
    (scratch_directory / _RESULTS_FILE_NAME).write_text(json.dumps(rows))


if __name__ == "__main__":
    _write_results(Path(sys.argv[1]))
