"""A seccomp filter for what Landlock cannot restrict. The constants are of <linux/seccomp.h>."""

import ctypes
import errno
import os
import socket
import struct
from collections.abc import Iterator, Mapping

from relook.adapters.sandbox.landlock_launcher.syscalls import call_kernel, get_call_numbers

type Instruction = tuple[int, int, int, int]

ALLOW, DENY, ASK_PARENT = 0x7FFF0000, 0x00050000 | errno.EACCES, 0x7FC00000
_NOT_IMPLEMENTED = 0x00050000 | errno.ENOSYS
_AUDIT_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_IO_URING_SETUP = 425  # Its operations would create sockets without this filter.
_FIRST_X32_CALL = 0x40000000
_LOAD, _JUMP_IF_EQUAL, _JUMP_IF_AT_LEAST, _JUMP_IF_SET, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_CALL_OFFSET, _ARCHITECTURE_OFFSET, _ARGUMENTS_OFFSET, _ARGUMENT_BYTES = 0, 4, 16, 8
_SET_MODE_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 8, 32
# The index of each call's flags. TCP Fast Open connects without `connect`.
_SEND_FLAG_INDEXES = {"sendto": 3, "sendmsg": 2, "sendmmsg": 3}
_OPEN_FLAG_INDEXES = {"open": 1, "openat": 2}


def install_filter(
    socket_actions: Mapping[socket.AddressFamily, int], *, brokers_shared_memory: bool
) -> int | None:
    """Apply `socket_actions` to new sockets by address family, and deny every other family.

    If the parent must answer any call, return the descriptor on which those requests arrive.
    """
    instructions = [
        (_LOAD, 0, 0, _ARCHITECTURE_OFFSET),
        (_JUMP_IF_EQUAL, 1, 0, _AUDIT_ARCHITECTURES[os.uname().machine]),
        (_RETURN, 0, 0, _NOT_IMPLEMENTED),
        (_LOAD, 0, 0, _CALL_OFFSET),
        (_JUMP_IF_AT_LEAST, 1, 0, _FIRST_X32_CALL),
        (_JUMP_IF_EQUAL, 0, 1, _IO_URING_SETUP),
        (_RETURN, 0, 0, _NOT_IMPLEMENTED),
    ]
    rules = {"socket": _select_by_family(socket_actions)}
    brokers_sockets = ASK_PARENT in socket_actions.values()
    if brokers_sockets:
        rules |= _iter_loopback_rules()
    if brokers_shared_memory:
        rules |= _iter_shared_memory_rules()
    call_numbers = get_call_numbers()
    for name, body in rules.items():
        if name in call_numbers:
            instructions += [(_JUMP_IF_EQUAL, 0, len(body), call_numbers[name]), *body]
    instructions.append((_RETURN, 0, 0, ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *i) for i in instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    needs_listener = brokers_sockets or brokers_shared_memory
    flags = _NEW_LISTENER | _WAIT_KILLABLE if needs_listener else 0
    result = call_kernel(call_numbers["seccomp"], _SET_MODE_FILTER, flags, program)
    return result if needs_listener else None


def _iter_loopback_rules() -> Iterator[tuple[str, list[Instruction]]]:
    for name in ("bind", "listen", "connect"):
        yield name, [(_RETURN, 0, 0, ASK_PARENT)]
    for name, index in _SEND_FLAG_INDEXES.items():
        yield name, _select_by_flags(index, socket.MSG_FASTOPEN, DENY)


def _iter_shared_memory_rules() -> Iterator[tuple[str, list[Instruction]]]:
    for name in ("link", "linkat", "unlink", "unlinkat"):
        yield name, [(_RETURN, 0, 0, ASK_PARENT)]
    for name, index in _OPEN_FLAG_INDEXES.items():  # Most other files are not opened with O_RDWR.
        yield name, _select_by_flags(index, os.O_RDWR, ASK_PARENT)


def _select_by_family(actions: Mapping[socket.AddressFamily, int]) -> list[Instruction]:
    instructions = [(_LOAD, 0, 0, _ARGUMENTS_OFFSET)]
    for family, action in actions.items():
        instructions += [(_JUMP_IF_EQUAL, 0, 1, family), (_RETURN, 0, 0, action)]
    return [*instructions, (_RETURN, 0, 0, DENY)]


def _select_by_flags(argument_index: int, flags: int, action: int) -> list[Instruction]:
    """Return instructions that take `action` if the argument has any of `flags`, or else allow."""
    return [
        (_LOAD, 0, 0, _ARGUMENTS_OFFSET + argument_index * _ARGUMENT_BYTES),
        (_JUMP_IF_SET, 0, 1, flags),
        (_RETURN, 0, 0, action),
        (_RETURN, 0, 0, ALLOW),
    ]
