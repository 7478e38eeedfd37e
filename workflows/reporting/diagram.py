"""Computes the SVG layout of a mode's graph, with the path that a run took through it.

The states form one column. A forward edge curves to the right and a backward edge to the left, so
any graph fits a phone's screen and needs no layout program. All lengths are in pixels.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from relook.engine.graph import Graph

ROW_HEIGHT = 40
NODE_HEIGHT = 24
NODE_WIDTH = 160
MARGIN_WIDTH = 100  # On each side of the column, for the curves.
_MIN_CURVE_OFFSET = 24
_ENDPOINT_OFFSET = 4  # Separates the curves that leave a node from those that enter it.


class Node(NamedTuple):
    name: str
    y: int
    visit_count: int


class Edge(NamedTuple):
    traversal_count: int
    name: str
    svg_path: str


class Diagram(NamedTuple):
    nodes: list[Node]
    edges: list[Edge]  # The traversed edges are last, so that they are drawn on top.


def build_diagram(graph: Graph, visited_states: Sequence[str]) -> Diagram:
    """Return the layout of `graph`. `visited_states` has the run's state names, in order."""
    row_by_state = {name: row for row, name in enumerate(graph.states)}
    visit_counts = Counter(visited_states)
    traversal_counts = Counter(pairwise(visited_states))
    declared_edges = {(edge.source.name, edge.target.name) for edge in graph.list_diagram_edges()}
    nodes = [Node(name, row * ROW_HEIGHT, visit_counts[name]) for name, row in row_by_state.items()]
    edges = [
        Edge(
            traversal_count=traversal_counts[source, target],
            name=f"{source} → {target}",
            svg_path=_build_svg_path(row_by_state[source], row_by_state[target]),
        )
        for source, target in declared_edges | traversal_counts.keys()
    ]
    return Diagram(nodes, sorted(edges))


def _build_svg_path(source_row: int, target_row: int) -> str:
    """Return a vertical line to the next row, or else a cubic Bézier curve beside the column."""
    source_top, target_top = source_row * ROW_HEIGHT, target_row * ROW_HEIGHT
    if target_row == source_row + 1:
        return f"M{MARGIN_WIDTH + NODE_WIDTH // 2} {source_top + NODE_HEIGHT}V{target_top}"
    start_y = source_top + NODE_HEIGHT // 2 + _ENDPOINT_OFFSET
    end_y = target_top + NODE_HEIGHT // 2 - _ENDPOINT_OFFSET
    # A longer edge curves further out, but the offset has an upper bound.
    row_distance = abs(target_row - source_row)
    curve_offset = _MIN_CURVE_OFFSET + MARGIN_WIDTH * row_distance // (row_distance + 4)
    if target_row > source_row:
        x = MARGIN_WIDTH + NODE_WIDTH
        control_x = x + curve_offset
    else:
        x = MARGIN_WIDTH
        control_x = x - curve_offset
    return f"M{x} {start_y}C{control_x} {start_y} {control_x} {end_y} {x} {end_y}"
