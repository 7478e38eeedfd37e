"""Approvals, status and input validation of the `loop` command."""

import signal

import pytest

from relook.testing.crash_sweep import inject_crash_at
from tests.workflows.modes.loop.common import (
    CHECK_OPTION,
    LOOP_COMMAND,
    ONLY_LOOP_COMMAND,
    get_stage_statuses,
    prepare_project,
)


def test_rejection_reason_reaches_worker_and_approval_works_after_driver_crash(project):
    prepare_project(project)
    result = project.run_relook(*LOOP_COMMAND, expect=3)
    assert "sh evals/sum.sh" in result.stdout
    assert "relook approve" in result.stdout
    assert "+grep -q" in project.run_relook("report", expect=0).stdout
    assert get_stage_statuses(project.get_report())["build or repair"] == "pending"

    project.run_relook("reject", "--reason", "Cover negative numbers", expect=3)
    assert "Cover negative numbers" in project.list_calls("evals")[1]["prompt"]
    assert not project.list_calls("build")

    project.run_relook("resume", before=lambda: inject_crash_at(1), expect=-signal.SIGKILL)
    assert project.get_status()["status"] == "interrupted"
    project.run_relook("approve", expect=0)
    assert not project.list_calls("run"), "relook runs an approved command itself"
    assert project.get_report()["evals"][0]["basis"] == "run"


def test_report_lists_file_as_unreviewed_when_run_stops_before_review(project):
    prepare_project(project, "def build(task): return wait_for_signal('go') or fix_operator()")
    process = project.start_relook(*ONLY_LOOP_COMMAND, *CHECK_OPTION)
    project.wait_for_calls(1, "build")
    project.run_relook("drain", expect=0)
    project.send_signal("go")
    assert process.wait().exit_code == 3
    assert project.get_report()["unread"] == {"add.py": "it has had no review"}


def test_status_shows_progress_during_run(project):
    script = """
        def build(task):
            if task["round"] == 2:
                wait_for_signal("go")
                return fix_operator()
            write_text("add.py", "# Adds.\\n" + read_text("add.py"))
            choice = {"kind": "product", "question": "Floats too?", "choice": "Yes."}
            return {"summary": "Explained it.", "decisions": [choice]}
    """
    prepare_project(project, script)
    process = project.start_relook(*ONLY_LOOP_COMMAND, *CHECK_OPTION)
    project.wait_for_calls(2, "build")
    assert project.get_status()["progress"] == {
        "control": "autonomous",
        "round": 2,
        "eval_failures": ["check-1"],
        "open_findings": ["F1 add.py:3"],
        "defect_classes": ["wrong operator"],
        "fixes_attempted": ["round 1: Explained it."],
        "repeated_failures": [],
        "decisions": ["assumed: Floats too? Yes."],
        "evidence_unavailable": [],
    }
    assert "open findings: F1 add.py:3" in project.run_relook("status").stdout
    project.send_signal("go")
    assert process.wait().exit_code == 0
    status = project.get_status()
    assert (status["progress"]["open_findings"], bool(status["branch"])) == ([], True)


EVAL_TOML = "[[eval]]\nid = 'a'\ncommand = 'true'\n"


@pytest.mark.parametrize(
    ("evals", "flags", "error_code", "invalid_value"),
    [
        ("", (), "no-evals", "evals.toml"),
        ("[[eval]]\nid = 'a'\n", (), "invalid-value", "`rubric`"),
        (EVAL_TOML.replace("true", " "), (), "invalid-value", "eval.0.command"),
        (EVAL_TOML + EVAL_TOML, (), "invalid-value", "id 'a'"),
        (EVAL_TOML + "hard = false\n", (), "invalid-value", "`threshold`"),
        (EVAL_TOML + "weight = 2\n", (), "invalid-value", "`weight`"),
        (EVAL_TOML + "min_passes = 2\n", (), "invalid-value", "`min_passes`"),
        (EVAL_TOML.replace("'a'", "'check-1'"), CHECK_OPTION, "invalid-value", "id 'check-1'"),
        (EVAL_TOML, ("--risk", "high"), "no-rollback-eval", "rollback = true"),
        (EVAL_TOML, ("--budget", "rounds=6"), "budget-above-cap", "rounds"),
        (EVAL_TOML, ("--builder", "ruff"), "agent-required", "ruff"),
    ],
)
def test_loop_rejects_invalid_input(project, evals, flags, error_code, invalid_value):
    prepare_project(project, files={"evals.toml": evals})
    result = project.run_relook(*ONLY_LOOP_COMMAND, "--evals", "evals.toml", *flags, expect=2)
    assert result.error_code == error_code
    assert invalid_value in result.stderr


def test_loop_rejects_task_that_names_missing_file(project):
    result = project.run_relook("loop", "tsak.md", expect=2)
    assert result.error_code == "file-not-found"
    assert "tsak.md" in result.stderr


ROLLBACK_SCRIPT = """
    def intake(task):
        return {"objective": "Sums", "tier": "high", "rationale": "Money", "user_facing": False}
    def evals(task):
        return {"evals": [{"id": "undo", "command": "test -s add.py", "rollback": True}]}
"""
DECISION_SCRIPT = """
    default_intake = intake
    def intake(task):
        decision = {"kind": "product", "question": "Floats too?", "choice": "Yes."}
        return default_intake(task) | {"decisions": [decision]}
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "script", "exit_code"),
    [
        pytest.param(CHECK_OPTION, "", 0, id="typed"),
        pytest.param((), "", 3, id="configured"),
        pytest.param((*CHECK_OPTION, "--editable", "check.sh"), "", 3, id="unfrozen"),
        pytest.param((*CHECK_OPTION, "--evals", "evals.toml"), "", 3, id="evals file"),
        pytest.param(CHECK_OPTION, ROLLBACK_SCRIPT, 3, id="model-written"),
        pytest.param(CHECK_OPTION, DECISION_SCRIPT, 3, id="decision"),
    ],
)
def test_contract_needs_approval_unless_it_has_only_typed_checks(
    project, options, script, exit_code
):
    prepare_project(project, script)
    evals = "[[eval]]\nid = 'sum'\ncommand = 'sh check.sh'\n"
    project.commit_files({"relook.toml": "checks = ['sh check.sh']\n", "evals.toml": evals})
    project.run_relook(*LOOP_COMMAND, *options, expect=exit_code)
    assert bool(project.list_calls("build")) == (exit_code == 0)
