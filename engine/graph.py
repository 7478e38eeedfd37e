"""A workflow as data: its states, and one table of the edges between them.

The functions of states and edges take the run, as a `RunView`. They do no I/O.
"""

import graphlib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

from relook.engine.budgets import GLOBAL_BUDGETS, Budget
from relook.engine.errors import RelookError
from relook.engine.jobs import AnyJob
from relook.engine.status import Code

# A condition holds if it returns a truthy value. A string also becomes the transition's reason.
Condition = Callable[[Any], object]
ProgressLabels = Mapping[str, str | int | list[str]]


@dataclass(frozen=True, eq=False)
class State:
    """A node of a graph. `name` is stored, so renaming it needs a migration.

    `work` returns the jobs to queue on entry. Once they and their follow-ups have completed,
    `note` saves the records that later states need.
    """

    name: str
    work: Callable[[Any], Sequence[AnyJob]] | None = None
    note: Callable[[Any], None] | None = None


@dataclass(frozen=True, eq=False)
class End(State):
    """A terminal state: the run finishes with `code` once the state's jobs have completed.

    An edge from it is taken only at the user's request.
    """

    _: KW_ONLY
    code: Code = Code.FAILED  # A pass must be declared explicitly.


@dataclass(frozen=True)
class Charge:
    """Makes an edge cost units of `budget`. With too few left, the run goes to `spent` instead."""

    budget: str
    spent: State
    advice: str = ""  # Appended to the reason of a transition to `spent`.
    count: Callable[[Any], int] | None = None  # Returns the number of units. The minimum is 1.


@dataclass(frozen=True)
class Edge:
    """Of a state's edges, the first whose `when` holds is taken. The last has no `when`."""

    source: State | tuple[State, ...]
    target: State
    _: KW_ONLY
    when: Condition | None = None
    charge: Charge | None = None

    @property
    def sources(self) -> tuple[State, ...]:
        return self.source if isinstance(self.source, tuple) else (self.source,)


class Transition(NamedTuple):
    state: State
    reason: str = ""


class DiagramEdge(NamedTuple):
    """One path from a state to another. An `Edge` with a charge makes two."""

    source: State
    target: State
    label: str
    is_bounded: bool  # It costs a budget, or needs a request from the user.


class GraphError(RelookError):
    """A graph's declaration is invalid."""


