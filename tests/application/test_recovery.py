"""Ways out of a run that has failed, hangs or has lost its directory."""

import os
import shutil
import signal

import pytest

from tests.support.project import is_alive, wait_until
from tests.workflows.modes.fix import common as fix
from tests.workflows.modes.gate import common as gate
from tests.workflows.modes.loop import common as loop
from tests.workflows.modes.ultimate import common as ultimate

pytestmark = pytest.mark.slow

BLOCKING_SCRIPT = "def review(task): wait_for_signal('never')"


def set_up_fix(project):
    project.create_change({"a.py": fix.SOUND})
    return fix.FIX


def set_up_gate(project):
    project.create_change({"add.py": gate.SOUND})
    return gate.UNIT


def set_up_loop(project):
    loop.prepare_project(project)
    return loop.ONLY_LOOP_COMMAND


def set_up_ultimate(project):
    ultimate.set_up_project(project, "tweak = make_tweak_reply")
    return ultimate.ULTIMATE_WITH_CHECK


@pytest.mark.parametrize("set_up", [set_up_fix, set_up_gate, set_up_loop, set_up_ultimate])
def test_retry_runs_failed_check_again_after_gc(project, set_up):
    service_file = project.directory / "service-is-up"
    check = f"test -e {service_file}"
    assert "--retry" in project.run_relook(*set_up(project), "--check", check, expect=1).stdout
    project.run_relook("gc", expect=0)
    project.run_relook("resume", "--retry", expect=1)
    service_file.touch()
    project.run_relook("resume", "--retry", expect=0)


@pytest.mark.parametrize(
    ("set_up", "task_type", "options"),
    [(set_up_loop, "build", loop.CHECK_OPTION), (set_up_ultimate, "implement", ())],
)
def test_retry_repeats_only_failed_worker(project, set_up, task_type, options):
    command = set_up(project)
    script = (project.agent_directory / "script.py").read_text()
    project.write_script(f"{script}\ndef {task_type}(task): raise SystemExit(1)")
    project.run_relook(*command, *options, expect=1)
    earlier_roles = [call["role"] for call in project.list_calls()]
    project.write_script(script)
    project.run_relook("resume", "--retry", expect=0)
    later_roles = {call["role"] for call in project.list_calls()[len(earlier_roles) :]}
    assert later_roles.intersection(earlier_roles) == {task_type}


def test_cancel_ends_suspended_driver_and_its_worker(project):
    project.create_change({"a.py": fix.SOUND}).write_script(BLOCKING_SCRIPT)
    driver = project.start_relook(*fix.FIX)
    (call,) = project.wait_for_calls(1)
    os.kill(driver.pid, signal.SIGSTOP)
    project.run_relook("cancel", expect=0)
    assert not is_alive(call["pid"])
    assert project.get_status()["status"] == "stopped"


def test_driver_and_worker_stop_when_run_directory_is_deleted(project):
    project.create_change({"a.py": fix.SOUND}).write_script(BLOCKING_SCRIPT)
    driver = project.start_relook(*fix.FIX)
    (call,) = project.wait_for_calls(1)
    shutil.rmtree(run_path := project.get_status()["rundir"])
    assert driver.wait().error_code == "run-directory-deleted"
    wait_until(lambda: not is_alive(call["pid"]))
    assert not os.path.exists(run_path)
