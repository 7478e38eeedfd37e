"""Runs a graph against a real store, with a function in place of every job.

No process starts and no job's own I/O runs, so a test can try thousands of result sequences:

    with open_test_run(tmp_path, GRAPH, config) as run:
        end = simulate_run(run, lambda job: Failure(Kind.CRASH, "exit code 1"))
        assert end.name == "incomplete"
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from relook.engine.budgets import compute_initial_limits
from relook.engine.graph import End, Graph
from relook.engine.jobs import AnyJob
from relook.engine.run import Run
from relook.engine.run_directory import RunDirectory
from relook.engine.store import Header, create_store, open_store
from relook.engine.values import Value

TEST_RUN_ID = "0000abcd"
TEST_MODE_NAME = "test"
TIMESTAMP = 0.0  # Of every row, so that equal simulations leave equal stores.


@contextmanager
def open_test_run[ConfigT: Value](
    directory: Path, graph: Graph, config: ConfigT, budgets: Mapping[str, float] | None = None
) -> Iterator[Run[ConfigT]]:
    """Open the run of `graph` in `directory`, and create its store first if there is none.

    `config` becomes `run.plan`. `budgets` overrides the graph's default limits by name; it has no
    effect on a store that already exists.
    """
    run_directory = RunDirectory(directory)
    if not run_directory.store.exists():
        directory.mkdir(parents=True, exist_ok=True)
        limits = compute_initial_limits(graph.budgets, budgets or {})
        header = Header(TEST_RUN_ID, TEST_MODE_NAME, TIMESTAMP, config, {}, limits)
        create_store(run_directory, header)
    with open_store(run_directory) as store:
        yield Run(graph, config, store)


def simulate_run(
    run: Run[Any],
    get_result: Callable[[AnyJob], object],
    select_job_key: Callable[[Sequence[str]], str] = min,
) -> End:
    """Advance `run` to a terminal state, commit it, and return that state.

    `get_result(job)` returns the result of a job of any type, questions included, or a `Failure`
    for a job with no attempts left. `select_job_key(keys)` chooses the pending job that completes
    next; pass `max` or `random.choice` to check that the order of results decides nothing.

    The budgets on edges are charged. Those that the driver charges for attempts are not.
    """
    while not isinstance(run.state, End):
        run.advance_state(TIMESTAMP)
        _reload_run(run)
        pending_jobs = run.list_pending_jobs()
        while pending_jobs:
            key = select_job_key(sorted(pending_jobs))
            job = pending_jobs.pop(key)
            pending_jobs |= run.complete_job(key, job, get_result(job), TIMESTAMP)
    run.store.commit_transaction()
    return run.state


def _reload_run(run: Run[Any]) -> None:
    """Discard what `run` holds in memory, so that only the store is left, as after a crash."""
    Run.__init__(run, run.graph, run.plan, run.store)
