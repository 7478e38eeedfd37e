"""Tests the validation of replies and the grading of their claims, in simulation."""

from functools import partial

import pytest

from relook.adapters.providers.base import ExecutedCommand, FileRead
from relook.engine.failures import Kind
from relook.workflows.modes.ultimate import implementation_review_job
from tests.workflows.modes.ultimate.handlers import (
    DEFECT_REVIEW,
    LARGE_DEVIATION_BUILD,
    PAUSED_BUILD,
    REJECTING_AUDIT,
    REVISING_AUDIT,
    TWEAK_REVIEW,
    add_step,
)
from tests.workflows.modes.ultimate.replies import (
    CHECK,
    make_adjudicate_reply,
    make_audit_reply,
    make_decision,
    make_dispositions,
    make_implement_reply,
    make_plan_reply,
    make_pride_reply,
    make_review_reply,
    make_step,
    make_tweak_reply,
)
from tests.workflows.modes.ultimate.simulation import DEFECT, simulate_ultimate


def override_reply(handler, **overrides):
    return lambda task: handler(task) | overrides


def make_handlers_with_check(command):
    return {"plan": lambda task: make_plan_reply(task, make_step(check=command))}


def make_handlers_without_field(field):
    return {"plan": override_reply(make_plan_reply, decisions=[make_decision(**{field: None})])}


# Each has the handlers of a run, and a part of the error that the worker is shown.
INVALID_REPLIES = [
    *(
        (make_handlers_without_field(field), field)
        for field in "alternatives confidence origin critical".split()
    ),
    (make_handlers_without_field("blast_radius"), "blast_radius"),
    *(
        (make_handlers_with_check(command), "cannot fail")
        for command in ("true", "echo ok", "pytest || true")
    ),
    (make_handlers_with_check("pytest 2>&1 | tail -5"), "cannot fail"),
    (make_handlers_with_check(" "), "must not be empty"),
    ({"plan": override_reply(make_plan_reply, decisions=[])}, "at least one decision"),
    ({"plan": override_reply(make_plan_reply, blueprint={"steps": []})}, "at least one step"),
    ({"audit": override_reply(make_audit_reply, grades=[])}, "grade each of D1"),
    ({"audit": partial(make_audit_reply, verdict="REJECT")}, "needs a finding"),
    (
        {
            "audit": REVISING_AUDIT,
            "adjudicate": override_reply(make_adjudicate_reply, dispositions=[]),
        },
        "F1 needs exactly one",
    ),
    (
        {
            "audit": REVISING_AUDIT,
            "adjudicate": lambda task: {"dispositions": make_dispositions(task) * 2},
        },
        "has 2",
    ),
    (
        {
            "audit": REVISING_AUDIT,
            "adjudicate": partial(make_adjudicate_reply, disposition="accepted"),
        },
        "neither `decisions` nor `blueprint`",
    ),
    (
        {
            "audit": REJECTING_AUDIT,
            "adjudicate": override_reply(make_adjudicate_reply, decisions=[]),
        },
        "D1 is contested",
    ),
    (
        {
            "audit": REJECTING_AUDIT,
            "pride": override_reply(make_pride_reply, decisions=[make_decision(reverses="D2")]),
        },
        "D2 replaced a contested decision",
    ),
    (
        {
            "audit": [make_audit_reply, REVISING_AUDIT],
            "implement": LARGE_DEVIATION_BUILD,
            "adjudicate": add_step,
        },
        "plan is locked",
    ),
    ({"implement": partial(make_implement_reply, status="pending")}, "step 1 is pending"),
    ({"implement": PAUSED_BUILD, "budgets": {"audits": 1}}, "step 1 is pending"),
    ({"pride": override_reply(make_pride_reply, proud=False)}, "`proud` is false"),
    (
        {"pride": override_reply(make_pride_reply, decisions=[make_decision(reverses="D7")])},
        "`reverses` names D7",
    ),
    (
        {"plan": override_reply(make_plan_reply, decisions=[make_decision(confidence="low")])},
        "D1 has low confidence",
    ),
    ({"implement": partial(make_implement_reply, steps=[])}, "step 1 needs exactly one status"),
    ({"implement": partial(make_implement_reply, status="changed")}, "`deviations` needs an entry"),
    ({"review": partial(make_review_reply, examined=[])}, "not examined: greet.py"),
    (
        {"review": TWEAK_REVIEW, "tweak": partial(make_tweak_reply, dispositions=[])},
        "F1 needs exactly one",
    ),
    (
        {
            "review": TWEAK_REVIEW,
            "tweak": partial(make_tweak_reply, deviations=[make_decision(large=True)]),
        },
        "small",
    ),
    (
        {"review": DEFECT_REVIEW, "tweak": partial(make_tweak_reply, disposition="unconfirmed")},
        "leave the files",
    ),
]


