"""LangGraph with SqliteSaver, and a checkpoint written before each step."""

import operator
import sqlite3
import sys
from typing import Annotated, TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from workload import ARGUMENTS, DATABASE_PATH, print_timestamp, run_step, run_worker

CONFIG = {
    "configurable": {"thread_id": "run"},
    "recursion_limit": 10**6,
    "max_concurrency": ARGUMENTS.workers,
}

saver = SqliteSaver(sqlite3.connect(DATABASE_PATH, check_same_thread=False))
checkpoint = saver.get_tuple(CONFIG)
if ARGUMENTS.workload == "status":
    sys.exit(checkpoint is None)

# These imports are late so that their time does not count toward `status`.
from langgraph.graph import END, START, StateGraph  # noqa: E402
from langgraph.types import Send  # noqa: E402


class State(TypedDict):
    number: int
    exit_codes: Annotated[list[int], operator.add]


graph = StateGraph(State)
if ARGUMENTS.workload == "chain":
    graph.add_node("step", lambda state: {"number": run_step(state["number"])})
    graph.add_edge(START, "step")
    graph.add_conditional_edges(
        "step", lambda state: "step" if state["number"] < ARGUMENTS.count else END
    )
else:
    graph.add_node("work", lambda state: {"exit_codes": [run_worker(state["number"])]})
    sends = [Send("work", {"number": number}) for number in range(ARGUMENTS.count)]
    graph.add_conditional_edges(START, lambda _: sends)
initial_state = None if checkpoint else {"number": 0, "exit_codes": []}
graph.compile(checkpointer=saver).invoke(initial_state, CONFIG, durability="sync")
print_timestamp("finished")
