"""Tests every edge, budget cap and verdict of the graph, in simulation."""

from functools import partial
from itertools import pairwise

import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

from relook.adapters.providers.base import ExecutedCommand
from relook.engine.failures import Kind
from relook.engine.graph import End
from relook.workflows.modes.ultimate.graph import GRAPH, RECHECK
from relook.workflows.modes.ultimate.mode import MODE
from tests.workflows.modes.ultimate.handlers import (
    AMENDING_ADJUDICATION,
    DEFECT_REVIEW,
    EMPTY_TWEAK,
    FATAL_FLAW_AUDIT,
    HAZARDOUS_BUILD,
    LARGE_DEVIATION_BUILD,
    OUT_OF_SCOPE_REVIEW,
    PAUSED_BUILD,
    REARCHITECTURE_REVIEW,
    REGRESSING_TWEAK,
    REJECTING_AUDIT,
    REVISING_AUDIT,
    TWEAK_REVIEW,
    add_observed_claim,
    add_step,
    make_hazardous_plan,
    make_partly_hazardous_plan,
    reverse_last_decision,
)
from tests.workflows.modes.ultimate.replies import (
    make_adjudicate_reply,
    make_audit_reply,
    make_decision,
    make_implement_reply,
    make_review_reply,
    make_tweak_reply,
)
from tests.workflows.modes.ultimate.simulation import simulate_ultimate

# Sequences of states that several scenarios share.
TO_PRIDE_GATE = "frame plan audit adjudicate pride-gate"
TWO_AUDITS = "frame plan audit adjudicate audit adjudicate pride-gate"
TO_REVIEW = f"{TO_PRIDE_GATE} implement built review"
BUILD_TO_REPORT = "implement built review report"
WITH_TWEAK = f"{TO_REVIEW} tweak tweaked report"
TO_DEVIATION_AUDIT = f"{TO_PRIDE_GATE} implement audit adjudicate"
WITH_SELF_AUDIT = "frame plan audit self-audit adjudicate pride-gate implement built review"
SHIP_WITH_NOTES = "SHIP-WITH-NOTES"