@pytest.mark.parametrize(
    ("handlers", "expected_error"), INVALID_REPLIES, ids=[error for _, error in INVALID_REPLIES]
)
def test_invalid_reply_is_rejected(handlers, expected_error):
    result = simulate_ultimate(**handlers)

    (error,) = result.executor.reply_errors
    assert expected_error in error
    assert result.verdict != "SHIP"


def test_review_keeps_other_findings_and_prevents_ship_when_finding_has_no_location():
    result = simulate_ultimate(
        review=partial(make_review_reply, findings=[DEFECT | {"file": "../other.py"}, DEFECT])
    )

    assert [finding.status for finding in result.report.findings] == ["fixed"]
    assert result.verdict == "FIX-FIRST"
    assert "../other.py" in result.details["notes"][0]


def test_preexisting_defect_is_listed_and_does_not_prevent_ship():
    findings = [DEFECT | {"introduced": False}]

    result = simulate_ultimate(review=partial(make_review_reply, findings=findings))

    assert [finding.status for finding in result.report.findings] == ["not introduced"]
    assert (result.verdict, result.executor.call_counts["tweak"]) == ("SHIP", 0)


def test_verdict_is_fix_first_when_no_review_returns():
    assert simulate_ultimate(review=Kind.TIMEOUT, self_review=Kind.TIMEOUT).verdict == "FIX-FIRST"


def test_partial_read_prevents_pass_when_prompt_omits_diff(monkeypatch):
    event_stream = {"commands": [], "file_reads": [FileRead("greet.py", 1, 1)]}
    review = partial(make_review_reply, event_stream=event_stream)
    assert simulate_ultimate(review=review).verdict == "SHIP"

    monkeypatch.setattr(implementation_review_job, "MAX_DIFF_BYTES", 0)
    result = simulate_ultimate(review=review)

    assert (result.verdict, list(result.report.unread)) == ("FIX-FIRST", ["greet.py"])


def test_review_covers_no_file_when_finding_has_no_location():
    unlocated_defect = DEFECT | {"file": "../other.py"}

    result = simulate_ultimate(review=partial(make_review_reply, findings=[unlocated_defect]))

    assert (result.report.reviewed, list(result.report.unread)) == ([], ["greet.py"])
    assert result.executor.call_counts["self_review"] == 0


def test_self_assessment_hedge_is_tracked_as_comment():
    hedge = {"doubt": "It may be slow", "disposition": "deferred", "reason": "Not asked for"}
    result = simulate_ultimate(pride=override_reply(make_pride_reply, hedges=[hedge]))

    (comment,) = result.details["dispositions"]
    assert (comment["source"], comment["text"]) == ("pride gate", "It may be slow")
    assert result.details["notes"] == ["deferred: F1"]


def make_event_stream(*runs):
    """Return an event stream that shows `runs`, each a command and its exit code."""
    return {
        "commands": [
            ExecutedCommand(f"bash -lc '{command}'", exit_code, "") for command, exit_code in runs
        ]
    }


