"""Detects whether a worker that writes no output is still working or is idle."""

import time
from contextlib import suppress

lazy import psutil

from relook.adapters.process.attempt_directory import AttemptDirectory

POLL_INTERVAL_SECONDS = 0.25
MAX_IDLE_CPU_FRACTION = 0.05  # Of one core. Timers and polling loops stay well below it.


def stays_idle(directory: AttemptDirectory, duration_seconds: float) -> bool:
    """Return whether a worker and its descendants are inactive for `duration_seconds`.

    Blocks for that duration, or returns False at the first activity: new output, an open TCP
    connection (a model call), CPU usage, a new process, or the worker's exit.
    """
    initial_output_bytes = directory.get_output_size()
    initial_processes = _list_worker_processes(directory)
    initial_cpu_seconds = _sum_cpu_seconds(initial_processes)
    max_cpu_seconds = MAX_IDLE_CPU_FRACTION * duration_seconds
    deadline = time.monotonic() + duration_seconds
    while time.monotonic() < deadline:
        time.sleep(POLL_INTERVAL_SECONDS)
        processes = _list_worker_processes(directory)
        if (
            directory.exit.exists()
            or directory.get_output_size() != initial_output_bytes
            # macOS does not report the CPU time of exited children.
            or not set(processes).issubset(initial_processes)
            or any(map(_has_tcp_connection, processes))
            or _sum_cpu_seconds(processes) - initial_cpu_seconds > max_cpu_seconds
        ):
            return False
    return True


def _list_worker_processes(directory: AttemptDirectory) -> list[psutil.Process]:
    supervisor_pid = int(directory.start_marker.read_text())
    try:
        return psutil.Process(supervisor_pid).children(recursive=True)
    except psutil.Error:  # The supervisor has just exited.
        return []


def _has_tcp_connection(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        statuses = {connection.status for connection in process.net_connections("tcp")}
        return not statuses.isdisjoint([psutil.CONN_SYN_SENT, psutil.CONN_ESTABLISHED])
    return False


def _sum_cpu_seconds(processes: list[psutil.Process]) -> float:
    """Sum the CPU time of `processes` and their exited children, such as a script's commands."""
    total_seconds = 0.0
    for process in processes:
        with suppress(psutil.Error):
            times = process.cpu_times()
            total_seconds += times.user + times.system + times.children_user + times.children_system
    return total_seconds
