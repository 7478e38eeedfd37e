"""Starts attempts on this machine, and adopts them after a driver restart.

An attempt's whole state is in its directory, so a driver that crashes loses none of it.
"""

import fcntl
import os
import subprocess
import sys
import threading
import time
import weakref
import zlib
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from relook.adapters.process.attempt_directory import (
    ATTEMPTS_DIRECTORY_NAME,
    AttemptDirectory,
    read_tail,
)
from relook.adapters.process.orphans import is_abandoned_session, kill_orphan_processes
from relook.engine.errors import InfrastructureError
from relook.engine.ports import Command, ExitReason, ProcessExit

SUPERVISOR_PATH = Path(__file__).with_name("supervisor.py")
SUPERVISOR_MTIME_NS = SUPERVISOR_PATH.stat().st_mtime_ns
# The supervisor is imported, because a script would be recompiled for every worker.
_BOOTSTRAP = "import sys; sys.path.append(sys.argv.pop(1)); import supervisor; supervisor.main()"
SUPERVISOR_ARGV = [sys.executable, "-I", "-S", "-c", _BOOTSTRAP, str(SUPERVISOR_PATH.parent)]
# The supervisor starts without site-packages, and needs these only to kill orphan processes.
LIBRARY_PATH = os.pathsep.join(
    str(Path(spec.origin).parents[1])
    for spec in map(find_spec, ("relook", "psutil"))
    if spec and spec.origin
)
MAX_EXIT_RECORD_BYTES = 200
SUPERVISOR_LOG_TAIL_BYTES = 300


def raise_if_reinstalled() -> None:
    """Raise `InfrastructureError` if relook was reinstalled since this module was imported.

    A driver of one release must not continue with the supervisor and prompts of another.
    """
    if not SUPERVISOR_PATH.exists() or SUPERVISOR_PATH.stat().st_mtime_ns != SUPERVISOR_MTIME_NS:
        raise InfrastructureError(
            "relook was reinstalled during the run; resume the run with the new release",
            code="relook-reinstalled",
        )


