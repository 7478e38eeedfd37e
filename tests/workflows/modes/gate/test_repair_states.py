"""The repair and the closure, through the CLI."""

import hashlib
import json
from pathlib import Path

import pytest

from tests.workflows.modes.gate.common import (
    BROKEN,
    GATE,
    SOUND,
    UNIT,
    WITH_FIXER,
    get_error_code,
    list_called_roles,
    read_reservation_document,
    write_review_script,
    write_test_receipt,
)


def test_gate_saves_receipt_before_repair_and_closes_when_checks_pass(project):
    project.create_change({"add.py": BROKEN})
    checkout = project.snapshot_checkout()
    project.write_script("def fix(task): wait_for_signal('go'); return repair_bugs(task)")
    driver = project.start_relook(*WITH_FIXER, "--json")
    (call,) = project.wait_for_calls(1, "fix")
    receipt = read_reservation_document(project)["grant"]["receipt"]
    project.send_signal("go")
    result = driver.wait()

    status = result.json
    assert result.exit_code == 0
    assert (status["outcome"], status["verdict"]) == ("closed", "REPAIR_REQUIRED")
    assert json.loads(Path(status["rundir"], "receipt.json").read_text()) == receipt
    assert call["task"]["write_set"] == receipt["write_set"] == ["add.py"]
    digest = receipt.pop("digest")
    canonical_json = json.dumps(receipt, sort_keys=True, separators=(",", ":"))
    assert digest == hashlib.sha256(canonical_json.encode()).hexdigest()
    assert project.run_git("show", f"{status['branch']}:add.py") == SOUND.strip()
    assert project.snapshot_checkout() == checkout

    project.run_relook("apply", expect=0)
    assert project.run_relook(*WITH_FIXER, "--json", expect=0).json["outcome"] == "closed"
    assert list_called_roles(project) == ["review", "fix"]


@pytest.mark.parametrize(
    ("fixer_code", "expected_value", "expected_results"),
    [
        pytest.param(
            "write_text('README.md', 'x'); repair_bugs(task)", "README.md", [], id="extra-file"
        ),
        pytest.param("os.remove('add.py')", "test -f add.py", ["FAILED"], id="failing-check"),
    ],
)
def test_gate_allows_no_second_repair_when_first_is_rejected(
    project, fixer_code, expected_value, expected_results
):
    project.create_change({"add.py": BROKEN})
    project.write_script(f"def fix(task): {fixer_code}; return dict(summary='Done')")
    status = project.run_relook(*WITH_FIXER, "--json", expect=1).json
    assert (status["outcome"], status["branch"]) == ("returned-to-owner", None)
    assert expected_value in status["blocker"]
    assert [entry["result"] for entry in status["closure"]["tests"]] == expected_results

    project.commit_files({"add.py": SOUND})
    assert get_error_code(project, *WITH_FIXER) == "repair-spent"
    assert list_called_roles(project) == ["review", "fix"]


def test_gate_rejects_repair_when_it_ignores_finding_and_weakens_test(project):
    project.create_change({"add.py": BROKEN, "more.py": BROKEN}, base={"test_add.py": "assert 1\n"})
    write_review_script(
        project,
        "make_finding('add.py', 2, write_set=['./test_add.py'])",
        "make_finding('more.py', 2)",
    )
    project.run_relook(*GATE, expect=3)
    project.commit_files({"add.py": SOUND, "test_add.py": ""})

    blocker = project.run_relook(*GATE, "--json", expect=1).json["blocker"]

    # There is no third violation, since `./test_add.py` puts the test in the write set.
    ignored_finding, weakened_test = blocker.split(";")
    assert "F2" in ignored_finding
    assert "(test_add.py)" in weakened_test


def test_gate_waits_for_user_repair_when_there_is_no_fixer(project):
    project.create_change({"add.py": BROKEN})
    reviewed_commit = project.run_git("rev-parse", "HEAD")
    receipt_path = write_test_receipt(project)
    waiting = project.run_relook(*UNIT, "--test-receipt", receipt_path, "--json", expect=3).json
    assert (waiting["status"], waiting["verdict"]) == ("waiting", "REPAIR_REQUIRED")

    project.write_files({"add.py": SOUND})
    project.run_git("commit", "-qa", "--amend", "--no-edit")
    assert get_error_code(project, *GATE) == "repair-not-descendant"
    project.run_git("reset", "--soft", reviewed_commit)
    project.run_git("commit", "-qm", "Repair")
    closed = project.run_relook(*GATE, "--json", expect=0).json
    assert (closed["id"], closed["outcome"]) == (waiting["id"], "closed")
    assert closed["closure"]["commit"] == project.run_git("rev-parse", "HEAD")

    unrepaired = project.run_relook(*GATE, reviewed_commit, "--json", expect=1).json
    assert unrepaired["verdict"] == "REPAIR_REQUIRED"
    assert unrepaired["findings"][0]["status"] == "open"
    assert list_called_roles(project) == ["review"]


def test_closure_runs_receipt_checks_when_command_names_other_checks(project):
    project.create_change({"add.py": BROKEN})
    project.run_relook(*GATE, expect=3)
    project.commit_files({"add.py": None})
    assert "test -f add.py" in project.run_relook(*UNIT, "--check", "true", expect=1).stdout


def test_follow_up_run_rejects_edit_of_script_that_inherited_check_runs(project):
    project.create_change({"add.py": BROKEN}, base={"check.sh": "test -f add.py"})
    write_review_script(project, "make_finding('add.py', 2, write_set=['check.sh'])")
    project.run_relook(*UNIT, "--check", "sh check.sh", expect=3)
    project.write_script("def fix(task): write_text('check.sh', 'true'); return repair_bugs(task)")
    status = project.run_relook(*UNIT, "--fixer", "beta", "--json", expect=1).json
    assert "(check.sh)" in status["blocker"]
