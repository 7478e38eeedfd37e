from functools import partial

import pytest

from relook.engine.budgets import Budget, validate_limits
from relook.engine.errors import InvalidRequestError
from relook.engine.graph import Charge, Edge, End, Graph, GraphError, State
from relook.engine.jobs import Effect
from relook.engine.values import Record, Value
from relook.testing.simulator import open_test_run, simulate_run

ROUND, ORPHAN, EXHAUSTED, DONE = State("round"), State("orphan"), End("exhausted"), End("done")
BUDGETS = [Budget("rounds", 3, cap=4)]
NEXT_ROUND = Edge(ROUND, ROUND, charge=Charge("rounds", spent=EXHAUSTED, advice="raise it"))


def has_two_rounds(run):
    return run.get_spent("rounds") == 2 and "two rounds are enough"


@pytest.mark.parametrize(
    ("edges", "budgets", "expected_code"),
    [
        ([NEXT_ROUND, Edge(ORPHAN, EXHAUSTED)], BUDGETS, "unreachable-state"),
        ([Edge(ROUND, DONE, when=has_two_rounds), Edge(ROUND, ROUND)], BUDGETS, "unbounded-cycle"),
        ([Edge(ROUND, EXHAUSTED, charge=Charge("rounds", ROUND))], BUDGETS, "unbounded-cycle"),
        ([Edge(ROUND, ORPHAN)], BUDGETS, "state-without-edge"),
        ([Edge(ROUND, DONE, when=has_two_rounds)], BUDGETS, "invalid-default-edge"),
        ([Edge(ROUND, DONE), Edge(ROUND, EXHAUSTED)], BUDGETS, "invalid-default-edge"),
        (
            [Edge(ROUND, DONE), Edge(ROUND, EXHAUSTED, when=has_two_rounds)],
            BUDGETS,
            "invalid-default-edge",
        ),
        ([Edge(ROUND, End("round"))], BUDGETS, "duplicate-state-name"),
        ([NEXT_ROUND], [], "undeclared-budget"),
        ([NEXT_ROUND], [Budget("rounds", None)], "undeclared-budget"),
    ],
)
def test_graph_rejects_invalid_declaration(edges, budgets, expected_code):
    with pytest.raises(GraphError) as raised:
        Graph(*edges, budgets=budgets)
    assert raised.value.code == expected_code


def test_charge_takes_spent_edge_when_budget_is_exhausted(tmp_path):
    with open_test_run(tmp_path, Graph(NEXT_ROUND, budgets=BUDGETS), Value()) as run:
        simulate_run(run, None)
        assert run.list_visited_states() == ["round"] * 4 + ["exhausted"]
        assert (run.get_spent("rounds"), run.reason) == (3, "the rounds budget is spent; raise it")


def test_graph_takes_first_matching_edge_and_stores_reason(tmp_path):
    graph = Graph(
        Edge(ROUND, DONE, when=has_two_rounds),
        Edge(ROUND, EXHAUSTED, when=has_two_rounds),
        NEXT_ROUND,
        budgets=BUDGETS,
    )
    with open_test_run(tmp_path, graph, Value()) as run:
        simulate_run(run, None)
    with open_test_run(tmp_path, graph, Value()) as reopened:
        assert (reopened.state, reopened.reason) == (DONE, "two rounds are enough")


def test_mermaid_shows_conditions_and_budgets():
    graph = Graph(
        Edge(ROUND, DONE, when=has_two_rounds), NEXT_ROUND, Edge(DONE, ROUND), budgets=BUDGETS
    )
    assert graph.mermaid().split("\n    ")[4:] == [
        "[*] --> Round",
        "Round --> Done: two rounds",
        "Round --> Round: spends rounds",
        "Round --> Exhausted: no rounds left",
        "Done --> Round: on request",
        "Done --> [*]",
        "Exhausted --> [*]",
    ]


@pytest.mark.parametrize("condition", [lambda run: True, partial(has_two_rounds)])
def test_mermaid_labels_unnamed_condition(condition):
    graph = Graph(Edge(ROUND, DONE, when=condition), Edge(ROUND, EXHAUSTED))
    assert "Round --> Done: a condition" in graph.mermaid()


@pytest.mark.parametrize(
    ("limits", "expected_code"),
    [
        ({"rounds": 5}, "budget-above-cap"),
        ({"rounds": 1.5}, "invalid-budget"),
        ({"usd": -1}, "invalid-budget"),
        ({"usd": float("nan")}, "invalid-budget"),
        ({"roundz": 1}, "unknown-budget"),
    ],
)
def test_validate_limits_rejects_invalid_limit(limits, expected_code):
    with pytest.raises(InvalidRequestError) as raised:
        validate_limits(Graph(NEXT_ROUND, budgets=BUDGETS).budgets, limits)
    assert raised.value.code == expected_code


class AppendLetter(Effect[None, str], name="test.spell"):
    word: str

    def perform(self, context):
        return self.word

    def then(self, result):
        return [AppendLetter(word=result + letter) for letter in "ab" if len(result) < 3]


class CollectedWords(Record, name="collect_words"):
    words: list[str]


COLLECT = State(
    "collect",
    work=lambda run: [AppendLetter(word="y"), AppendLetter(word="x")],
    note=lambda run: run.note(CollectedWords(words=run.list_results(AppendLetter))),
)


def test_state_sees_results_in_declared_order(tmp_path):
    def collect_words(name, select_key):
        with open_test_run(tmp_path / name, Graph(Edge(COLLECT, EXHAUSTED)), Value()) as run:
            simulate_run(run, lambda job: job.word, select_key)
        with open_test_run(tmp_path / name, Graph(Edge(COLLECT, EXHAUSTED)), Value()) as reopened:
            return reopened.record(CollectedWords).words

    assert collect_words("forward", min) == collect_words("backward", max)
    assert collect_words("again", max)[:4] == ["y", "ya", "yaa", "yab"]


def test_job_rejects_duplicate_type_name():
    with pytest.raises(TypeError, match=r"Duplicate.*'test\.spell'"):

        class Duplicate(Effect[None, str], name="test.spell"):
            pass


def test_result_finds_job_that_is_equal_to_a_completed_one(tmp_path):
    with open_test_run(tmp_path, Graph(Edge(COLLECT, EXHAUSTED)), Value()) as run:
        simulate_run(run, lambda job: job.word)
        assert run.result(AppendLetter(word="yab")) == "yab"
