import os
import signal
import time

import psutil
import pytest

from relook.application import detached_driver
from tests.support.project import wait_until
from tests.workflows.modes.fix.common import FIX, make_partition_files

pytestmark = pytest.mark.slow


def test_resume_all_continues_crashed_runs_but_not_drained_ones(project):
    project.create_change(make_partition_files(2)).write_script("wait_for_signal('go')")
    run_ids = {}
    for scenario in ("killed", "drained, then killed", "terminated"):
        driver = project.start_relook(*FIX, "--new", "--workers", 1)
        project.wait_for_calls(len(run_ids) + 1)
        run_ids[scenario] = project.get_status()["id"]
        if scenario == "terminated":
            os.kill(driver.pid, signal.SIGTERM)
            project.send_signal("go")
            assert driver.wait().exit_code == 3
            continue
        if scenario != "killed":
            project.run_relook("drain")
        driver.kill()

    def list_finished_scenarios():
        return [
            scenario
            for scenario, run_id in run_ids.items()
            if project.get_status(run_id)["outcome"]
        ]

    def simulate_reboot():
        psutil.boot_time = time.time

    project.run_relook("resume", "--all", expect=0)
    assert list_finished_scenarios() == ["killed"]
    project.run_relook("resume", "--all", expect=0, before=simulate_reboot)
    assert list_finished_scenarios() == ["killed", "terminated"]


def test_detach_launches_no_worker_when_drain_file_is_created_after_banner(project):
    def drain_before_driver_starts():
        start_driver = detached_driver.start_detached_driver

        def drain_and_start_driver(context, run_directory, options):
            run_directory.drain_file.touch()
            return start_driver(context, run_directory, options)

        detached_driver.start_detached_driver = drain_and_start_driver

    project.create_change(make_partition_files(1)).run_relook(
        *FIX, "--detach", before=drain_before_driver_starts
    )
    wait_until(lambda: project.get_status()["status"] != "running")
    assert (project.get_status()["reason"], project.list_calls()) == ("drained", [])
