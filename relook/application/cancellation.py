"""Ends the workers of a run, from any process."""

import time
from contextlib import suppress

import psutil

from relook.adapters.cluster.placement import CLUSTER_DIRECTORY_NAME
from relook.adapters.process.launcher import LocalLauncher
from relook.application.finalization import finalize_session
from relook.application.run_status import TERMINAL_STATUSES
from relook.application.stored_run import open_run_for_writing
from relook.engine.driver import Stop
from relook.engine.run_directory import RunDirectory
from relook.engine.status import Code, Status, read_status
lazy from relook.application.cluster.runs import cancel_remote_attempts

POLL_INTERVAL_SECONDS = 0.05
CANCELLED = Stop(Status.STOPPED, Code.STOPPED, "cancelled")


def cancel_run(run_directory: RunDirectory) -> None:
    """Return once no worker of the run is alive, whether or not the run has a driver."""
    launcher = LocalLauncher(run_directory.path)
    _stop_driver(run_directory, launcher)
    with run_directory.acquire_lock():
        status = read_status(run_directory)
        attempt_ids = [worker["attempt"] for worker in status["workers"]]
        if attempt_ids and (run_directory.path / CLUSTER_DIRECTORY_NAME).exists():
            cancel_remote_attempts(run_directory.path, attempt_ids)
        started_ids = list(filter(launcher.has_started, attempt_ids))
        for attempt_id in started_ids:
            launcher.cancel_process(attempt_id)
        for attempt_id in started_ids:
            while not launcher.poll_process(attempt_id, timeout=1):
                pass
        if status["status"] not in (*TERMINAL_STATUSES, Status.WAITING):
            with open_run_for_writing(run_directory) as (mode, run):
                run.store.begin_session(time.time())
                finalize_session(run_directory, mode, run, CANCELLED)


def _stop_driver(run_directory: RunDirectory, launcher: LocalLauncher) -> None:
    run_directory.drain_file.touch()
    while run_directory.has_driver():  # It may have been about to launch one more worker.
        _kill_suspended_driver(run_directory)
        run_directory.drain_file.touch()
        for worker in read_status(run_directory)["workers"]:
            launcher.cancel_process(worker["attempt"])
        time.sleep(POLL_INTERVAL_SECONDS)


def _kill_suspended_driver(run_directory: RunDirectory) -> None:
    """A driver that was suspended, as by Ctrl-Z, holds the lock but cannot see the drain file.

    Continued in the background, it would be suspended again at its next use of the terminal. To
    kill it loses nothing, since the run resumes after any crash.
    """
    if not (pid := run_directory.read_driver_pid()):
        return
    with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_STOPPED:
            return
        # In another PID namespace, the number may belong to an unrelated process.
        if str(run_directory.lock.resolve()) in {file.path for file in process.open_files()}:
            process.kill()
