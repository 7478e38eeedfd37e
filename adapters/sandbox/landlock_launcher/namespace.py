"""Gives a command its own loopback, /dev/shm and /proc, where user namespaces are allowed."""

import fcntl
import os
import signal
import socket
import struct
from collections.abc import Callable

from relook.adapters.sandbox.landlock_launcher.syscalls import mount_procfs, mount_tmpfs

SHARED_MEMORY_PATH = "/dev/shm"
_SET_INTERFACE_FLAGS, _INTERFACE_UP = 0x8914, 1


def can_create_namespaces() -> bool:
    return _try_in_child(lambda: enter_namespaces(isolates_network=True, mounts_shared_memory=True))


def can_create_pid_namespace() -> bool:
    """Call this after `enter_namespaces`. A container that masks parts of /proc prevents it."""

    def probe_pid_namespace() -> None:
        os.unshare(os.CLONE_NEWNS)  # Otherwise the mount would outlive the probe.
        enter_pid_namespace()

    return _try_in_child(probe_pid_namespace)


def enter_pid_namespace() -> None:
    """Return in a grandchild that sees no outside process. The caller exits with its exit code."""
    os.unshare(os.CLONE_NEWPID)
    _continue_in_child()
    mount_procfs()
    _continue_in_child()  # PID 1 ignores most signals, so the command must be another process.


def get_exit_code(wait_status: int) -> int:
    """Return the exit code that a shell reports for `wait_status`."""
    exit_code = os.waitstatus_to_exitcode(wait_status)
    return exit_code if exit_code >= 0 else 128 - exit_code


def _continue_in_child() -> None:
    """Return in a child. The caller reaps its children until that one exits, and then exits too."""
    if not (child_pid := os.fork()):
        return
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # The command gets it too.
    while True:
        pid, status = os.wait()
        if pid == child_pid:
            os._exit(get_exit_code(status))


def _try_in_child(action: Callable[[], None]) -> bool:
    """Return whether `action` succeeds in a child, since a half-made namespace cannot be left."""
    if not (pid := os.fork()):
        try:
            action()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(pid, 0)[1] == 0


def enter_namespaces(*, isolates_network: bool, mounts_shared_memory: bool) -> None:
    """Move this process into new user and mount namespaces, and optionally a network namespace."""
    uid, gid = os.getuid(), os.getgid()
    os.unshare(os.CLONE_NEWUSER | os.CLONE_NEWNS | (os.CLONE_NEWNET if isolates_network else 0))
    settings = {"setgroups": "deny", "uid_map": f"{uid} {uid} 1", "gid_map": f"{gid} {gid} 1"}
    for name, value in settings.items():
        with open(f"/proc/self/{name}", "w", encoding="ascii") as file:
            file.write(value)
    if mounts_shared_memory:
        mount_tmpfs(SHARED_MEMORY_PATH)
    if not isolates_network:
        return
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _INTERFACE_UP))
