"""relook's engine, used as in a user's own workflow."""

import os
from typing import override

from workload import ARGUMENTS, WORKER_ARGV, print_timestamp, run_step

from relook.adapters.process.launcher import LocalLauncher
from relook.engine.budgets import Budget
from relook.engine.graph import Charge, Edge, End, Graph, State
from relook.engine.jobs import Attempt, Process
from relook.engine.ports import Command, ProcessExit
from relook.engine.run import Run
from relook.engine.shifts import run_graph
from relook.engine.values import Value

WORKER_TIMEOUT_SECONDS = 600


class Worker(Process[None, bool], name="worker"):
    number: int

    @override
    def prepare(self, context: None, attempt: Attempt) -> Command:
        run_step(self.number)
        return Command(WORKER_ARGV, ARGUMENTS.directory, os.environ, timeout=WORKER_TIMEOUT_SECONDS)

    @override
    def collect(self, context: None, attempt: Attempt, process_exit: ProcessExit) -> bool:
        return process_exit.code == 0


def record_step(run: Run[Value]) -> None:
    run_step(run.get_spent("steps"))


def create_worker_jobs(run: Run[Value]) -> list[Worker]:
    return [Worker(number=number) for number in range(ARGUMENTS.count)]


def assert_workers_passed(run: Run[Value]) -> None:
    assert run.list_results(Worker) == [True] * ARGUMENTS.count


STEP = State("step", note=record_step)
FAN_OUT = State("fan-out", create_worker_jobs, assert_workers_passed)
DONE = End("done")

if ARGUMENTS.workload == "chain":
    edge = Edge(STEP, STEP, charge=Charge("steps", spent=DONE))
else:
    edge = Edge(FAN_OUT, DONE)
graph = Graph(edge, budgets=[Budget("steps", ARGUMENTS.count - 1)])
launcher = LocalLauncher(ARGUMENTS.directory)
run_graph(graph, Value(), ARGUMENTS.directory, launcher, workers=ARGUMENTS.workers)
print_timestamp("finished")