# Each has the arguments of `simulate_ultimate`, the expected states, and a part of the reason.
SCENARIOS = {
    "no findings": ({}, f"{TO_REVIEW} report SHIP", ""),
    "frame fails": ({"frame": Kind.CRASH}, "frame BLOCKED", "frame phase"),
    "plan fails": ({"plan": Kind.BLOCKED}, "frame plan BLOCKED", "plan phase"),
    "adjudication fails": (
        {"audit": REVISING_AUDIT, "adjudicate": Kind.TIMEOUT},
        "frame plan audit adjudicate BLOCKED",
        "adjudicate phase",
    ),
    "self-assessment fails": (
        {"pride": Kind.CRASH},
        f"{TO_PRIDE_GATE} BLOCKED",
        "pride-gate phase",
    ),
    "implementation fails": (
        {"implement": Kind.BLOCKED},
        f"{TO_PRIDE_GATE} implement BLOCKED",
        "implement phase",
    ),
    "tweak fails": (
        {"review": TWEAK_REVIEW, "tweak": Kind.CRASH},
        f"{TO_REVIEW} tweak BLOCKED",
        "tweak phase",
    ),
    "implementation edits nothing": (
        {"implement": partial(make_implement_reply, edit_count=0)},
        f"{TO_PRIDE_GATE} implement built BLOCKED",
        "changed nothing",
    ),
    "rebuild is blocked": (
        {
            "review": REARCHITECTURE_REVIEW,
            "tweak": EMPTY_TWEAK,
            "implement": [make_implement_reply, partial(make_implement_reply, status="blocked")],
        },
        f"{TO_REVIEW} tweak tweaked implement built BLOCKED",
        "no step of the plan was done",
    ),
    "tweak reverts the build": (
        {"review": TWEAK_REVIEW, "tweak": partial(make_tweak_reply, edit_count=-1)},
        f"{TO_REVIEW} tweak tweaked BLOCKED",
        "changed nothing",
    ),
    "small revision": (
        {"audit": REVISING_AUDIT, "adjudicate": AMENDING_ADJUDICATION},
        f"{TO_REVIEW} report SHIP",
        "",
    ),
    "reversal": (
        {"audit": [REVISING_AUDIT, make_audit_reply], "adjudicate": reverse_last_decision},
        f"{TWO_AUDITS} {BUILD_TO_REPORT} SHIP",
        "",
    ),
    "new step": (
        {"audit": [REVISING_AUDIT, make_audit_reply], "adjudicate": add_step},
        f"{TWO_AUDITS} {BUILD_TO_REPORT} SHIP",
        "",
    ),
    "fatal flaw": (
        {"audit": [FATAL_FLAW_AUDIT, make_audit_reply], "adjudicate": AMENDING_ADJUDICATION},
        f"{TWO_AUDITS} {BUILD_TO_REPORT} SHIP",
        "",
    ),
    "one REJECT": (
        {"audit": [REJECTING_AUDIT, make_audit_reply]},
        f"{TWO_AUDITS} {BUILD_TO_REPORT} SHIP",
        "",
    ),
    "last REJECT": (
        {
            "audit": [FATAL_FLAW_AUDIT, REJECTING_AUDIT],
            "adjudicate": [AMENDING_ADJUDICATION, make_adjudicate_reply],
        },
        f"{TWO_AUDITS} {BUILD_TO_REPORT} {SHIP_WITH_NOTES}",
        "contested: the last audit",
    ),
    "two REJECTs": (
        {"audit": REJECTING_AUDIT},
        f"{TWO_AUDITS} {BUILD_TO_REPORT} {SHIP_WITH_NOTES}",
        "contested: D1",
    ),
    "two REJECTs of a reworded decision": (
        {"audit": REJECTING_AUDIT, "adjudicate": [reverse_last_decision, make_adjudicate_reply]},
        f"{TWO_AUDITS} {BUILD_TO_REPORT} {SHIP_WITH_NOTES}",
        "contested: D2",
    ),
    "no third audit": (
        {"audit": REVISING_AUDIT, "adjudicate": reverse_last_decision},
        f"{TWO_AUDITS} {BUILD_TO_REPORT} {SHIP_WITH_NOTES}",
        "unaudited: the plan changed",
    ),
    "no audit allowed": (
        {"budgets": {"audits": 0}},
        f"frame plan pride-gate {BUILD_TO_REPORT} {SHIP_WITH_NOTES}",
        "unaudited: the plan",
    ),
    "deferred finding": (
        {
            "audit": REVISING_AUDIT,
            "adjudicate": partial(make_adjudicate_reply, disposition="deferred"),
        },
        f"{TO_REVIEW} report {SHIP_WITH_NOTES}",
        "deferred: F1",
    ),
    "absent reviewer": (
        {"reviewer_error": "not installed"},
        f"{WITH_SELF_AUDIT} self-review report {SHIP_WITH_NOTES}",
        "plan-review.r1 returned no result (absent)",
    ),
    "failed audit": (
        {"audit": Kind.TIMEOUT},
        f"{WITH_SELF_AUDIT} report {SHIP_WITH_NOTES}",
        "(timeout)",
    ),
    "failed review": (
        {"review": Kind.CRASH, "self_review": TWEAK_REVIEW},
        f"{TO_REVIEW} self-review tweak tweaked report {SHIP_WITH_NOTES}",
        "impl-review returned no result (error)",
    ),
    "self-audit with no tweak allowed": (
        {"review": Kind.NO_LOGIN, "self_review": TWEAK_REVIEW, "budgets": {"tweaks": 0}},
        f"{TO_REVIEW} self-review report {SHIP_WITH_NOTES}",
        "deferred: F1",
    ),
    "no review allowed": (
        {"budgets": {"reviews": 0}},
        f"{TO_PRIDE_GATE} implement built report {SHIP_WITH_NOTES}",
        "not run: the implementation review",
    ),
    "text-only review": (
        {
            "review": partial(
                make_review_reply,
                event_stream={"commands": [ExecutedCommand("cat greet.py", 1, "")]},
            )
        },
        f"{TO_REVIEW} report {SHIP_WITH_NOTES}",
        "impl-review was text-only",
    ),
    "approval": (
        {"plan": make_hazardous_plan},
        f"{TO_PRIDE_GATE} approve {BUILD_TO_REPORT} SHIP",
        "",
    ),
    "every step rejected": (
        {"plan": make_hazardous_plan, "is_approved": False},
        f"{TO_PRIDE_GATE} approve BLOCKED",
        "no step",
    ),
    "one step rejected": (
        {"plan": make_partly_hazardous_plan, "is_approved": False},
        f"{TO_PRIDE_GATE} approve {BUILD_TO_REPORT} {SHIP_WITH_NOTES}",
        "step 2 was dropped",
    ),
    "unforeseen hazard": (
        {"implement": HAZARDOUS_BUILD},
        f"{TO_PRIDE_GATE} implement approve {BUILD_TO_REPORT} SHIP",
        "",
    ),
    "no question allowed": (
        {"implement": HAZARDOUS_BUILD, "budgets": {"questions": 0}},
        f"{TO_REVIEW} report {SHIP_WITH_NOTES}",
        "not approved",
    ),
    "sound deviation": (
        {"implement": LARGE_DEVIATION_BUILD},
        f"{TO_DEVIATION_AUDIT} built review report SHIP",
        "",
    ),
    "paused for a deviation": (
        {"implement": [PAUSED_BUILD, make_implement_reply]},
        f"{TO_DEVIATION_AUDIT} {BUILD_TO_REPORT} SHIP",
        "",
    ),
    "paused with a hazard": (
        {"implement": [partial(PAUSED_BUILD, hazard="Drop the table"), make_implement_reply]},
        f"{TO_DEVIATION_AUDIT} approve {BUILD_TO_REPORT} SHIP",
        "",
    ),
    "amended deviation": (
        {
            "implement": [LARGE_DEVIATION_BUILD, make_implement_reply],
            "audit": [make_audit_reply, REVISING_AUDIT],
            "adjudicate": reverse_last_decision,
        },
        f"{TO_DEVIATION_AUDIT} {BUILD_TO_REPORT} SHIP",
        "",
    ),
    "deviation with no audit left": (
        {"implement": LARGE_DEVIATION_BUILD, "audit": [REJECTING_AUDIT, make_audit_reply]},
        f"{TWO_AUDITS} {BUILD_TO_REPORT} {SHIP_WITH_NOTES}",
        "unaudited: the large deviation D2",
    ),
    "fixed defect": ({"review": DEFECT_REVIEW}, f"{WITH_TWEAK} SHIP", ""),
    "remaining defect": (
        {"review": DEFECT_REVIEW, "tweak": EMPTY_TWEAK},
        f"{WITH_TWEAK} FIX-FIRST",
        "F1 is confirmed and remains",
    ),
    "rejected defect": (
        {
            "review": DEFECT_REVIEW,
            "tweak": partial(make_tweak_reply, disposition="rejected", edit_count=0),
        },
        f"{WITH_TWEAK} {SHIP_WITH_NOTES}",
        "unconfirmed: F1",
    ),
    "no tweak allowed": (
        {"review": DEFECT_REVIEW, "budgets": {"tweaks": 0}},
        f"{TO_REVIEW} report {SHIP_WITH_NOTES}",
        "unconfirmed: F1",
    ),
    "hedge about the build": (
        {"implement": partial(make_implement_reply, hedges=["Slow"])},
        f"{WITH_TWEAK} SHIP",
        "",
    ),
    "second tweak fixes a regression": (
        {"review": TWEAK_REVIEW, "tweak": [REGRESSING_TWEAK, make_tweak_reply]},
        f"{TO_REVIEW} tweak tweak tweaked report SHIP",
        "",
    ),
    "tweak that breaks the author's own check": (
        {
            "implement": add_observed_claim(0, make_implement_reply),
            "review": TWEAK_REVIEW,
            "tweak": [add_observed_claim(1, make_tweak_reply), make_tweak_reply],
        },
        f"{TO_REVIEW} tweak tweak tweaked report FIX-FIRST",
        "`make probe` fails",
    ),
    "no third tweak": (
        {"review": TWEAK_REVIEW, "tweak": REGRESSING_TWEAK},
        f"{TO_REVIEW} tweak tweak tweaked report FIX-FIRST",
        "fails",
    ),
    "no second tweak for a check that the first did not break": (
        {"implement": partial(make_implement_reply, fails_checks=True), "tweak": REGRESSING_TWEAK},
        f"{WITH_TWEAK} FIX-FIRST",
        "fails",
    ),
    "evidence from before a tweak": (
        {"implement": add_observed_claim(0, make_implement_reply), "review": TWEAK_REVIEW},
        f"{WITH_TWEAK} {SHIP_WITH_NOTES}",
        "not run: C2",
    ),
    "rebuild": (
        {"review": REARCHITECTURE_REVIEW, "tweak": EMPTY_TWEAK},
        f"{TO_REVIEW} tweak tweaked implement built report {SHIP_WITH_NOTES}",
        "rebuilt after the review",
    ),
    "no rebuild allowed": (
        {"review": REARCHITECTURE_REVIEW, "tweak": EMPTY_TWEAK, "budgets": {"rebuilds": 0}},
        f"{WITH_TWEAK} FIX-FIRST",
        "Stream it",
    ),
    "re-architecture outside the request": (
        {"review": OUT_OF_SCOPE_REVIEW},
        f"{TO_REVIEW} report {SHIP_WITH_NOTES}",
        "deferred",
    ),
    "no checks": ({"checks": ()}, f"{TO_REVIEW} report {SHIP_WITH_NOTES}", "no check was executed"),
}


