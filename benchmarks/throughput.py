"""Durable transitions a second, and the time that the engine adds to each worker."""

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.engines import BURR, BURR_WAL, DBOS, DBOS_WAL, LANGGRAPH, RELOOK, SQLITE, Engine
from benchmarks.measurement import Measurement, measure_command, run_interleaved

DEFAULT_PEERS = (LANGGRAPH, BURR, DBOS)  # With their default settings.
OTHER_ENGINES = (*DEFAULT_PEERS, BURR_WAL, DBOS_WAL, SQLITE)

TRANSITION_COUNT = 2000
LAUNCH_COUNT = 100
ROUND_COUNT = 5

MIN_DEFAULT_PEER_SPEEDUP = 2
MAX_OVERHEAD_RATIO = 3  # To the start of a bare interpreter.


def run_benchmark(scratch_directory: Path) -> Iterator[Measurement]:
    yield _measure_transition_rate(scratch_directory)
    yield _measure_worker_overhead(scratch_directory)


def _measure_transition_rate(scratch_directory: Path) -> Measurement:
    trials = {
        engine: partial(
            _measure_run, engine, scratch_directory, "chain", "--count", TRANSITION_COUNT
        )
        for engine in (RELOOK, *OTHER_ENGINES)
    }
    seconds = run_interleaved(ROUND_COUNT, trials)
    rates = {engine: TRANSITION_COUNT / seconds[engine] for engine in seconds}
    default_speedup = rates[RELOOK] / max(rates[peer] for peer in DEFAULT_PEERS)
    wal_speedup = rates[RELOOK] / rates[BURR_WAL]
    other_rates = ", ".join(f"{engine.name} {rates[engine]:,.0f}" for engine in OTHER_ENGINES)
    return Measurement(
        "Durable transitions a second",
        f"{rates[RELOOK]:,.0f}, or {default_speedup:.1f}x the best peer with default settings and"
        f" {wal_speedup:.2f}x {BURR_WAL.name} ({other_rates})",
        f"{MIN_DEFAULT_PEER_SPEEDUP}x the best with default settings; ahead of {BURR_WAL.name}",
        default_speedup >= MIN_DEFAULT_PEER_SPEEDUP and wal_speedup > 1,
    )


def _measure_worker_overhead(scratch_directory: Path) -> Measurement:
    serial_arguments = ("fanout", "--count", LAUNCH_COUNT, "--workers", 1)
    seconds = run_interleaved(
        ROUND_COUNT,
        {
            "supervised": partial(_measure_run, RELOOK, scratch_directory, *serial_arguments),
            "direct": partial(_measure_launches, "sh", "-c", ":"),
            "interpreter": partial(_measure_launches, sys.executable, "-I", "-S", "-c", "pass"),
        },
    )
    overhead_ms = 1e3 * (seconds["supervised"] - seconds["direct"]) / LAUNCH_COUNT
    interpreter_ms = 1e3 * seconds["interpreter"] / LAUNCH_COUNT
    ratio = overhead_ms / interpreter_ms
    return Measurement(
        "Overhead per worker",
        f"{ratio:.1f}x ({overhead_ms:.1f} ms against {interpreter_ms:.1f} ms)",
        f"under {MAX_OVERHEAD_RATIO}x `python -I -S -c pass`",
        ratio < MAX_OVERHEAD_RATIO,
    )


def _measure_run(engine: Engine, scratch_directory: Path, workload: str, *options: object) -> float:
    """Return the seconds from the first step of a new run to its end."""
    timestamps = engine.run_driver(workload, tempfile.mkdtemp(dir=scratch_directory), *options)
    return timestamps["finished"] - timestamps["first_step"]


def _measure_launches(*argv: str) -> float:
    return sum(measure_command(*argv) for _ in range(LAUNCH_COUNT))
