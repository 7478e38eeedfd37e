"""Drives a run in a process of its own, which outlives the process that started it."""

import os
import re
import subprocess
import sys
import threading

import psutil

from relook.application.client_context import ClientContext
from relook.application.driving import SHUTDOWN_REASON
from relook.application.options import DriverOptions
from relook.application.run_status import TERMINAL_STATUSES
from relook.application.state_directory import STATE_DIRECTORY_VARIABLE
from relook.engine.errors import InfrastructureError, InvalidRequestError, RelookError
from relook.engine.rows import SessionRow
from relook.engine.run_directory import RunDirectory
from relook.engine.status import Code, Status, read_status
from relook.engine.store import open_store

# With -P, no file in the working directory can shadow a module.
RELOOK_COMMAND = (sys.executable, "-P", "-m", "relook")
OUTPUT_FILE_NAME = "driver.log"
POLL_INTERVAL_SECONDS = 0.05
_ERROR_OUTPUT = re.compile(r"^relook: (.*) \[([a-z0-9-]+)\]$", re.MULTILINE | re.DOTALL)


class DetachedDriver:
    """A `relook resume` process in a new session. Its output goes to the file `output_path`."""

    def __init__(
        self, context: ClientContext, run_directory: RunDirectory, options: DriverOptions
    ) -> None:
        """Start the process."""
        self.output_path = run_directory.path / OUTPUT_FILE_NAME
        with self.output_path.open("w") as output_file:
            self._process = subprocess.Popen(
                [*RELOOK_COMMAND, *_build_arguments(context, run_directory, options)],
                cwd=run_directory.path,
                env=os.environ | {STATE_DIRECTORY_VARIABLE: str(context.state_directory.path)},
                stdin=subprocess.DEVNULL,
                stdout=output_file,
                stderr=output_file,
                start_new_session=True,
            )
        self.pid = self._process.pid
        # Without a waiter, a long-lived caller would accumulate zombie processes.
        self._waiter_thread = threading.Thread(target=self._process.wait, daemon=True)
        self._waiter_thread.start()

    def is_alive(self) -> bool:
        return self._waiter_thread.is_alive()

    def send_signal(self, signal_number: int) -> None:
        """Signal the process. SIGTERM and the first SIGINT drain; a second SIGINT cancels."""
        self._process.send_signal(signal_number)

    def wait_for_exit(self, timeout_seconds: float | None = None) -> int | None:
        """Return the exit code, which is negative for a signal, or None after the timeout."""
        self._waiter_thread.join(timeout_seconds)
        return self._process.returncode


def start_detached_driver(
    context: ClientContext, run_directory: RunDirectory, options: DriverOptions
) -> DetachedDriver | None:
    """Start a driver, and return once it has opened its session. A finished run needs none.

    Until then, a status query or a drain would see the state of the previous session. Raises the
    driver's error if it exits earlier.
    """
    with run_directory.acquire_lock():
        if read_status(run_directory)["status"] in TERMINAL_STATUSES:
            return None
        session_count = len(_list_sessions(run_directory))
    driver = DetachedDriver(context, run_directory, options)
    while True:
        exit_code = driver.wait_for_exit(POLL_INTERVAL_SECONDS)
        if len(_list_sessions(run_directory)) > session_count:
            return driver
        if exit_code is not None:
            raise _read_startup_error(driver, exit_code)


def is_interrupted(run_directory: RunDirectory) -> bool:
    """Return whether a crash or a shutdown, and not the user, stopped the run."""
    status = read_status(run_directory)
    if run_directory.drain_file.exists():  # The user asked it to stop, even if it crashed first.
        return False
    if status["reason"] == SHUTDOWN_REASON:  # SIGTERM was a shutdown only if a boot followed.
        return bool((_list_sessions(run_directory)[-1].ended_at or 0) < psutil.boot_time())
    return bool(status["status"] == Status.INTERRUPTED)


def _build_arguments(
    context: ClientContext, run_directory: RunDirectory, options: DriverOptions
) -> list[str]:
    arguments = ["resume", str(run_directory.path), "--announced"]
    arguments += [f"--budget={name}={limit}" for name, limit in options.get_budgets().items()]
    if options.workers:
        arguments.append(f"--workers={options.workers}")
    if context.config_path:
        arguments.append(f"--config={context.config_path.resolve()}")
    return arguments


def _list_sessions(run_directory: RunDirectory) -> list[SessionRow]:
    with open_store(run_directory, read_only=True) as store:
        return store.list_sessions()


def _read_startup_error(driver: DetachedDriver, exit_code: int) -> RelookError:
    """Reconstruct the error that `driver` printed before it exited."""
    if match := _ERROR_OUTPUT.search(driver.output_path.read_text(errors="replace")):
        error_type = InvalidRequestError if exit_code == Code.REFUSED else InfrastructureError
        return error_type(match[1], code=match[2])
    return InfrastructureError(
        f"the driver exited with code {exit_code} before it started; see {driver.output_path}",
        code="driver-start-failed",
    )
