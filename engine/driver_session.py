"""A driver session: the time from when a driver takes a run until it stops."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from relook.engine.budgets import validate_limits
from relook.engine.driver import Stop
from relook.engine.heartbeat import read_heartbeat, write_heartbeats
from relook.engine.log import EventType, Listener, RunLog, open_run_log
from relook.engine.run import Run
from relook.engine.run_directory import RunDirectory


def set_limits(run: Run[Any], limits: Mapping[str, float]) -> None:
    """Validate budget `limits` against the run's graph, and add them to the open transaction.

    A budget that the graph has gained since the run started gets its default limit first.
    """
    for budget in run.graph.budgets.values():
        if budget.name not in run.store.budgets.limits:
            run.store.add_budget(budget.name, budget.default)
    for name, limit in validate_limits(run.graph.budgets, limits).items():
        run.store.set_limit(name, limit)


@contextmanager
def open_driver_session(
    run_directory: RunDirectory, run: Run[Any], *listeners: Listener
) -> Iterator[RunLog]:
    """Store the start of a session and yield the run log. The caller must hold the run's lock.

    Unless the caller calls `end_driver_session`, the run's status becomes `interrupted`.
    """
    if last_alive_at := read_heartbeat(run_directory.path):
        run.store.end_interrupted_session(last_alive_at)
    run.store.begin_session(time.time())
    run.store.commit_transaction()
    with open_run_log(run_directory.log, *listeners) as log, write_heartbeats(run_directory.path):
        log.write_event(EventType.SESSION_STARTED, run=run.id, state=run.state and run.state.name)
        yield log


def end_driver_session(run: Run[Any], stop: Stop) -> None:
    run.store.end_session(time.time(), stop.status, stop.code, stop.reason)
    run.store.commit_transaction()
