"""Kills every process of an attempt, including those that left its process group or session."""

import os
import time
from collections import defaultdict
from contextlib import suppress

lazy import psutil

TERMINATION_GRACE_SECONDS = 2.0  # Between SIGTERM and SIGKILL.
POLL_INTERVAL_SECONDS = 0.02
CLOCK_ERROR_SECONDS = 2.0  # Between a process's start time and a file's modification time.


def kill_orphan_processes(
    marker_variable: str, parent_pid: int | None = None, session_id: int | None = None
) -> None:
    """Terminate the matching processes and their descendants, and wait until none is left.

    A process matches if its environment contains `marker_variable`, if it is a child of
    `parent_pid`, or if it is in the session `session_id`. Only the session identifies an orphan
    that runs a macOS system program, whose environment is unreadable. psutil verifies a process's
    identity before it sends a signal, so PID reuse is safe.
    """
    signalled: set[psutil.Process] = set()
    deadline = time.monotonic() + TERMINATION_GRACE_SECONDS
    while orphans := _find_orphans(marker_variable, parent_pid, session_id, signalled):
        for orphan in orphans:
            with suppress(psutil.Error):
                if time.monotonic() > deadline:
                    orphan.kill()
                elif orphan not in signalled:
                    orphan.terminate()
        signalled |= orphans
        time.sleep(POLL_INTERVAL_SECONDS)


def is_abandoned_session(session_id: int, last_active_at: float) -> bool:
    """Return whether `session_id` has lost its leader, and existed at the time `last_active_at`.

    A session that started later has reused the id, and belongs to another program.
    """
    has_early_member = False
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process.status() == psutil.STATUS_ZOMBIE:
                continue
            if pid == session_id:
                return False
            if os.getsid(pid) == session_id:
                has_early_member |= process.create_time() <= last_active_at + CLOCK_ERROR_SECONDS
    return has_early_member


def _find_orphans(
    marker_variable: str,
    parent_pid: int | None,
    session_id: int | None,
    known_orphans: set[psutil.Process],
) -> set[psutil.Process]:
    children_by_pid = defaultdict(list)
    pending = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            # Raises for another user's process (sudo), which cannot be killed or waited for.
            os.kill(pid, 0)
            if pid == os.getpid() or process.status() == psutil.STATUS_ZOMBIE:
                continue
            children_by_pid[process.ppid()].append(process)
            if (
                process in known_orphans
                or process.ppid() == parent_pid
                or os.getsid(pid) == session_id
                or marker_variable in process.environ()
            ):
                pending.append(process)
    orphans = set()
    while pending:
        process = pending.pop()
        orphans.add(process)
        pending += children_by_pid.pop(process.pid, [])
    return orphans
