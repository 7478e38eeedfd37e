"""The gate's edges and verdicts, in simulated runs."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relook.adapters.executors.messages import Edits
from relook.engine.values import replace_fields
from relook.workflows.editing.editor import EditResult
from relook.workflows.findings.model import Severity
from relook.workflows.modes.gate.assurance import Assurance
from relook.workflows.modes.gate.graph import GRAPH
from tests.workflows.modes.gate.simulation import CONFIG, CRASH, FILES, make_finding, simulate_gate

FINDINGS = st.builds(
    make_finding, st.sampled_from(FILES), st.sampled_from(Severity), st.booleans(), st.booleans()
)
SUBMODULE_EDIT = EditResult(
    summary="", edits=Edits(tree="t", excluded_paths={"lib/m": "submodule"})
)


@settings(max_examples=15)
@given(st.lists(FINDINGS, max_size=4))
def test_verdict_depends_on_findings_but_not_on_completion_order(findings):
    introduced = [finding for finding, _ in findings if finding.introduced]
    serious = [finding for finding in introduced if finding.severity.rank < 2]
    expected = "ACCEPT_WITH_FINDINGS" if introduced else "ACCEPT"
    if serious:
        expected = "REPAIR_REQUIRED" if all(finding.fixable for finding in serious) else "BLOCK"

    _, job_types, report = simulate_gate(findings, select_job=min)
    _, _, reversed_report = simulate_gate(findings, select_job=max)

    assert report.details["verdict"] == expected
    assert report.details == reversed_report.details
    assert job_types.count("fix") == (expected == "REPAIR_REQUIRED")


@pytest.mark.parametrize(
    ("handlers", "expected_value"),
    [
        pytest.param({"fix": lambda _: CRASH}, CRASH.detail, id="fixer-crashes"),
        pytest.param({"commit": lambda _: None}, "Done", id="no-edit"),
        pytest.param({"fix": lambda _: SUBMODULE_EDIT}, "lib/m", id="submodule-edit"),
    ],
)
def test_gate_returns_to_owner_when_fix_fails(handlers, expected_value):
    end, job_types, report = simulate_gate([make_finding("a.py")], handlers)
    assert end.name == "returned-to-owner"
    assert expected_value in report.details["blocker"]
    assert "publish" not in job_types


def test_gate_calls_no_fixer_when_there_is_no_check():
    assurance = Assurance(issuer="ci", candidate_revision="head", verdict="PASS")
    config = replace_fields(CONFIG, checks=(), assurance=assurance)
    end, job_types, _ = simulate_gate([make_finding("a.py")], config=config)
    assert end.name == "returned-to-owner"
    assert "fix" not in job_types


def test_gate_has_no_verdict_when_reviewers_fail():
    end, _, report = simulate_gate([], {"review": lambda _: CRASH})
    assert (end.name, report.details["verdict"]) == ("incomplete", None)
    assert tuple(report.unread) == FILES


@pytest.mark.parametrize("successful_save_count", range(4))
def test_gate_runs_no_further_job_when_reservation_is_lost(successful_save_count):
    results = iter([True] * successful_save_count + [False])
    handlers = {"save-grant": lambda _: next(results)}
    end, job_types, _ = simulate_gate([make_finding("a.py")], handlers)
    assert (end.name, job_types[-1]) == ("denied", "save-grant")


def test_graph_has_no_cycle_except_retry_of_checks():
    states = GRAPH.states.values()
    edges = list(GRAPH.list_diagram_edges())
    reachable = {state: {edge.target for edge in edges if edge.source is state} for state in states}
    for _ in states:
        reachable = {
            source: targets.union(*(reachable[target] for target in targets))
            for source, targets in reachable.items()
        }
    repeatable_names = {state.name for state, targets in reachable.items() if state in targets}
    assert repeatable_names == {
        "assure",
        "assurance-failed",
        "close",
        "prove",
        "conclude",
        "returned-to-owner",
    }
