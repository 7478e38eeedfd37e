"""No sequence of commands gives a unit a second review or repair, except an amendment."""

import shutil

import pytest

from tests.support.project import is_alive
from tests.workflows.modes.gate.common import (
    BROKEN,
    GATE,
    RESERVATION_REF,
    SOUND,
    WITH_FIXER,
    get_error_code,
    list_called_roles,
    read_reservation_document,
    write_reservation_document,
)

pytestmark = pytest.mark.slow


def delete_all_runs(project):
    shutil.rmtree(project.env["RELOOK_HOME"])


def test_gate_returns_stored_receipt_until_unit_is_amended(project):
    def get_receipt(*options):
        return project.run_relook(*GATE, *options, "--json", expect=0).json["receipt"]

    project.create_change({"add.py": SOUND})
    first = project.run_relook(*GATE, "--json", expect=0).json
    receipt = first["receipt"]
    other_options = ("--new", "--reviewer", "beta", "--unit", " SUMS", "--cadence", "slice")
    assert get_receipt(*other_options) == receipt
    assert get_receipt("--rundir", project.directory / "elsewhere") == receipt
    delete_all_runs(project)
    project.run_git("gc", "-q", "--prune=now")
    assert get_receipt() == receipt
    project.commit_files({"more.py": SOUND})
    result = project.run_relook(*GATE, "--new", expect=2)
    assert result.error_code == "review-spent"
    assert f"relook amend {first['id']}" in result.stderr
    assert list_called_roles(project) == ["review"]

    project.run_relook("amend", first["id"], "--reason", " ", expect=2)
    project.run_relook("amend", first["id"], "--reason", "The scope grew", expect=0)
    assert get_error_code(project, "amend", "--reason", "More") == "review-unspent"
    stale_run_id = project.get_status()["id"]
    (amendment,) = project.run_relook(*GATE, "--json", expect=0).json["amendments"]
    assert (amendment["reason"], amendment["by"]) == ("The scope grew", "A User")
    (stored_amendment,) = read_reservation_document(project)["amendments"]
    assert stored_amendment["previous_grant"]["receipt"] == receipt
    assert get_error_code(project, "amend", stale_run_id, "--reason", "Again") == "already-amended"
    assert list_called_roles(project) == ["review"] * 2

    project.run_relook(*GATE, "--unit", "the next", expect=0)
    assert list_called_roles(project) == ["review"] * 3


def test_gate_reviews_once_when_two_runs_start_concurrently(project):
    project.create_change({"add.py": SOUND})
    signals = project.agent_directory / "signals"
    drivers = []
    for name, other_name in (("a", "b"), ("b", "a")):
        barrier = (
            f"touch {signals}/{name}; until test -f {signals}/{other_name}; do sleep 0.02; done"
        )
        project.env = project.env | {"RELOOK_HOME": str(project.directory / name)}
        drivers.append(project.start_relook(*GATE, "--check", barrier))
    assert sorted(driver.wait().exit_code for driver in drivers) == [0, 2]
    assert list_called_roles(project) == ["review"]


def test_unfinished_run_is_resumed_from_any_home_and_never_replaced(project):
    project.create_change({"add.py": BROKEN})
    project.write_script("""
        def review(task): wait_for_signal("review"); return find_bugs(task)
        def fix(task): sys.exit(77)
    """)
    driver = project.start_relook(*WITH_FIXER)
    project.wait_for_calls(1)
    grant = read_reservation_document(project)["grant"]
    assert get_error_code(project, "amend", "--reason", "Now") == "run-locked"
    driver.kill()

    project.env["RELOOK_HOME"] = str(project.directory / "another")
    for arguments, expected_value in (
        ((*GATE, "--reviewer", "beta", "--new"), "alpha"),
        ((*WITH_FIXER, "--check", "false"), "`false`"),
        ((*WITH_FIXER, "--unconfined"), "--unconfined"),
    ):
        result = project.run_relook(*arguments, expect=2)
        assert result.error_code == "unit-reserved"
        assert expected_value in result.stderr
    project.send_signal("review")
    status = project.run_relook(*WITH_FIXER, "--new", "--json", expect=3).json
    assert status["id"] == grant["run_id"]

    shutil.rmtree(grant["run_directory"])
    assert get_error_code(project, *WITH_FIXER) == "owning-run-missing"
    assert list_called_roles(project) == ["review", "fix"]


