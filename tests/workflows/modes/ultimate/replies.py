"""Builds each task type's reply. With the defaults, a run ends in SHIP.

The text of this file also starts each scripted agent's script, so it imports nothing.
"""

CHECK = "grep -q hello greet.py"
DECISION_RISK = {"confidence": "high", "origin": "invented-by-agent", "blast_radius": "local"}


def make_decision(**overrides):
    return {
        "chosen": "A function",
        "alternatives": ["A class"],
        "why": "It holds no state",
        "critical": False,
        **DECISION_RISK,
        **overrides,
    }


def make_step(**overrides):
    return {
        "action": "Write greet",
        "files": ["greet.py"],
        "result": "It greets",
        "check": CHECK,
        "fails_when": "The word is missing",
        **overrides,
    }


def make_dispositions(task, disposition="accepted"):
    return [
        {"finding": finding["id"], "disposition": disposition, "reason": "I read the code"}
        for finding in task["findings"]
    ]


def make_frame_reply(task):
    return {"restatement": "Add a greeting", "deliverable": "code", "acceptance": "It says hello"}


def make_plan_reply(task, *steps):
    return {"decisions": [make_decision()], "blueprint": {"steps": list(steps) or [make_step()]}}


def make_audit_reply(task, verdict="SOUND", grade="sound", findings=()):
    reason = f"It is {grade}:\n  *see* <the code>"
    grades = [
        {"decision": decision_id, "verdict": grade, "reason": reason, **DECISION_RISK}
        for decision_id in task["to_grade"]
    ]
    return {"verdict": verdict, "grades": grades, "findings": list(findings)}


def make_adjudicate_reply(task, disposition="rejected", decisions=(), **overrides):
    reversals = [
        make_decision(chosen="The safest", reverses=decision_id)
        for decision_id in task["contested"]
    ]
    dispositions = make_dispositions(task, disposition)
    return {"dispositions": dispositions, "decisions": [*reversals, *decisions], **overrides}


def make_pride_reply(task):
    return {"proud": True, "answer": "Yes.", "hedges": []}


def make_implement_reply(task, status="done", **overrides):
    rejected_steps = [approval["step"] for approval in task["consents"] if not approval["approved"]]
    step_count = len(task["plan"]["blueprint"]["steps"])
    steps = [
        {"step": number, "status": "dropped" if number in rejected_steps else status}
        for number in range(1, step_count + 1)
    ]
    applied_ids = [finding["id"] for finding in task["findings"]]
    return {"summary": "Added greet.", "steps": steps, "applied": applied_ids, **overrides}


def make_review_reply(task, **overrides):
    return {"examined": task["files"], "findings": [], **overrides}


def make_tweak_reply(task, disposition="accepted", **overrides):
    return {
        "summary": "Tweaked it.",
        "dispositions": make_dispositions(task, disposition),
        "applied": [finding["id"] for finding in task["findings"]],
        **overrides,
    }
