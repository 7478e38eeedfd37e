"""The faults that a trial injects. A kill adds to `trial.counts` only if its target was alive."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import psutil

from relook.adapters.process.launcher import SUPERVISOR_ARGV
from tests.chaos.invariants import query_store
from tests.chaos.process_tree import find_descendants, kill_descendants, kill_process
from tests.support.project import is_alive, wait_until

SUPERVISOR_SEARCH_SECONDS = 0.5
SUPERVISOR_POLL_INTERVAL_SECONDS = 0.03


def kill_driver(trial):
    _kill_random_driver(trial, os.kill, "killed: drivers")


def kill_driver_group(trial):
    _kill_random_driver(trial, os.killpg, "killed: process groups")


def kill_supervisor(trial):
    if match := _find_supervisor(trial):
        supervisor, attempt_id = match
        trial.faulted_attempt_ids.add(attempt_id)
        trial.counts["killed: supervisors"] += kill_process(supervisor)


def kill_worker(trial):
    """Kill at most one worker per job: each kill costs a retry, and those must not run out."""
    if not (match := _find_supervisor(trial)):
        return
    supervisor, attempt_id = match
    (run_directory,) = trial.list_run_directories()
    (attempt,) = query_store(run_directory, f"SELECT * FROM attempts WHERE id = '{attempt_id}'")
    if attempt["job"] in trial.faulted_job_keys:
        return
    counter_name = "killed: workers" if attempt["provider"] else "killed: checks"
    with suppress(psutil.NoSuchProcess):
        if children := supervisor.children():
            trial.faulted_attempt_ids.add(attempt_id)
            trial.faulted_job_keys.add(attempt["job"])
            trial.counts[counter_name] += kill_process(children[0])


def simulate_reboot(trial):
    command_lines = kill_descendants()
    trial.faulted_attempt_ids.update(map(parse_attempt_id, command_lines))
    trial.counts["killed: everything at once"] += bool(command_lines)


def drain_run(trial):
    trial.counts["drains"] += 1
    if trial.rng.random() < 0.5:
        trial.project.run_relook("drain")
    else:
        os.kill(trial.rng.choice(trial.drivers).pid, signal.SIGTERM)


def start_competing_driver(trial):
    trial.counts["competing drivers"] += 1
    trial.start_driver()


def parse_attempt_id(argv):
    """Return the attempt id in a supervisor's command line, or None for any other process."""
    is_supervisor = argv[: len(SUPERVISOR_ARGV)] == SUPERVISOR_ARGV
    return Path(argv[len(SUPERVISOR_ARGV)]).name if is_supervisor else None


def _kill_random_driver(trial, send_signal, counter_name):
    driver = trial.rng.choice(trial.drivers)  # It is not reaped yet, so its pid is not reused.
    trial.counts[counter_name] += is_alive(driver.pid)
    send_signal(driver.pid, signal.SIGKILL)
    wait_until(lambda: not is_alive(driver.pid))
    time.sleep(trial.rng.choice([0, 0, 0.3]))  # Lets workers exit while there is no driver.


def _find_supervisor(trial):
    """Return a random supervisor and its attempt id, or None if none appears soon."""
    deadline = time.monotonic() + SUPERVISOR_SEARCH_SECONDS
    while trial.ensure_driver() and time.monotonic() < deadline:
        # Until its exec, a supervisor's child has the same command line, but leads no session.
        matches = [
            (process, attempt_id)
            for process, argv in find_descendants().items()
            if (attempt_id := parse_attempt_id(argv)) and _is_session_leader(process)
        ]
        if matches:
            return trial.rng.choice(matches)
        time.sleep(SUPERVISOR_POLL_INTERVAL_SECONDS)
    return None


def _is_session_leader(process):
    with suppress(ProcessLookupError):
        return os.getsid(process.pid) == process.pid
    return False


# A trial chooses uniformly from these, so each single kill is twice as likely as each other fault.
PROCESS_FAULTS = (
    *[kill_driver, kill_driver_group, kill_supervisor, kill_worker] * 2,
    *[simulate_reboot, drain_run, start_competing_driver],
)
