"""Handlers for `simulate_ultimate` whose replies differ from the defaults."""

from functools import partial

from relook.adapters.providers.base import ExecutedCommand
from tests.workflows.modes.ultimate.replies import (
    make_adjudicate_reply,
    make_audit_reply,
    make_decision,
    make_implement_reply,
    make_plan_reply,
    make_review_reply,
    make_step,
    make_tweak_reply,
)
from tests.workflows.modes.ultimate.simulation import DEFECT

REJECTING_AUDIT = partial(make_audit_reply, verdict="REJECT", grade="wrong")
REVISING_AUDIT = partial(make_audit_reply, verdict="REVISE", grade="revisit")
FATAL_FLAW_AUDIT = partial(
    make_audit_reply, verdict="REVISE", findings=[{"kind": "fatal-flaw", "text": "It races"}]
)
AMENDING_ADJUDICATION = partial(
    make_adjudicate_reply, disposition="accepted", decisions=[make_decision()]
)
LARGE_DEVIATION_BUILD = partial(make_implement_reply, deviations=[make_decision(large=True)])
PAUSED_BUILD = partial(LARGE_DEVIATION_BUILD, status="pending", edit_count=0)
HAZARDOUS_BUILD = partial(make_implement_reply, hazard="Drop the old table")
EMPTY_TWEAK = partial(make_tweak_reply, edit_count=0)
REGRESSING_TWEAK = partial(make_tweak_reply, fails_checks=True)
DEFECT_REVIEW = partial(make_review_reply, verdict="FIX-FIRST", findings=[DEFECT])
TWEAK_REVIEW = partial(
    make_review_reply, verdict="TWEAK", tweaks=[{"file": "greet.py", "change": "Add a docstring"}]
)
REARCHITECTURE_REVIEW = partial(
    make_review_reply, rearchitecture=[{"need": "Stream it", "inside_request": True}]
)
OUT_OF_SCOPE_REVIEW = partial(
    make_review_reply, rearchitecture=[{"need": "Port it", "inside_request": False}]
)


def reverse_last_decision(task):
    return make_adjudicate_reply(
        task, "accepted", [make_decision(reverses=task["plan"]["decisions"][-1]["id"])]
    )


def add_step(task):
    return make_adjudicate_reply(
        task, "accepted", blueprint={"steps": [make_step(), make_step(action="Export it")]}
    )


def make_hazardous_plan(task):
    return make_plan_reply(task, make_step(hazard="It publishes"))


def make_partly_hazardous_plan(task):
    return make_plan_reply(
        task, make_step(), make_step(action="Publish", check="./is-live", hazard="It publishes")
    )


def add_observed_claim(exit_code, handler):
    """Return `handler` with a claim whose command the event stream shows with `exit_code`."""
    event_stream = {"commands": [ExecutedCommand("make probe", exit_code, "")]}
    claim = {"claim": "It works", "command": "make probe", "grade": "verified end-to-end"}
    return partial(handler, claims=[claim], event_stream=event_stream)