def test_amend_stops_workers_when_run_is_interrupted(project):
    project.create_change({"add.py": SOUND})
    project.write_script("def review(task): wait_for_signal('never')")
    driver = project.start_relook(*GATE)
    (call,) = project.wait_for_calls(1)
    driver.kill()

    project.run_relook("amend", "--reason", "It hangs", expect=0)

    assert not is_alive(call["pid"])
    assert read_reservation_document(project)["grant"] is None
    assert get_error_code(project, "resume") == "reservation-lost"
    assert list_called_roles(project) == ["review"]


@pytest.mark.parametrize("has_reservation_refs", [False, True])
def test_drained_run_keeps_reservation_when_moved_to_clone(project, has_reservation_refs):
    project.create_change({"add.py": BROKEN})
    project.write_script("def review(task): wait_for_signal('go'); return find_bugs(task)")
    original_directory = project.directory / "first/run"
    driver = project.start_relook(*WITH_FIXER, "--rundir", original_directory)
    project.wait_for_calls(1)
    project.run_relook("drain")
    project.send_signal("go")
    assert driver.wait().exit_code == 3

    clone = project.create_clone()
    if has_reservation_refs:
        clone.run_git("fetch", "-q", "origin", "+refs/relook/gate/*:refs/relook/gate/*")
    moved_directory = shutil.copytree(original_directory, clone.directory / "copy", symlinks=True)
    shutil.rmtree(original_directory.parent)
    clone.write_script("def fix(task): sys.exit(77)")
    clone.run_relook(*WITH_FIXER, "--rundir", moved_directory, expect=3)
    assert read_reservation_document(clone)["grant"]["run_directory"] == str(moved_directory)
    clone.write_script("")
    assert clone.run_relook(*WITH_FIXER, "--new", "--json", expect=0).json["outcome"] == "closed"
    assert list_called_roles(clone) == ["fix", "fix"]


def test_waiting_run_closes_without_new_review_when_moved(project):
    project.create_change({"add.py": BROKEN})
    project.run_relook(*GATE, expect=3)
    project.run_relook("amend", "--reason", "Once more", expect=0)
    run_directory = project.run_relook(*GATE, "--json", expect=3).json["rundir"]
    moved_directory = shutil.move(run_directory, project.directory / "moved")
    project.run_git("update-ref", "-d", RESERVATION_REF)  # A clone does not have it.

    project.run_relook("resume", moved_directory, expect=3)
    project.commit_files({"add.py": SOUND})
    status = project.run_relook(*GATE, "--json", expect=0).json

    assert (status["outcome"], len(status["amendments"])) == ("closed", 1)
    assert list_called_roles(project) == ["review"] * 2


def test_gate_closes_on_user_repair_when_waiting_run_is_deleted(project):
    project.create_change({"add.py": BROKEN})
    project.run_relook(*GATE, expect=3)
    delete_all_runs(project)
    project.commit_files({"add.py": SOUND})
    status = project.run_relook(*GATE, "--json", expect=0).json
    assert (status["outcome"], status["closure"]["changed_paths"]) == ("closed", ["add.py"])
    assert list_called_roles(project) == ["review"]


def test_fixer_repairs_waiting_unit_only_once(project):
    project.create_change({"add.py": BROKEN})
    waiting = project.run_relook(*GATE, "--json", expect=3).json
    assert project.run_relook(*WITH_FIXER, "--json", expect=0).json["outcome"] == "closed"
    assert project.get_status(waiting["id"])["outcome"] == "superseded"
    project.run_relook(*WITH_FIXER, "--new", "--rundir", project.directory / "again", expect=0)
    assert list_called_roles(project) == ["review", "fix"]


def test_gate_rejects_reservation_when_receipt_is_edited(project):
    project.create_change({"add.py": BROKEN})
    project.run_relook(*GATE, expect=3)
    document = read_reservation_document(project)
    document["grant"]["receipt"]["verdict"] = "ACCEPT"
    write_reservation_document(project, document)
    assert get_error_code(project, *GATE) == "reservation-corrupt"


def test_amend_supersedes_waiting_run(project):
    project.create_change({"add.py": BROKEN})
    project.run_relook(*GATE, expect=3)
    project.run_relook("amend", "--reason", "It needs a redesign", expect=0)
    assert project.get_status()["outcome"] == "superseded"
    (amendment,) = read_reservation_document(project)["amendments"]
    assert amendment["reason"] == "It needs a redesign"
