"""Receives and answers seccomp's user notifications. The constants are of <linux/seccomp.h>."""

import errno
import fcntl
import os
import select
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

_RECEIVE, _RESPOND, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_RETURN_DESCRIPTOR = 2
_CONTINUE = 1
_NOTIFICATION = struct.Struct("QI4xi12x6Q")


class Request(NamedTuple):
    """A system call on which the thread `thread_id` of a confined process is blocked."""

    listener: int
    id: int
    thread_id: int
    call_number: int
    arguments: list[int]

    def read_memory(self, address: int, size_bytes: int) -> bytes:
        """Return up to `size_bytes` from the caller's memory. The caller may change them later."""
        with open(f"/proc/{self.thread_id}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), size_bytes, address)

    def continue_call(self) -> None:
        """Let the kernel run the call. This grants nothing, because Landlock still applies."""
        self._respond(0, _CONTINUE)

    def return_result(self, action: Callable[[], object]) -> None:
        """Run `action` in place of the call, and return 0 or its `OSError` to the caller."""
        try:
            action()
        except OSError as error:
            self.return_error(error.errno or errno.EACCES)
        else:
            self._respond(0, 0)

    def return_error(self, code: int) -> None:
        self._respond(-code, 0)

    def return_descriptor(self, descriptor: int, flags: int) -> None:
        """Return a duplicate of `descriptor`. Of `flags`, only `O_CLOEXEC` applies."""
        fields = (self.id, _RETURN_DESCRIPTOR, descriptor, 0, flags & os.O_CLOEXEC)
        fcntl.ioctl(self.listener, _ADD_DESCRIPTOR, struct.pack("QIIII", *fields))

    def _respond(self, error: int, flags: int) -> None:
        with suppress(FileNotFoundError):  # A signal has interrupted the call.
            fcntl.ioctl(self.listener, _RESPOND, struct.pack("QqiI", self.id, 0, error, flags))


def iter_requests(listener: int) -> Iterator[Request]:
    """Yield the requests on `listener` until all filtered processes have exited."""
    poller = select.poll()
    poller.register(listener, select.POLLIN)
    while poller.poll()[0][1] & select.POLLIN:
        notification = bytearray(_NOTIFICATION.size)
        try:
            fcntl.ioctl(listener, _RECEIVE, notification)
        except OSError:  # A signal has interrupted the call.
            continue
        request_id, thread_id, call_number, *arguments = _NOTIFICATION.unpack(notification)
        yield Request(listener, request_id, thread_id, call_number, arguments)
