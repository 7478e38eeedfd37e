"""Runs one worker to completion and records its exit, whether or not a driver is running.

The command-line arguments are the parameters of `supervise_worker`. The supervisor inherits the
attempt's lock, already acquired, and the worker's working directory, environment and stdin.

It starts once for each worker, so it imports as little as possible. That is also why `is_disk_full`
and `sync_file_system` are defined here, although other modules use them.

Its marker files in the attempt directory are:

    began     written first; contains the supervisor's PID
    cancel    created by any other process, to terminate the worker
    unswept   written if the worker's descendants could not be killed; the launcher kills them
    exit      written last; contains the epoch time, the duration in seconds, the exit reason
              and, if the worker exited by itself, the exit code
"""

import _thread
import os
import select
import sys
import time
lazy import ctypes
lazy import fcntl

lazy from relook.adapters.process.orphans import kill_orphan_processes

MAX_HEAD_BYTES = 16 << 20
MAX_TAIL_BYTES = 16 << 20  # The reply comes last, and the largest valid reply fits in the tail.
TRUNCATION_NOTICE = b"\n[relook: output truncated]\n"
READ_SIZE_BYTES = 1 << 16
POLL_INTERVAL_SECONDS = 0.2  # For cancellation and timeouts. Output and exits wake `select`.
MIN_FREE_BYTES = 1 << 20
PR_SET_CHILD_SUBREAPER = 36
CAFFEINATE_PATH = "/usr/bin/caffeinate"
SIGNALS_IGNORED_BY_PYTHON = (13, 25)  # SIGPIPE and SIGXFSZ. Importing `signal` takes milliseconds.


class OutputCapture:
    """Copies one output stream of the worker to a file, omitting the middle if it is too large."""

    def __init__(self, path: str) -> None:
        self.read_fd, self.write_fd = os.pipe()
        os.set_blocking(self.read_fd, False)
        self._file = open(path, "wb")  # noqa: SIM115
        self._tail = bytearray()
        self._is_truncated = False
        self.has_output = False

    def copy_chunk(self) -> bool:
        """Copy one chunk from the pipe without blocking, and return whether there was one."""
        try:
            chunk = os.read(self.read_fd, READ_SIZE_BYTES)
        except BlockingIOError:
            return False
        self.has_output = True
        if self._file.tell() < MAX_HEAD_BYTES:
            self._file.write(chunk)
            self._file.flush()
        else:
            self._tail += chunk
            self._is_truncated |= len(self._tail) > MAX_TAIL_BYTES
            del self._tail[:-MAX_TAIL_BYTES]
        return True

    def is_file_deleted(self) -> bool:
        """Return whether the run was deleted, so that no driver can read the worker's result."""
        return not os.fstat(self._file.fileno()).st_nlink

    def close(self) -> None:
        """Drain the pipe, append the buffered tail, and sync the file."""
        while self.copy_chunk():
            pass
        if self._is_truncated:
            self._file.write(TRUNCATION_NOTICE)
        self._file.write(self._tail)
        self._file.flush()
        sync_descriptor(self._file.fileno())


def enable_subreaper() -> bool:
    """Make this process the parent of orphaned descendants, and return whether that succeeded."""
    if sys.platform != "linux":
        return False
    return bool(ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)


def has_running_children() -> bool:
    """Reap the children that have exited, and return whether any remain."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def report_exit(worker_pid: int, write_fd: int) -> None:
    """Wait for `worker_pid`, and write `exited CODE` to `write_fd`.

    This runs in a thread, so that `run_worker` can wait for output and the exit in one `select`.
    """
    try:
        pid, wait_status = os.wait()
        while pid != worker_pid:
            pid, wait_status = os.wait()
    except ChildProcessError:  # The main thread killed and reaped the worker.
        return
    os.write(write_fd, b"exited %d" % os.waitstatus_to_exitcode(wait_status))


def run_worker(
    argv: list[str],
    captures: list[OutputCapture],
    timeout_seconds: float,
    idle_timeout_seconds: float,
    cancel_path: str,
) -> str:
    """Run `argv` until it exits, times out or is cancelled, copying its output to `captures`.

    Returns an `ExitReason` value, followed by the exit code if there is one. The worker may still
    be running on return.
    """
    if os.path.exists(cancel_path):
        return "cancelled"
    stdout, stderr = captures
    try:
        worker_pid = os.posix_spawnp(
            argv[0],
            argv,
            os.environ,
            file_actions=[
                (os.POSIX_SPAWN_DUP2, stdout.write_fd, 1),
                (os.POSIX_SPAWN_DUP2, stderr.write_fd, 2),
            ],
            setpgroup=0,  # A worker that signals its process group must not kill the supervisor.
            setsigdef=SIGNALS_IGNORED_BY_PYTHON,
        )
    except OSError as error:
        os.write(stderr.write_fd, os.fsencode(f"{argv[0]}: {error.strerror}\n"))
        return "unlaunchable"
    exit_read_fd, exit_write_fd = os.pipe()
    _thread.start_new_thread(report_exit, (worker_pid, exit_write_fd))
    read_fds = [exit_read_fd, stdout.read_fd, stderr.read_fd]
    started_at = last_output_at = time.monotonic()  # This clock pauses during system suspend.
    while True:
        ready_fds = select.select(read_fds, [], [], POLL_INTERVAL_SECONDS)[0]
        now = time.monotonic()
        if exit_read_fd in ready_fds:
            return os.read(exit_read_fd, 64).decode()
        for capture in captures:
            if capture.copy_chunk():
                last_output_at = now
        if now - started_at > timeout_seconds:
            return "timeout"
        if now - last_output_at > idle_timeout_seconds:
            return "stall"
        if os.path.exists(cancel_path) or stdout.is_file_deleted():
            return "cancelled"


def sync_descriptor(descriptor: int) -> None:
    """Flush an open file to the disk. On macOS, `fsync` stops at the drive's cache."""
    if sys.platform == "darwin":
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError:  # Some network file systems do not support it.
            os.fsync(descriptor)
    else:
        os.fsync(descriptor)


