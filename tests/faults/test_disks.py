"""A disk fills, becomes read-only or loses power, at random moments and at the worst ones.

With `SEEDS=N` in the environment, the random test tries N seeds for every mode.
"""

import os
import signal
import tempfile
from functools import partial
from pathlib import Path

import pytest

from relook.adapters.process.launcher import LocalLauncher
from tests.chaos.fault_injection import kill_driver, simulate_reboot
from tests.chaos.process_tree import call_in_subreaper, find_descendants
from tests.chaos.scenarios import SCENARIOS
from tests.chaos.trial import Trial, run_baseline
from tests.faults.disks import Disk, Ext4Disk, call_on_disk
from tests.support.project import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

SEEDS = range(int(os.environ.get("SEEDS", "1")))
MODES = list(SCENARIOS) if "SEEDS" in os.environ else ["fix"]
FAULT_COUNT = 12
DISK_FULL_MESSAGES = ("No space left", "disk is full", "disk full", "disk space")


@pytest.fixture
def disk_directory():
    """Yield a directory outside `tmp_path`, which may be in memory."""
    with tempfile.TemporaryDirectory(prefix="relook-disk-") as directory:
        yield Path(directory).resolve()


def wait_for_descendants():
    wait_until(lambda: not find_descendants())


def has_exited_successfully(attempt_directory):
    exit_record = attempt_directory / "exit"
    return exit_record.exists() and exit_record.read_text().endswith("exited 0\n")


def fill_disk(disk, trial):
    trial.allowed_stop_messages += DISK_FULL_MESSAGES
    with disk.fill_space(free_block_count=trial.rng.choice([0, 0, 1, 3, 10, 30])):
        wait_for_descendants()
        trial.reap_drivers()
        trial.ensure_driver()  # The user tries again before freeing space.
        wait_for_descendants()
        trial.reap_drivers()
    for attempt_directory in trial.project.directory.glob("home/runs/*/attempts/*"):
        if not has_exited_successfully(attempt_directory):
            trial.faulted_attempt_ids.add(attempt_directory.name)
    trial.counts["full disks"] += 1


def inject_power_loss(disk, trial):
    if trial.rng.random() < 0.5:  # Workers finish with no driver, and are collected after the loss.
        kill_driver(trial)
        wait_for_descendants()
    simulate_reboot(trial)
    disk.simulate_power_loss()
    trial.counts["power losses"] += 1


def run_with_disk_fault(project, disk, mode, seed, baseline, fault):
    trial = Trial(project, mode, seed)
    if fault is inject_power_loss:
        disk.sync_filesystem()  # The user's files were written long before.
    return trial.run_with_faults(baseline, [partial(fault, disk)], FAULT_COUNT)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("disk_type", "fault"), [(Disk, fill_disk), (Ext4Disk, inject_power_loss)])
def test_run_matches_baseline_when_disk_fails(disk_directory, disk_type, fault, mode, seed):
    baseline = call_in_subreaper(run_baseline, disk_directory / "baseline", mode)
    disk = disk_type(disk_directory)
    counts = call_on_disk(disk, run_with_disk_fault, mode, seed, baseline, fault)
    assert counts["full disks"] + counts["power losses"] >= 2


def inject_crash_after_launch():
    start_process = LocalLauncher.start_process

    def start_and_crash(*arguments):
        start_process(*arguments)
        os.kill(os.getpid(), signal.SIGKILL)

    LocalLauncher.start_process = start_and_crash


def run_with_power_loss_after_each_worker(project, disk):
    """Kill the driver after each launch, and simulate a power loss when that worker exits."""
    trial = Trial(project, "gate", 0)
    disk.sync_filesystem()
    while project.run_relook(*trial.command, before=inject_crash_after_launch).exit_code < 0:
        wait_for_descendants()
        disk.simulate_power_loss()
    disk.simulate_power_loss()
    return trial.finish_run()


def test_worker_result_survives_power_loss(disk_directory):
    baseline = call_in_subreaper(run_baseline, disk_directory / "baseline", "gate")
    assert (
        call_on_disk(Ext4Disk(disk_directory), run_with_power_loss_after_each_worker)
        == baseline.summary
    )


def resume_after_read_only_disk(project, disk):
    trial = Trial(project, "gate", 0)
    with disk.remount_read_only():
        assert "Read-only file system" in project.run_relook(*trial.command, expect=3).stderr
    project.run_relook(*trial.command, "--budget", "calls=1", expect=3)
    with disk.remount_read_only():
        for command in (trial.command, ["resume"]):
            stderr = project.run_relook(*command, expect=3).stderr
            assert "Read-only file system" in stderr
            assert "--new" not in stderr
        assert project.get_status()["status"] == "stopped"
        assert project.get_report()["partial"]
    assert len(project.list_calls()) == 1
    return trial.finish_run()["outcome"]


def test_run_stays_readable_and_resumable_when_disk_is_read_only(disk_directory):
    assert call_on_disk(Disk(disk_directory), resume_after_read_only_disk) == "closed"
