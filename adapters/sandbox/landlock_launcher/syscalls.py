"""Linux system calls that the standard library does not wrap."""

import ctypes
import os
import struct

_LIBC = ctypes.CDLL(None, use_errno=True)
_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION_3 = 0x20080522
_NO_SUID_DEVICES_OR_EXEC = 2 | 4 | 8  # MS_NOSUID, MS_NODEV and MS_NOEXEC.
_MACHINES = ("x86_64", "aarch64")
_CALL_NUMBERS = {  # For each of `_MACHINES`. None if it lacks the call.
    "open": (2, None),
    "socket": (41, 198),
    "connect": (42, 203),
    "sendto": (44, 206),
    "sendmsg": (46, 211),
    "bind": (49, 200),
    "listen": (50, 201),
    "link": (86, None),
    "unlink": (87, None),
    "openat": (257, 56),
    "unlinkat": (263, 35),
    "linkat": (265, 37),
    "sendmmsg": (307, 269),
    "seccomp": (317, 277),
}


def get_call_numbers() -> dict[str, int]:
    """Return the numbers of this machine's system calls, by name."""
    index = _MACHINES.index(os.uname().machine)
    return {name: number for name, row in _CALL_NUMBERS.items() if (number := row[index])}


def connect_socket(descriptor: int, address: bytes) -> None:
    """Connect `descriptor` to `address`, which is a `struct sockaddr`."""
    _check_result(_LIBC.connect(descriptor, address, len(address)))


def mount_tmpfs(path: str) -> None:
    _check_result(_LIBC.mount(b"tmpfs", os.fsencode(path), b"tmpfs", ctypes.c_ulong(0), None))


def mount_procfs() -> None:
    """Mount a /proc that has only the processes of the caller's PID namespace."""
    flags = ctypes.c_ulong(_NO_SUID_DEVICES_OR_EXEC)
    _check_result(_LIBC.mount(b"proc", b"/proc", b"proc", flags, None))


def call_kernel(number: int, *arguments: int | bytes | None) -> int:
    """Make the system call `number`, and return its result or raise `OSError`."""
    converted = (ctypes.c_long(item) if isinstance(item, int) else item for item in arguments)
    return _check_result(_LIBC.syscall(ctypes.c_long(number), *converted))


def drop_privileges() -> None:
    """Drop every capability, and prevent regaining one by executing a program."""
    _check_result(_LIBC.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    _check_result(_LIBC.capset(struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24)))


def _check_result(result: int) -> int:
    if result < 0:
        raise OSError(code := ctypes.get_errno(), os.strerror(code))
    return result
