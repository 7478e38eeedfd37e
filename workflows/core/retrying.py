"""Edges out of terminal states, which `resume --retry` takes."""

from collections.abc import Iterator, Sequence
from typing import Any

from relook.engine.graph import Condition, Edge, End, State
from relook.engine.run import RunView


def make_origin_condition(*states: State) -> Condition:
    """Return a condition that holds if the run entered its current state from one of `states`."""
    names = [state.name for state in states]

    def has_origin(run: RunView[Any]) -> bool:
        return run.list_visited_states()[-2] in names

    has_origin.__name__ = f"ended in {' or '.join(names)}"  # Its label in the diagram.
    return has_origin


def iter_reentry_edges(end: End, states: Sequence[State]) -> Iterator[Edge]:
    """Yield the edges that repeat whichever of `states` led to `end`."""
    for state in states:
        yield Edge(end, state, when=make_origin_condition(state))
