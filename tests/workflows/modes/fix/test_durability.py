"""Killed processes, competing drivers, drains and budgets, tested through the CLI."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.project import is_alive, wait_until
from tests.workflows.modes.fix.common import ADD, FIX, get_finding_statuses, make_partition_files

pytestmark = pytest.mark.slow

BLOCKED_REVIEW_SCRIPT = """
    def review(task):
        wait_for_signal("go")
        return find_bugs(task)
"""
ALL_FILES = ["part0.py", "part1.py", "part2.py"]


@pytest.fixture
def blocked_driver(project):
    """The driver of a run in which two of three reviewers are waiting for the signal "go"."""
    project.create_change(make_partition_files(3)).write_script(BLOCKED_REVIEW_SCRIPT)
    driver = project.start_relook(*FIX, "--workers", 2)
    project.wait_for_calls(2)
    return driver


def list_reviewed_files(project):
    return sorted(file for call in project.list_calls("review") for file in call["task"]["files"])


@pytest.mark.parametrize("kills_group", [False, True])
def test_resume_adopts_workers_when_driver_was_killed(project, blocked_driver, kills_group):
    blocked_driver.kill(group=kills_group)
    assert project.get_status()["status"] == "interrupted"
    assert all(is_alive(call["pid"]) for call in project.list_calls())
    new_driver = project.start_relook(*FIX)
    wait_until(lambda: project.get_status()["status"] == "running")
    project.send_signal("go")
    result = new_driver.wait()
    assert (result.exit_code, result.stderr.count("adopted")) == (0, 2)
    assert list_reviewed_files(project) == ALL_FILES


def test_resume_collects_workers_that_finished_without_driver(project, blocked_driver):
    blocked_driver.kill()
    project.send_signal("go")
    wait_until(lambda: not any(is_alive(call["pid"]) for call in project.list_calls()))
    project.run_relook("resume", expect=0)
    assert list_reviewed_files(project) == ALL_FILES


@pytest.mark.parametrize("kills_worker", [True, False])
def test_resume_discards_partial_edit_when_all_processes_were_killed(project, kills_worker):
    project.create_change({"add.py": ADD})
    project.write_script("""
        def fix(task):
            if get_call_number() == 1:
                write_text("add.py", "half an ed")
                write_text("temporary.py", "")
                send_signal("editing")
                wait_for_signal("never")
            return repair_bugs(task)
    """)
    driver = project.start_relook(*FIX, "--budget", "retries=0")
    project.wait_for_signal("editing")
    worker = psutil.Process(project.list_calls("fix")[0]["pid"])
    driver.kill(group=True)
    worker.parent().kill()
    if kills_worker:
        worker.kill()
    branch = project.run_relook("resume", "--json", expect=0).json["branch"]
    assert not is_alive(worker.pid)
    assert project.run_git("diff", "--name-only", "feature", branch) == "add.py"
    assert project.run_git("show", f"{branch}:add.py") == "def add(a, b):\n    return a + b"


def test_run_lock_admits_one_of_several_concurrent_drivers(project):
    project.create_change(make_partition_files(1)).write_script(BLOCKED_REVIEW_SCRIPT)
    drivers = [project.start_relook(*FIX) for _ in range(4)]
    project.wait_for_calls(1)
    wait_until(lambda: sum(is_alive(driver.pid) for driver in drivers) == 1)
    (lock_owner,) = [driver for driver in drivers if is_alive(driver.pid)]
    assert project.get_status()["status"] == "running"
    for rejected_driver in (driver for driver in drivers if driver is not lock_owner):
        result = rejected_driver.wait()
        assert (result.exit_code, result.error_code) == (2, "run-locked")
        assert f"pid {lock_owner.pid}" in result.stderr
    project.send_signal("go")
    assert lock_owner.wait().exit_code == 0
    assert len(project.list_calls()) == len(project.run_relook("list", "--json").json) == 1


def test_concurrent_runs_all_finish_when_state_directory_is_new(project):
    project.create_change(make_partition_files(1))
    runs = [project.start_relook(*FIX, "--new") for _ in range(8)]
    while any(is_alive(run.pid) for run in runs):
        project.run_relook("list", expect=0)
    assert [run.wait().exit_code for run in runs] == [0] * 8
    assert [run["outcome"] for run in project.run_relook("list", "--json").json] == ["clean"] * 8


@pytest.mark.parametrize("trigger", ["command", "file", signal.SIGTERM, signal.SIGINT])
def test_drain_lets_running_workers_finish_and_same_command_resumes(
    project, blocked_driver, trigger
):
    if trigger == "command":
        project.run_relook("drain", expect=0)
    elif trigger == "file":
        Path(project.get_status()["drain_file"]).touch()
    else:
        os.killpg(blocked_driver.pid, trigger)
    project.send_signal("go")
    assert blocked_driver.wait().exit_code == 3
    report = project.get_report()
    assert (report["status"], report["partial"]) == ("stopped", True)
    assert report["reason"].startswith("drained")
    assert (len(report["reviewed"]), len(report["unread"]), len(project.list_calls())) == (2, 1, 2)
    project.run_relook(*FIX, expect=0)
    assert list_reviewed_files(project) == ALL_FILES


@pytest.mark.parametrize("trigger", ["command", "command with no driver", "second Ctrl-C"])
def test_cancel_stops_workers_without_charging_retry(project, blocked_driver, trigger):
    if trigger == "second Ctrl-C":
        os.kill(blocked_driver.pid, signal.SIGINT)
        log_path = Path(project.get_status()["rundir"], "log.jsonl")
        wait_until(lambda: "draining" in log_path.read_text())
        os.kill(blocked_driver.pid, signal.SIGINT)
        assert blocked_driver.wait().exit_code == 3
    else:
        if trigger != "command":
            blocked_driver.kill()
        project.run_relook("cancel", expect=0)
    assert not any(is_alive(call["pid"]) for call in project.list_calls())
    assert project.get_status()["status"] == "stopped"
    project.send_signal("go")
    assert project.run_relook("resume", "--json", expect=0).json["budgets"]["retries"]["spent"] == 0


def test_resume_preserves_spent_budget_and_makes_only_missing_calls(project):
    project.create_change({"add.py": ADD})  # It takes four calls: review, verify, fix and review.
    result = project.run_relook(*FIX, "--budget", "calls=3", expect=3)
    status = project.get_status()
    assert status["status"] == "stopped"
    assert (status["budgets"]["calls"]["spent"], status["budgets"]["calls"]["limit"]) == (3, 3)
    assert re.search(r"\b3\b.*\b3\b.*--budget calls=N", result.stdout)
    project.run_relook(*FIX, "--budget", "calls=3", expect=3)
    project.run_relook(*FIX, expect=3)
    assert len(project.list_calls()) == 3
    assert project.get_report()["partial"] is True
    assert "partial" in Path(status["rundir"], "report.md").read_text()
    assert get_finding_statuses(project) == {"F1": "fixed"}
    assert list(project.get_report()["unread"]) == ["add.py"]
    project.run_relook("resume", "--budget", "calls=4", expect=0)
    assert [call["role"] for call in project.list_calls()] == ["review", "verify", "fix", "review"]


def test_finished_run_is_reused_unless_new_is_passed(project):
    project.create_change(make_partition_files(1))
    first = project.run_relook(*FIX, "--json", expect=0).json
    second = project.run_relook(*FIX, "--json", expect=0)
    assert (second.json["id"], len(project.list_calls())) == (first["id"], 1)
    assert "--new" in second.stderr
    assert project.run_relook(*FIX, "--new", "--json", expect=0).json["id"] != first["id"]


def test_fix_starts_new_run_with_notice_when_target_changed(project):
    project.create_change(make_partition_files(1))
    first = project.run_relook(*FIX, "--budget", "calls=0", "--json", expect=3).json
    project.commit_files({"add.py": ADD})
    second = project.run_relook(*FIX, "--json", expect=0)
    assert second.json["id"] != first["id"]
    assert re.search(rf"note: .*{first['id']}", second.stderr)


def test_resume_rejects_other_provider_or_model(project):
    project.create_change({"add.py": ADD})
    model_options = ("--reviewer-model", "big", "--fixer-model", "small")
    project.run_relook(*FIX, *model_options, "--budget", "calls=1", expect=3)
    result = project.run_relook("fix", "--reviewer", "beta", expect=2)
    assert result.error_code == "provider-changed"
    assert re.search(r"alpha \(big\).*beta", result.stderr)
    result = project.run_relook("fix", "--fixer-model", "other", expect=2)
    assert result.error_code == "provider-changed"
    assert "beta (other)" in result.stderr
    project.run_relook("fix", "--budget", "calls=9", expect=0)
    assignments = {
        (call["role"], call["name"], call["env"]["RELOOK_MODEL"]) for call in project.list_calls()
    }
    assert assignments == {
        ("review", "alpha", "big"),
        ("verify", "alpha", "big"),
        ("fix", "beta", "small"),
    }


def test_run_finishes_when_user_deletes_reviewed_branch(project, blocked_driver):
    project.run_git("switch", "-q", "main")
    project.run_git("branch", "-q", "-D", "feature")
    project.run_git("reflog", "expire", "--expire=now", "--all")
    project.run_git("gc", "-q", "--prune=now")
    project.send_signal("go")
    assert blocked_driver.wait().exit_code == 0


def test_detached_run_finishes_in_background(project):
    project.create_change(make_partition_files(1)).write_script(BLOCKED_REVIEW_SCRIPT)
    assert project.run_relook(*FIX, "--detach", "--json", expect=0).json["status"] == "running"
    project.send_signal("go")
    wait_until(lambda: project.get_status()["outcome"] == "clean")


@pytest.mark.parametrize("command", ["status", "list", "drain"])
def test_status_commands_import_no_slow_module(project, command):
    project.create_change(make_partition_files(1)).run_relook(*FIX, "--budget", "calls=0", expect=3)
    argv = [sys.executable, "-X", "importtime", "-m", "relook", command]
    result = subprocess.run(
        argv, cwd=project.root, env=project.env, capture_output=True, check=True
    )
    imported_modules = {line.split()[-1] for line in result.stderr.decode().splitlines()}
    assert "sqlite3" in imported_modules
    assert not imported_modules & {
        "sqlalchemy",
        "pydantic",
        "alembic",
        "jinja2",
        "psutil",
    }