def prevent_idle_sleep() -> None:
    """Keep a Mac awake until this process exits. Closing its lid still suspends it."""
    if sys.platform == "darwin" and os.path.exists(CAFFEINATE_PATH):
        os.posix_spawn(CAFFEINATE_PATH, ["caffeinate", "-i", "-w", str(os.getpid())], {})


def sync_file_system(path: str) -> None:
    """Sync the file system of `path` in one call, instead of one call for each file of a tree."""
    descriptor = os.open(path, os.O_RDONLY)
    if sys.platform != "linux":
        os.sync()
        sync_descriptor(descriptor)  # `sync` leaves the data in the drive's cache.
        os.close(descriptor)
        return
    has_failed = ctypes.CDLL(None).syncfs(descriptor)
    os.close(descriptor)
    if has_failed:
        raise OSError(f"syncfs failed for the file system that contains {path}")


def is_disk_full(path: str) -> bool:
    """Return whether the file system of `path` has less than `MIN_FREE_BYTES` available."""
    stats = os.statvfs(path)
    return stats.f_blocks > 0 and stats.f_bavail * stats.f_frsize < MIN_FREE_BYTES


def kill_descendants(directory: str, marker_variable: str, library_path: str) -> None:
    """Kill the worker and its descendants, or write the marker that delegates to the launcher."""
    sys.path += library_path.split(os.pathsep)  # The lazy import resolves on the call below.
    try:
        kill_orphan_processes(marker_variable, parent_pid=os.getpid(), session_id=os.getpid())
    except Exception:  # An upgrade replaced the libraries. The result must still be recorded.
        write_file_atomically(directory, "unswept", "")


def write_file_atomically(directory: str, name: str, text: str) -> None:
    """Write `text` to the file `name`, and sync both the file and `directory`."""
    path = f"{directory}/{name}"
    temporary_path = f"{path}.new"
    with open(temporary_path, "wb") as file:
        file.write(text.encode())
        file.flush()
        sync_descriptor(file.fileno())
    os.rename(temporary_path, path)
    sync_descriptor(os.open(directory, os.O_RDONLY))


def is_pipe_closed(read_fd: int) -> bool:
    """Return whether the writer has closed the pipe. `select` would reject a large `read_fd`."""
    poller = select.poll()
    poller.register(read_fd, select.POLLIN)
    return bool(poller.poll(0))


def run_redactor(redactor_argv: list[str]) -> None:
    """Run `redactor_argv` to completion. If it fails, the next driver redacts the output."""
    try:
        os.waitpid(os.posix_spawn(redactor_argv[0], redactor_argv, os.environ), 0)
    except OSError:
        return


def supervise_worker(
    directory: str,
    lock_fd: str,
    driver_fd: str,
    redactor_arguments: str,
    timeout_seconds: str,
    idle_timeout_seconds: str,
    sync_on_exit: str,
    marker_variable: str,
    library_path: str,
    *argv: str,
) -> None:
    """Run `argv`, kill its descendants, and write the exit record to `directory`.

    `driver_fd` is a pipe to which the driver writes after it has redacted the output. If it closes
    first, the supervisor runs `redactor_arguments`, which are NUL-separated and in hexadecimal.
    """
    driver_pipe = int(driver_fd)
    os.set_inheritable(driver_pipe, False)
    os.set_inheritable(int(lock_fd), False)  # An orphan with the lock would keep the attempt open.
    write_file_atomically(directory, "began", f"{os.getpid()}\n")
    captures = [OutputCapture(f"{directory}/stdout"), OutputCapture(f"{directory}/stderr")]
    is_subreaper = enable_subreaper()
    prevent_idle_sleep()
    started_at = time.monotonic()
    try:
        outcome = run_worker(
            list(argv),
            captures,
            float(timeout_seconds),
            float(idle_timeout_seconds),
            f"{directory}/cancel",
        )
    except OSError:
        outcome = "storage"
    duration_seconds = time.monotonic() - started_at
    if outcome.startswith("exited") and outcome != "exited 0" and is_disk_full(directory):
        outcome = "storage"  # The cause may be the disk, not the worker or the code it checked.
    if not is_subreaper or has_running_children():
        kill_descendants(directory, marker_variable, library_path)
    try:
        for capture in captures:
            capture.close()
        if sync_on_exit == "1":
            sync_file_system(directory)
    except OSError:
        outcome = "storage"
    exit_record = f"{time.time()} {duration_seconds} {outcome}\n"
    redactor_argv = os.fsdecode(bytes.fromhex(redactor_arguments)).split("\0")
    needs_redaction = bool(redactor_arguments) and any(capture.has_output for capture in captures)
    if needs_redaction and is_pipe_closed(driver_pipe):
        run_redactor(redactor_argv)
        needs_redaction = False
    write_file_atomically(directory, "exit", exit_record)
    os.close(int(lock_fd))
    if needs_redaction and not os.read(driver_pipe, 1):
        run_redactor(redactor_argv)


def main() -> None:
    supervise_worker(*sys.argv[1:])
    os._exit(0)  # The driver waits for this exit, and interpreter shutdown is slow.
