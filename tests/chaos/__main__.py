"""`make chaos` runs trials of every mode in turn, until it reaches a kill count. Linux only."""

import itertools
import multiprocessing
import shutil
import sys
import tempfile
import traceback
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from pathlib import Path

import click

from tests.chaos.fault_injection import PROCESS_FAULTS
from tests.chaos.process_tree import call_in_subreaper
from tests.chaos.scenarios import SCENARIOS
from tests.chaos.trial import run_baseline, run_trial
from tests.support.warm import warm

MAX_FAILURE_COUNT = 10


@click.command()
@click.option("--kills", "kill_count", default=1000, help="Start trials until this many kills.")
@click.option("--seed", "first_seed", default=0, help="The seed of each mode's first trial.")
@click.option("--mode", "modes", multiple=True, type=click.Choice(list(SCENARIOS)))
@click.option(
    "--faults",
    "fault_count",
    default=24,
    help="Scheduled faults per trial, in addition to those that hit paused workers.",
)
@click.option("--parallel", "concurrency", default=4, help="The number of concurrent trials.")
def run_chaos(kill_count, first_seed, modes, fault_count, concurrency):
    warm()
    directory = Path(tempfile.mkdtemp(prefix="relook-chaos-")).resolve()
    counts = Counter()

    def needs_more_trials():
        return _count_kills(counts) < kill_count and counts["failures"] < MAX_FAILURE_COUNT

    with ProcessPoolExecutor(concurrency, multiprocessing.get_context("fork")) as pool:
        baselines = {
            mode: pool.submit(call_in_subreaper, run_baseline, directory / mode, mode)
            for mode in modes or SCENARIOS
        }
        trials = ((mode, seed) for seed in itertools.count(first_seed) for mode in baselines)
        running = set()
        while needs_more_trials() or running:
            while needs_more_trials() and len(running) < concurrency:
                mode, seed = next(trials)
                arguments = (directory, mode, seed, baselines[mode].result(), fault_count)
                running.add(pool.submit(_run_and_report_trial, *arguments))
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            for future in finished:
                counts += future.result()

    for name, count in sorted({"failures": 0, **counts, "kills": _count_kills(counts)}.items()):
        click.echo(f"{count:6} {name}")
    if counts["failures"]:
        sys.exit(1)
    shutil.rmtree(directory)


def _run_and_report_trial(parent_directory, mode, seed, baseline, fault_count):
    """Print the result of one trial, and return its counters. A failed trial keeps its files."""
    directory = parent_directory / f"{mode}-{seed}"
    options = f"--mode {mode} --seed {seed}"
    try:
        counts = call_in_subreaper(
            run_trial, directory, mode, seed, baseline, PROCESS_FAULTS, fault_count
        )
    except Exception:
        click.echo(f"FAILED {options}; its files are in {directory}\n{traceback.format_exc()}")
        return Counter(failures=1)
    shutil.rmtree(directory)
    click.echo(f"ok {options}: {_count_kills(counts)} kills")
    return counts


def _count_kills(counts):
    return sum(count for name, count in counts.items() if name.startswith("killed"))


if __name__ == "__main__":
    run_chaos()