@pytest.mark.parametrize("name", SCENARIOS)
def test_graph_visits_expected_states(name):
    arguments, expected_states, expected_reason = SCENARIOS[name]

    result = simulate_ultimate(**arguments)

    assert result.executor.reply_errors == []
    assert result.visited_states == expected_states.split()
    report_reasons = [*result.details["must_fix"], *result.details["notes"]]
    reasons = [result.reason] if result.reason else report_reasons
    assert expected_reason in " ".join(reasons)
    assert bool(reasons) == (result.verdict != "SHIP")


def test_scenarios_cover_every_edge():
    covered_edges = {
        edge for _, states, _ in SCENARIOS.values() for edge in pairwise(states.split())
    }
    # The simulator stops at an outcome. tests/application/test_recovery.py covers `--retry`.
    assert covered_edges == {
        (source.name, target.name)
        for source, target, *_ in GRAPH.list_diagram_edges()
        if not isinstance(source, End) and source != RECHECK
    }


def test_contested_decision_is_reversed_and_objections_are_quoted():
    result = simulate_ultimate(audit=REJECTING_AUDIT)

    first, safest = result.details["decisions"]
    assert (first["chosen"], safest["chosen"], safest["reverses"]) == (
        "A function",
        "The safest",
        "D1",
    )
    (section,) = (item for item in result.report.sections if item.title == "Findings ledger")
    assert [block.text for block in section.blocks[-2:]] == ["It is wrong:\n  *see* <the code>"] * 2