@pytest.mark.parametrize(
    ("command", "event_stream", "expected_grade", "expected_verdict"),
    [
        (
            "make probe",
            make_event_stream(("make probe", 1), ("make probe", 0)),
            "verified end-to-end",
            "SHIP",
        ),
        (CHECK, {}, "verified end-to-end", "SHIP"),
        ("make probe", make_event_stream(("make probe", None)), "assumption", "SHIP-WITH-NOTES"),
        (
            "make probe",
            make_event_stream(("make probe | tail", 0)),
            "assumption",
            "SHIP-WITH-NOTES",
        ),
        (
            "make probe | tail",
            make_event_stream(("make probe | tail", 0)),
            "assumption",
            "SHIP-WITH-NOTES",
        ),
        ("cat greet.py", make_event_stream(("cat greet.py", 0)), "static checks passed", "SHIP"),
        ("make probe", make_event_stream(("echo make probe", 0)), "not run", "SHIP-WITH-NOTES"),
        ("true", make_event_stream(("true", 0)), "not run", "SHIP-WITH-NOTES"),
        ("make probe", make_event_stream(("ls", 0)), "not run", "SHIP-WITH-NOTES"),
        ("make probe", {}, "not run", "SHIP-WITH-NOTES"),
        (None, make_event_stream(("make probe", 0)), "not run", "SHIP-WITH-NOTES"),
        (
            "make probe",
            make_event_stream(("make probe", 0), ("make probe", 2)),
            "not run",
            "FIX-FIRST",
        ),
    ],
)
def test_claim_grade_is_limited_by_event_stream(
    command, event_stream, expected_grade, expected_verdict
):
    claim = {"claim": "It works", "command": command, "grade": "verified end-to-end"}

    result = simulate_ultimate(
        implement=partial(make_implement_reply, claims=[claim], event_stream=event_stream)
    )

    assert (result.details["evidence"][-1]["grade"], result.verdict) == (
        expected_grade,
        expected_verdict,
    )


@pytest.mark.parametrize(
    ("regrade", "grade"),
    [("static checks passed", "static checks passed"), ("render verified", "focused test passed")],
)
def test_regrade_lowers_grade_but_never_raises_it(regrade, grade):
    result = simulate_ultimate(
        review=partial(TWEAK_REVIEW, regrades=[{"claim": "C1", "grade": regrade}])
    )

    assert [row["grade"] for row in result.details["evidence"]] == [grade]


@pytest.mark.parametrize(
    ("reply_overrides", "repo_read"),
    [
        ({}, "unverified"),
        ({"could_open_files": False}, "blocked"),
        ({"event_stream": make_event_stream(("cat greet.py", 0))}, "ok"),
        ({"event_stream": {"commands": [], "file_reads": [FileRead("./greet.py")]}}, "ok"),
        (
            {"event_stream": {"commands": [], "file_reads": [FileRead("/elsewhere/greet.py")]}},
            "blocked",
        ),
    ],
)
def test_repo_read_follows_event_stream_and_reply(reply_overrides, repo_read):
    result = simulate_ultimate(review=partial(make_review_reply, **reply_overrides))

    assert result.details["reviews"][-1]["repo_read"] == repo_read


@pytest.mark.parametrize(
    "check", ["set -o pipefail; pytest | tail", 'test "$(greet | head -1)" = hi', "greet | grep hi"]
)
def test_plan_accepts_check_when_pipeline_can_fail(check):
    assert simulate_ultimate(**make_handlers_with_check(check)).executor.reply_errors == []


def test_fix_prevents_ship_when_defect_file_is_unedited():
    result = simulate_ultimate(
        review=partial(make_review_reply, findings=[DEFECT | {"file": "caller.py"}])
    )

    assert result.verdict == "SHIP-WITH-NOTES"
    assert result.details["notes"] == ["unconfirmed: the fix of F1, which does not edit caller.py"]
