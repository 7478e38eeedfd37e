"""`run_graph`, which runs a user's own graph. The module's name is part of the public API."""

import os
import time
from collections.abc import Mapping
from pathlib import Path

from relook.engine.budgets import compute_initial_limits
from relook.engine.driver import Driver, DriverConfig, Stop
from relook.engine.driver_session import end_driver_session, open_driver_session, set_limits
from relook.engine.errors import InvalidRequestError
from relook.engine.graph import Graph, State
from relook.engine.jobs import Process
from relook.engine.launcher_executor import LauncherExecutor
from relook.engine.log import EventType
from relook.engine.ports import Launcher
from relook.engine.run import Run
from relook.engine.run_directory import RunDirectory
from relook.engine.store import Header, create_store, open_store
from relook.engine.values import Value

OWN_MODE_NAME = "own"


def run_graph(
    graph: Graph,
    plan: Value,
    folder: Path,
    launcher: Launcher,
    *,
    world: object = None,
    workers: int = 4,
    budgets: Mapping[str, float] | None = None,
) -> tuple[Stop, State | None]:
    """Start a run of `graph` in the directory `folder`, or resume the one that is there.

    `world` is passed to each job, `workers` is the number of jobs that run at once, and `budgets`
    has limits by name. Returns why the run stopped, and its current state. Raises
    `InvalidRequestError` if the directory has a run with another `plan`.
    """
    run_directory = RunDirectory(folder.resolve())
    run_directory.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    with run_directory.acquire_lock():
        if not run_directory.exists():
            _create_run(run_directory, graph, plan)
        run_directory.drain_file.unlink(missing_ok=True)
        with open_store(run_directory) as store:
            if store.header.plan != plan.model_dump_json():
                raise InvalidRequestError(
                    f"{run_directory.path} has a run with a different plan; use another directory",
                    code="plan-mismatch",
                )
            run = Run(graph, plan, store)
            set_limits(run, budgets or {})
            with open_driver_session(run_directory, run) as log:
                executor = LauncherExecutor(launcher)
                config = DriverConfig(world, executor, log, run_directory.drain_file, workers)
                stop = Driver(run, config).drive_run()
                end_driver_session(run, stop)
                log.write_event(EventType.SESSION_ENDED, status=stop.status, reason=stop.reason)
            return stop, run.state


def _create_run(run_directory: RunDirectory, graph: Graph, plan: Value) -> None:
    header = Header(
        id=os.urandom(4).hex(),
        mode=OWN_MODE_NAME,
        created_at=time.time(),
        plan=plan,
        labels={"repository": str(Path.cwd()), "target": type(plan).__name__, "branch": None},
        limits={Process.retry_budget: 0} | compute_initial_limits(graph.budgets, {}),
    )
    create_store(run_directory, header)