def test_deviation_extends_decision_log_without_changing_locked_plan():
    deviation = make_decision(large=False, reverses="D1")
    baseline_files = simulate_ultimate().report.files

    result = simulate_ultimate(implement=partial(make_implement_reply, deviations=[deviation]))

    files = result.report.files
    assert files["plan.final.md"] == baseline_files["plan.final.md"]
    appended_text = files["decisions.md"].removeprefix(baseline_files["decisions.md"])
    assert appended_text.startswith("\n## D2")


def test_report_has_no_verdict_when_run_is_unfinished():
    reports = []

    def save_report(run):
        reports.append(MODE.build_report(run, {"outcome": None}))

    simulate_ultimate(
        observe_run=save_report,
        plan=make_hazardous_plan,
        audit=REJECTING_AUDIT,
        review=DEFECT_REVIEW,
    )

    assert reports[0].summary[0] == "Nothing has been built."
    assert {len(report.sections) for report in reports} == {8}
    assert {report.sections[1].blocks[0] for report in reports} == {"None yet."}


def generate_handlers(*handlers):
    """Return a strategy for two calls. It favors the first handler, so that many runs ship."""
    any_handler = st.sampled_from([*handlers, Kind.CRASH, Kind.BLOCKED])
    return st.lists(st.just(handlers[0]) | any_handler, min_size=2, max_size=2)


