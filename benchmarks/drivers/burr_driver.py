"""Apache Burr with SQLitePersister, and no tracker."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from burr.core import ApplicationBuilder, Result, State, action, default, when
from burr.core.parallelism import MapStates
from burr.core.persistence import SQLitePersister
from workload import ARGUMENTS, DATABASE_PATH, print_timestamp, run_step, run_worker


@action(reads=["number"], writes=["number"])
def advance_chain(state: State[Any]) -> State[Any]:
    return state.update(number=run_step(state["number"]))


@action(reads=["number"], writes=["exit_code"])
def execute_worker(state: State[Any]) -> State[Any]:
    return state.update(exit_code=run_worker(state["number"]))


class FanOut(MapStates):
    reads = writes = ["number"]

    def action(self, state: State[Any], inputs: Any) -> Any:
        return execute_worker

    def states(self, state: State[Any], context: Any, inputs: Any) -> Iterator[State[Any]]:
        return (state.update(number=number) for number in range(ARGUMENTS.count))

    def reduce(self, state: State[Any], results: Any) -> State[Any]:
        return state.update(number=len([result["exit_code"] for result in results]))


persister = SQLitePersister(
    str(DATABASE_PATH), connect_kwargs={"check_same_thread": False, "timeout": 30}
)
persister.initialize()
(
    ApplicationBuilder()
    .with_actions(
        work=advance_chain if ARGUMENTS.workload == "chain" else FanOut(), end=Result("number")
    )
    .with_transitions(("work", "end", when(number=ARGUMENTS.count)), ("work", "work", default))
    .with_identifiers(app_id="run")
    .initialize_from(persister, True, default_state={"number": 0}, default_entrypoint="work")
    .with_state_persister(persister)
    .with_parallel_executor(lambda: ThreadPoolExecutor(ARGUMENTS.workers))
    .build()
    .run(halt_after=["end"])
)
print_timestamp("finished")
