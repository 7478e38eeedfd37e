"""The result of a benchmark, and the helpers that time one."""

import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median

_STATUS_LABELS = frozendict({True: "met", False: "MISSED", None: ""})


@dataclass(frozen=True)
class Measurement:
    """One row of the table."""

    title: str
    result: str
    target: str = ""
    is_met: bool | None = None  # None if there is no target.

    def format_row(self) -> str:
        return f"| {self.title} | {self.result} | {self.target} | {_STATUS_LABELS[self.is_met]} |"


def run_interleaved[KeyT](
    round_count: int, trials: Mapping[KeyT, Callable[[], float]]
) -> dict[KeyT, float]:
    """Call each of `trials` once in each round, and return the median of each trial's results.

    Interleaving spreads any change in the machine's load over all trials.
    """
    rounds = [{key: run_trial() for key, run_trial in trials.items()} for _ in range(round_count)]
    return {key: median(results[key] for results in rounds) for key in trials}


def measure_command(*argv: object, cwd: Path | None = None) -> float:
    """Run `argv`, which must succeed, and return its wall time in seconds."""
    arguments = list(map(str, argv))
    started_at = time.perf_counter()
    subprocess.run(arguments, cwd=cwd, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started_at