@settings(max_examples=70)
@given(
    audit=generate_handlers(
        make_audit_reply,
        REVISING_AUDIT,
        REJECTING_AUDIT,
        FATAL_FLAW_AUDIT,
        lambda _: {"verdict": "SOUND"},
    ),
    adjudicate=generate_handlers(
        make_adjudicate_reply, AMENDING_ADJUDICATION, reverse_last_decision, add_step
    ),
    implement=generate_handlers(
        make_implement_reply,
        LARGE_DEVIATION_BUILD,
        PAUSED_BUILD,
        HAZARDOUS_BUILD,
        partial(make_implement_reply, fails_checks=True),
        add_observed_claim(0, make_implement_reply),
    ),
    review=generate_handlers(
        make_review_reply,
        TWEAK_REVIEW,
        DEFECT_REVIEW,
        REARCHITECTURE_REVIEW,
        partial(make_review_reply, examined=[], verdict="SHIP"),
    ),
    tweak=generate_handlers(
        make_tweak_reply, REGRESSING_TWEAK, EMPTY_TWEAK, add_observed_claim(0, make_tweak_reply)
    ),
    do_checks_always_fail=st.booleans(),
    options=st.sampled_from(
        [{}] * 6
        + [{"checks": ()}, {"reviewer_error": "gone"}]
        + [{"budgets": {name: 0}} for name in ("audits", "reviews", "tweaks")]
    ),
)
def test_ship_requires_both_reviews_and_passing_checks(options, do_checks_always_fail, **handlers):
    if do_checks_always_fail:
        for task_type in ("implement", "tweak"):
            handlers[task_type] = [
                partial(handler, fails_checks=True) if callable(handler) else handler
                for handler in handlers[task_type]
            ]

    result = simulate_ultimate(**options, **handlers)

    event(result.verdict)
    executor = result.executor
    call_counts = executor.call_counts
    assert call_counts["audit"] <= 2
    assert call_counts["review"] <= 1
    assert call_counts["tweak"] <= 2
    if result.verdict.startswith("SHIP"):
        assert not (
            executor.context.config.checks and result.report.head in executor.failing_commits
        )
        assert all(comment["disposition"] for comment in result.details["dispositions"])
    if result.verdict == "SHIP":
        assert call_counts["audit"] >= 1
        assert call_counts["review"] == 1
        assert not call_counts["self_audit"] + call_counts["self_review"]
        assert {review["status"] for review in result.details["reviews"]} == {"returned"}
        checks = [(check.commit, check.passed) for check in result.report.checks]
        assert checks == [(result.report.head, True)]