class Graph:
    """A validated table of edges. The run starts at the source of the first edge.

    `progress` returns a few short labels, which are stored with each transition for `status` to
    show. Raises `GraphError` for a state that is unreachable or has no outgoing edge, and for a
    cycle that no budget bounds.
    """

    def __init__(
        self,
        *edges: Edge,
        budgets: Sequence[Budget] = (),
        progress: Callable[[Any], ProgressLabels] | None = None,
    ) -> None:
        self.progress = progress
        self.budgets = {budget.name: budget for budget in budgets}
        for budget in GLOBAL_BUDGETS:
            self.budgets.setdefault(budget.name, budget)
        self.start = edges[0].sources[0]
        self.edges: dict[State, list[Edge]] = {}
        for edge in edges:
            for source in edge.sources:  # Diagrams order the states by their last edge.
                self.edges[source] = [*self.edges.pop(source, []), edge]
        targets = (edge.target for edge in self.list_diagram_edges())
        states = sorted(dict.fromkeys([*self.edges, *targets]), key=lambda s: isinstance(s, End))
        self.states = {state.name: state for state in states}
        _validate_unique_names(states)
        self._validate_edges()
        self._validate_reachability()
        self._validate_cycles()

    def choose_transition(self, source: State, run: object) -> tuple[Transition, Charge | None]:
        """Return the transition from `source` whose condition holds for `run`, and its charge."""
        *conditional_edges, default_edge = self.edges[source]
        for edge in conditional_edges:
            if edge.when and (value := edge.when(run)):
                reason = value if isinstance(value, str) else ""
                return Transition(edge.target, reason), edge.charge
        return Transition(default_edge.target), default_edge.charge

    def can_leave(self, source: State, run: object) -> bool:
        """Return whether an edge from `source` applies. Only an `End` may have none that does."""
        return any(not edge.when or edge.when(run) for edge in self.edges.get(source, ()))

    def list_diagram_edges(self) -> list[DiagramEdge]:
        return [
            diagram_edge
            for source, edges in self.edges.items()
            for edge in edges
            for diagram_edge in _expand_edge(source, edge)
        ]

    def mermaid(self) -> str:
        """Return the graph as a Mermaid state diagram."""
        ids = {state: re.sub(r"\W", "", state.name.title()) for state in self.states.values()}
        lines = ["stateDiagram-v2", *(f'state "{state.name}" as {ids[state]}' for state in ids)]
        lines.append(f"[*] --> {ids[self.start]}")
        for source, target, label, _ in self.list_diagram_edges():
            lines.append(f"{ids[source]} --> {ids[target]}" + (f": {label}" if label else ""))
        lines += [f"{ids[state]} --> [*]" for state in ids if isinstance(state, End)]
        return "\n    ".join(dict.fromkeys(lines))

    def _validate_edges(self) -> None:
        for name, state in self.states.items():
            edges = self.edges.get(state, [])
            if not edges and not isinstance(state, End):
                raise GraphError(
                    f"the state {name} has no outgoing edge; add one, or make it an End",
                    code="state-without-edge",
                )
            default_edges = [edge for edge in edges if not edge.when]
            if default_edges != edges[-1:] and (default_edges or not isinstance(state, End)):
                raise GraphError(
                    f"the last edge from {name}, and no other, must have no `when`",
                    code="invalid-default-edge",
                )
            for budget in (edge.charge.budget for edge in edges if edge.charge):
                if budget not in self.budgets or self.budgets[budget].default is None:
                    raise GraphError(
                        f"an edge from {name} charges {budget!r}; declare it, with a default",
                        code="undeclared-budget",
                    )

    def _validate_reachability(self) -> None:
        reached, edges = {self.start}, self.list_diagram_edges()
        while new_states := {edge.target for edge in edges if edge.source in reached} - reached:
            reached |= new_states
        if unreachable := [name for name, state in self.states.items() if state not in reached]:
            raise GraphError(f"no edge leads to {', '.join(unreachable)}", code="unreachable-state")

    def _validate_cycles(self) -> None:
        unbounded_edges: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
        for edge in self.list_diagram_edges():
            if not edge.is_bounded:
                unbounded_edges.add(edge.target.name, edge.source.name)
        try:
            unbounded_edges.prepare()
        except graphlib.CycleError as error:
            raise GraphError(
                f"no budget bounds the cycle {' -> '.join(error.args[1])}; add a Charge to an edge",
                code="unbounded-cycle",
            ) from None


def _validate_unique_names(states: Sequence[State]) -> None:
    (name, count), *_ = Counter(state.name for state in states).most_common()
    if count > 1:
        raise GraphError(f"{count} states are named {name!r}", code="duplicate-state-name")


def _expand_edge(source: State, edge: Edge) -> Iterator[DiagramEdge]:
    needs_request = isinstance(source, End)
    label_parts = [_describe_condition(edge.when)] if edge.when else []
    label_parts += ["on request"] if needs_request else []
    if charge := edge.charge:
        label = ", ".join([*label_parts, f"spends {charge.budget}"])
        yield DiagramEdge(source, edge.target, label, is_bounded=True)
        yield DiagramEdge(source, charge.spent, f"no {charge.budget} left", needs_request)
    else:
        yield DiagramEdge(source, edge.target, ", ".join(label_parts), needs_request)


def _describe_condition(condition: Condition) -> str:
    """Return a label such as "open findings" for `has_open_findings` or `find_open_findings`."""
    name = getattr(condition, "__name__", "<lambda>")  # A `partial` has no name.
    if name == "<lambda>":
        return "a condition"
    return re.sub(r"^(?:has|is|are|was|find|list)_", "", name).replace("_", " ")
