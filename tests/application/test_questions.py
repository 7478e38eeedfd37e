import pytest

import relook
from tests.application.scenarios import FIX_OPTIONS, GATE_OPTIONS, LOOP_OPTIONS, PANEL_OPTIONS
from tests.workflows.modes.fix.common import ADD, SOUND
from tests.workflows.modes.loop import common as loop
from tests.workflows.modes.panel import common as panel

FOREGROUND = relook.ForegroundDriver()
IDLE_FIXER = "def fix(task): return {'summary': 'No change.'}"
GATE_REVIEWER = """
def review(task):
    reply = find_bugs(task)
    return reply | {"findings": [finding | {"introduced": True} for finding in reply["findings"]]}
"""


def get_error_code(function, *args, **kwargs):
    with pytest.raises(relook.InvalidRequestError) as error:
        function(*args, **kwargs)
    return error.value.code


@pytest.fixture
def parked_run(project, client):
    """Return a `fix` run that waits, with the parked finding F1."""
    project.create_change({"add.py": ADD}).write_script(IDLE_FIXER)
    run = client.start_run("fix", **FIX_OPTIONS, foreground=FOREGROUND)
    assert run.get_status().status == "waiting"
    return run


def test_answer_question_continues_loop_when_approved(project, client):
    loop.prepare_project(project)
    run = client.start_run("loop", **LOOP_OPTIONS, foreground=FOREGROUND)
    (question,) = run.list_questions()
    assert (question.type_name, question.answer_schema["required"]) == ("approval", ["approved"])
    assert get_error_code(run.answer_question, {"reason": "Yes"}) == "invalid-answer"
    assert get_error_code(run.unpark_findings, None) == "question-not-pending"
    assert (
        get_error_code(run.answer_question, {"approved": True}, question_id="other")
        == "question-not-pending"
    )
    run.answer_question({"approved": True}, question_id=question.id)
    assert run.wait_for_result().exit_code == relook.Code.PASSED
    assert get_error_code(run.approve_request) == "question-not-pending"


def test_reject_request_passes_reason_to_worker(project, client):
    loop.prepare_project(project)
    run = client.start_run("loop", **LOOP_OPTIONS, foreground=FOREGROUND)
    run.reject_request("Cover negative numbers", foreground=FOREGROUND)
    assert any("Cover negative numbers" in call["prompt"] for call in project.list_calls())


def test_foreground_driver_answers_question_with_callback(project, client):
    loop.prepare_project(project)
    foreground = relook.ForegroundDriver(on_question=lambda _: {"approved": True})
    run = client.start_run("loop", **LOOP_OPTIONS, foreground=foreground)
    assert run.get_status().exit_code == relook.Code.PASSED


def test_answer_question_saves_dismissal_for_later_runs(client, parked_run):
    answer = {"action": "dismiss", "findings": ["F1"], "reason": "Intended"}
    parked_run.answer_question(answer, foreground=FOREGROUND)
    (finding,) = parked_run.get_report().findings
    assert (finding.status, parked_run.get_status().exit_code) == ("dismissed", 0)
    dismissal = client.list_dismissals()[finding.fingerprint]
    assert (dismissal.location, dismissal.reason) == ("add.py:2", "Intended")
    client.undo_dismissal(finding.fingerprint)
    assert client.list_dismissals() == {}


def test_unpark_findings_gives_finding_to_fixer_again(project, parked_run):
    project.write_script("")
    parked_run.unpark_findings(["f1"], foreground=FOREGROUND)
    assert [finding.status for finding in parked_run.get_report().findings] == ["fixed"]


def test_answer_question_leaves_run_waiting_when_triage_answer_is_invalid(client, parked_run):
    answer_question = parked_run.answer_question
    assert (
        get_error_code(answer_question, {"action": "ignore", "findings": ["F1"]})
        == "invalid-answer"
    )
    assert (
        get_error_code(answer_question, {"action": "dismiss", "findings": []}) == "invalid-answer"
    )
    assert (
        get_error_code(answer_question, {"action": "dismiss", "findings": ["F9"]})
        == "finding-not-eligible"
    )
    assert get_error_code(parked_run.dismiss_findings, []) == "invalid-option"
    assert get_error_code(parked_run.approve_request) == "question-not-pending"
    assert (parked_run.get_status().status, client.list_dismissals()) == ("waiting", {})


def test_dismiss_findings_updates_outcome_of_finished_panel(project, client):
    project.commit_files({"add.py": ADD})
    panel.write_panel_script(project)
    run = client.start_run("panel", **PANEL_OPTIONS, fail_on="major", foreground=FOREGROUND)
    assert run.get_status().exit_code == relook.Code.FAILED
    run.dismiss_findings(None, "Intended")
    assert run.get_status().exit_code == relook.Code.PASSED
    assert [finding.status for finding in run.get_report().findings] == ["dismissed"]


def test_answer_question_closes_gate_with_repair_commit(project, client):
    project.create_change({"add.py": ADD}).write_script(GATE_REVIEWER)
    run = client.start_run("gate", **GATE_OPTIONS, foreground=FOREGROUND)
    assert get_error_code(run.answer_question, {}) == "invalid-answer"
    assert get_error_code(run.answer_question, {"commit": "HEAD"}) == "invalid-answer"
    assert get_error_code(run.answer_question, {"commit": "absent"}) == "commit-not-found"
    assert run.get_status().status == "waiting"
    project.commit_files({"add.py": ADD.replace("-", "+")})
    run.answer_question({"commit": "HEAD"}, foreground=FOREGROUND)
    assert run.get_status().exit_code == relook.Code.PASSED


def test_amend_unit_grants_another_review(project, client):
    project.create_change({"add.py": SOUND})
    first_run = client.start_run("gate", **GATE_OPTIONS, foreground=FOREGROUND)
    project.commit_files({"add.py": SOUND + "# Revised.\n"})
    assert get_error_code(client.start_run, "gate", **GATE_OPTIONS) == "review-spent"
    assert client.amend_unit(reason="Redesigned") == relook.AmendmentResult("sums", first_run.id)
    second_run = client.start_run("gate", **GATE_OPTIONS, foreground=FOREGROUND)
    assert (second_run.get_status().exit_code, len(project.list_calls("review"))) == (0, 2)
