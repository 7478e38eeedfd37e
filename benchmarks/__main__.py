"""`python -m benchmarks [NAME]...` prints a Markdown table, and exits 1 if a target is missed.

To add a benchmark, write a module with this function, and add its name to `BENCHMARK_NAMES`:

    def run_benchmark(scratch_directory: Path) -> Iterable[Measurement]
"""

import os
import platform
import sys
import tempfile
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

BENCHMARK_NAMES = (
    "recovery",
    "repeated_turns",
    "throughput",
    "footprint",
    "panel_wall_time",
    "parallel_fixes",
    "planning",
    "context_speed",
    "review_cache",
    "scaling",
    "cluster",
    "model_usage",
)


def main(names: Sequence[str]) -> int:
    """Run the benchmarks in `names`, or all if it is empty, and return the exit code."""
    if unknown_names := set(names).difference(BENCHMARK_NAMES):
        choices = ", ".join(BENCHMARK_NAMES)
        sys.exit(f"there is no benchmark {min(unknown_names)!r}; choose from {choices}")
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    print("| Benchmark | Measured | Target | |\n|---|---|---|---|")
    has_missed_target = False
    for name in names or BENCHMARK_NAMES:
        module = import_module(f"benchmarks.{name}")
        with tempfile.TemporaryDirectory() as scratch_directory:
            for measurement in module.run_benchmark(Path(scratch_directory).resolve()):
                print(measurement.format_row(), flush=True)
                has_missed_target |= measurement.is_met is False
    return int(has_missed_target)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