class LocalLauncher:
    """A `Launcher` that runs each attempt under a detached supervisor on this machine."""

    def __init__(self, run_directory: Path) -> None:
        self._attempts_directory = run_directory / ATTEMPTS_DIRECTORY_NAME
        self._supervisors: dict[str, subprocess.Popen[bytes]] = {}
        self._waiter_threads: dict[str, threading.Thread] = {}
        self._driver_pipes: dict[str, int] = {}  # Write ends, for supervisors with a redactor.
        weakref.finalize(self, _close_descriptors, self._driver_pipes)

    def folder(self, attempt_id: str) -> AttemptDirectory:
        """Return the directory of `attempt_id`, creating it if necessary."""
        path = self._attempts_directory / attempt_id
        for directory in (self._attempts_directory, path):  # But never a deleted run directory.
            directory.mkdir(exist_ok=True)
        return AttemptDirectory(path)

    def has_started(self, attempt_id: str) -> bool:
        """Return whether this driver or an earlier one has started `attempt_id`."""
        directory = self.folder(attempt_id)
        with directory.lock.open("a") as lock_file:
            try:
                fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
            return directory.start_marker.exists()

    def count_attempts(self) -> int:
        """Return the number of attempts in this run whose supervisor has started."""
        return sum(1 for _ in self._attempts_directory.glob("*/began"))

    def start_process(
        self, attempt_id: str, command: Command, redactor_argv: Sequence[str] = ()
    ) -> None:
        """Start a supervisor that runs `command`, and return without waiting for it.

        It runs `redactor_argv` after `command`, if this launcher ends before `confirm_redaction`.
        """
        raise_if_reinstalled()
        _validate_encoding(command)
        directory = self.folder(attempt_id)
        marker_variable = self._get_marker_variable(attempt_id)
        read_fd, write_fd = os.pipe()
        if redactor_argv:
            self._driver_pipes[attempt_id] = write_fd
        else:
            os.close(write_fd)
        with (
            open(read_fd, "rb"),
            directory.lock.open("a") as lock_file,
            directory.supervisor_log.open("w") as log_file,
            open(command.stdin or os.devnull, "rb") as stdin,
        ):
            # Lock before spawning, or `has_started` would miss a launch in progress.
            fcntl.flock(lock_file, fcntl.LOCK_EX)
            supervisor_arguments = (
                directory.path,
                lock_file.fileno(),
                read_fd,
                os.fsencode("\0".join(redactor_argv)).hex(),
                command.timeout,
                command.idle_timeout_seconds or "inf",
                int(command.sync_on_exit),
                marker_variable,
                LIBRARY_PATH,
            )
            self._supervisors[attempt_id] = subprocess.Popen(
                [*SUPERVISOR_ARGV, *map(str, supervisor_arguments), *command.argv],
                cwd=command.cwd,
                env={**command.env, "PWD": str(command.cwd), marker_variable: "1"},
                stdin=stdin,
                stdout=log_file,
                stderr=log_file,
                pass_fds=[lock_file.fileno(), read_fd],
                start_new_session=True,
            )

    def poll_process(self, attempt_id: str, timeout: float) -> ProcessExit | None:
        """Wait up to `timeout` seconds for the attempt's exit, and return None if it still runs.

        Raises `InfrastructureError` if the supervisor failed before it wrote an exit record.
        """
        if not self._wait_for_supervisor(attempt_id, timeout):
            return None
        directory = self.folder(attempt_id)
        exit_record = read_tail(directory.exit, MAX_EXIT_RECORD_BYTES)
        supervisor = None
        if not exit_record or attempt_id not in self._driver_pipes:
            supervisor = self._reap_supervisor(attempt_id)
        if not exit_record or directory.orphan_marker.exists():
            # A worker can outlive its supervisor.
            marker_variable = self._get_marker_variable(attempt_id)
            kill_orphan_processes(marker_variable, session_id=_find_abandoned_session(directory))
        if exit_record:
            return _parse_exit_record(exit_record)
        if supervisor and supervisor.returncode > 0:
            log_tail = read_tail(directory.supervisor_log, SUPERVISOR_LOG_TAIL_BYTES).strip()
            raise InfrastructureError(
                f"the supervisor of attempt {attempt_id} failed (is the disk full?) {log_tail}",
                code="supervisor-failed",
            )
        return ProcessExit(ExitReason.LOST)

    def confirm_redaction(self, attempt_id: str) -> None:
        """Tell the supervisor of an attempt that has ended not to run its redactor."""
        if (write_fd := self._driver_pipes.pop(attempt_id, None)) is not None:
            with suppress(BrokenPipeError), open(write_fd, "wb", buffering=0) as pipe:
                pipe.write(b".")
        self._reap_supervisor(attempt_id)

    def cancel_process(self, attempt_id: str) -> None:
        """Request termination of the attempt, even if it has not started. Does not wait."""
        self.folder(attempt_id).cancel_marker.touch()

    def _reap_supervisor(self, attempt_id: str) -> subprocess.Popen[bytes] | None:
        if supervisor := self._supervisors.pop(attempt_id, None):
            supervisor.wait()
        return supervisor

    def _wait_for_supervisor(self, attempt_id: str, timeout_seconds: float) -> bool:
        """Return whether the supervisor releases its lock within `timeout_seconds`."""
        # `flock` takes no timeout, so it blocks in a thread, whose `join` does.
        thread = self._waiter_threads.get(attempt_id)
        if thread is None:
            lock_path = self.folder(attempt_id).lock
            thread = threading.Thread(target=_wait_for_lock, args=[lock_path], daemon=True)
            self._waiter_threads[attempt_id] = thread
            thread.start()
        thread.join(timeout_seconds)
        if thread.is_alive():
            return False
        del self._waiter_threads[attempt_id]
        return True

    def _get_marker_variable(self, attempt_id: str) -> str:
        """Return the name of the environment variable that identifies the attempt's processes.

        Each attempt has its own variable, so that a nested run's workers inherit both. The name
        includes a hash of the run's path, so that a copied run does not kill the original's
        workers.
        """
        return f"RELOOK_ATTEMPT_{attempt_id}_{zlib.crc32(bytes(self._attempts_directory))}"


def _close_descriptors(descriptors: dict[str, int]) -> None:
    while descriptors:
        os.close(descriptors.popitem()[1])


def _find_abandoned_session(directory: AttemptDirectory) -> int | None:
    """Return the id of the session that the attempt's supervisor led, if it still has members."""
    try:
        supervisor_pid = int(directory.start_marker.read_text())
    except OSError, ValueError:
        return None
    if not directory.stdout.exists():  # The supervisor creates it just before it starts the worker.
        return None
    last_active_at = time.time() - directory.get_idle_seconds()
    return supervisor_pid if is_abandoned_session(supervisor_pid, last_active_at) else None


def _validate_encoding(command: Command) -> None:
    try:
        os.fsencode("".join([*command.argv, *command.env, *command.env.values()]))
    except UnicodeEncodeError as error:
        raise InfrastructureError(
            "a command or its environment contains a character that the locale's encoding"
            f" ({error.encoding}) cannot represent; set PYTHONUTF8=1",
            code="unencodable-command",
        ) from None


def _parse_exit_record(exit_record: str) -> ProcessExit:
    ended_at, duration_seconds, reason, *optional_code = exit_record.split()
    exit_code = int(optional_code[0]) if optional_code else None
    return ProcessExit(ExitReason(reason), exit_code, float(duration_seconds), float(ended_at))


def _wait_for_lock(lock_path: Path) -> None:
    with lock_path.open("a") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
