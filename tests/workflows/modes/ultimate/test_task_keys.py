"""Tests the keys of tasks and of the JSON report, which workers and users' programs depend on."""

import pytest

from tests.workflows.modes.ultimate.handlers import (
    DEFECT_REVIEW,
    REGRESSING_TWEAK,
    REVISING_AUDIT,
    make_hazardous_plan,
    reverse_last_decision,
)
from tests.workflows.modes.ultimate.replies import make_audit_reply, make_tweak_reply
from tests.workflows.modes.ultimate.simulation import DEFECT, simulate_ultimate

CONTEXT_KEYS = "intent commit_messages related_code dismissals"
EDITOR_KEYS = "plan verification consents failing findings"
COMMENT_KEYS = set(
    "id kind text file line finding quote_check is_beyond_request source is_reviewers disposition"
    " reason is_applied".split()
)


@pytest.fixture(scope="module")
def result():
    """A run with two audits, an approval and two tweak passes."""
    return simulate_ultimate(
        plan=make_hazardous_plan,
        audit=[REVISING_AUDIT, make_audit_reply],
        adjudicate=reverse_last_decision,
        review=DEFECT_REVIEW,
        tweak=[REGRESSING_TWEAK, make_tweak_reply],
    )


@pytest.mark.parametrize(
    ("task_type", "expected_keys"),
    [
        ("frame", ""),
        ("plan", "frame"),
        ("audit", "plan to_grade earlier is_locked"),
        ("adjudicate", "plan findings contested is_locked"),
        ("pride", "plan settled"),
        ("implement", f"{EDITOR_KEYS} is_begun may_pause was_paused"),
        ("review", f"plan files diff is_diff_whole account evidence results {CONTEXT_KEYS}"),
        ("tweak", f"{EDITOR_KEYS} settled refuted"),
    ],
)
def test_task_has_public_keys(result, task_type, expected_keys):
    task = result.executor.last_tasks[task_type]

    assert task.keys() == {"request", "checks", *expected_keys.split()}


def test_task_items_have_public_keys(result):
    tasks = result.executor.last_tasks

    assert tasks["audit"]["plan"].keys() == {"frame", "blueprint", "decisions"}
    assert tasks["audit"]["earlier"][0].keys() == {"id", "text", "disposition", "reason"}
    assert tasks["review"]["account"][0].keys() == {"summary", "steps", "warnings"}
    (open_comment,) = tasks["adjudicate"]["findings"]
    assert (open_comment.keys(), open_comment["disposition"]) == (COMMENT_KEYS, None)
    (defect,) = tasks["tweak"]["settled"]
    assert (defect.keys(), defect["disposition"]) == (COMMENT_KEYS, "accepted")
    assert defect["finding"]["quote"] == DEFECT["quote"]
    (approval,) = tasks["implement"]["consents"]
    assert approval.keys() == {"subject", "step", "approved", "reason"}
    assert (approval["step"], approval["approved"]) == (1, True)


def test_report_dispositions_have_public_keys(result):
    key_sets = [comment.keys() for comment in result.details["dispositions"]]

    assert key_sets == [COMMENT_KEYS - {"finding"}] * 2
