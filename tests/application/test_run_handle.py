import signal

import pytest

import relook
from tests.application.scenarios import FIX_OPTIONS
from tests.support.project import is_alive
from tests.workflows.modes.fix.common import ADD, SOUND, make_partition_files

FOREGROUND = relook.ForegroundDriver()


def test_wait_for_result_times_out_until_run_is_drained(project, client):
    project.create_change(make_partition_files(2)).write_script("wait_for_signal('go')")
    run = client.start_run("fix", **FIX_OPTIONS, workers=1)
    project.wait_for_calls(1)
    with pytest.raises(relook.WaitTimeoutError) as error:
        run.wait_for_result(timeout_seconds=0.1)
    assert error.value.code == "wait-timeout"
    status = run.get_status()
    assert (status.status, status.exit_code) == ("running", None)
    assert [worker.provider for worker in status.workers] == ["alpha"]

    run.drain_workers()
    project.send_signal("go")
    status = client.get_run(run.id).wait_for_result()
    assert (status.status, status.exit_code, status.spend.calls) == ("stopped", 3, 1)
    run.resume_run(foreground=FOREGROUND)
    assert (run.get_status().outcome, len(project.list_calls())) == ("clean", 2)


def test_cancel_run_ends_running_worker(project, client):
    project.create_change({"add.py": SOUND}).write_script("wait_for_signal('never')")
    run = client.start_run("fix", **FIX_OPTIONS)
    (call,) = project.wait_for_calls(1)
    with pytest.raises(relook.InvalidRequestError) as error:
        run.apply_changes()
    assert error.value.code == "run-locked"
    run.cancel_run()
    assert not is_alive(call["pid"])
    assert run.wait_for_result().reason == "cancelled"


@pytest.mark.slow
def test_resume_interrupted_runs_continues_run_when_driver_was_killed(project, client):
    project.create_change({"add.py": SOUND}).write_script("wait_for_signal('go')")
    run = client.start_run("fix", **FIX_OPTIONS)
    project.wait_for_calls(1)
    run.detached_driver.send_signal(signal.SIGKILL)
    assert run.wait_for_result().status == "interrupted"
    project.send_signal("go")
    (resumed_run,) = client.resume_interrupted_runs()
    assert (resumed_run.id, resumed_run.wait_for_result().outcome) == (run.id, "clean")
    assert len(project.list_calls()) == 1


def test_resume_run_raises_error_of_detached_driver_when_it_cannot_start(project, client):
    project.create_change({"add.py": ADD})
    run = client.start_run("fix", **FIX_OPTIONS, budgets={"calls": 1}, foreground=FOREGROUND)
    assert run.get_status().budgets["calls"] == relook.BudgetStatus(spent=1, limit=1)
    with pytest.raises(relook.InvalidRequestError) as error:
        run.resume_run(budgets={"minutes": 1})
    assert error.value.code == "unknown-budget"


def test_driver_control_drains_session_when_called_before_driver_exists(project, client):
    class DrainingDriver(relook.ForegroundDriver):
        def observe_session(self, run_path, control):
            control.drain_workers()
            return super().observe_session(run_path, control)

    project.create_change({"add.py": SOUND})
    run = client.start_run("fix", **FIX_OPTIONS, foreground=DrainingDriver())
    assert (run.get_status().reason, project.list_calls()) == ("drained", [])


def test_run_handle_reads_events_attempts_and_reports(project, client):
    project.create_change({"add.py": SOUND})
    run = client.start_run("fix", **FIX_OPTIONS, foreground=FOREGROUND)
    (launch,) = (event for event in run.read_events() if event["event"] == "launched")
    attempt_log = run.get_attempt_log(launch["attempt"][:8])
    assert list(attempt_log.read_prompt()) == project.list_calls()[0]["prompt"].splitlines()
    assert list(run.read_events(skip_existing=True)) == []
    assert run.get_report() == client.get_run().get_report()
    assert run.render_report() == (run.path / "report.md").read_text()
    assert run.get_diff() == b""
    with pytest.raises(relook.InvalidRequestError) as error:
        run.render_report("pdf")
    assert error.value.code == "unknown-format"
