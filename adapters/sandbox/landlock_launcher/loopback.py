"""Limits a command without a network namespace to its own servers on the loopback interface.

Landlock denies it every TCP connection. The launcher creates its sockets, and connects them for it.
"""

import errno
import os
import socket
import threading
from contextlib import suppress

from relook.adapters.sandbox.landlock_launcher.notifications import Request
from relook.adapters.sandbox.landlock_launcher.syscalls import connect_socket

_TCP_LISTEN = "0A"
_MAX_ADDRESS_BYTES = 128
_MAX_UNUSED_SOCKET_COUNT = 512  # The launcher is not told when a command closes one.


class LoopbackBroker:
    """Answers the `socket`, `bind`, `listen` and `connect` calls of one command."""

    def __init__(self) -> None:
        self._created_inodes: set[int] = set()
        self._unused_sockets: dict[int, socket.socket] = {}  # By inode, oldest first.

    def create_socket(self, request: Request) -> None:
        """Return a socket that is bound to the loopback interface, which it cannot undo."""
        family, kind, protocol = request.arguments[:3]
        # Landlock restricts only TCP, so UDP could reach this machine's DNS resolver.
        is_stream = kind & ~(socket.SOCK_NONBLOCK | socket.SOCK_CLOEXEC) == socket.SOCK_STREAM
        if not is_stream or protocol not in (0, socket.IPPROTO_TCP):
            raise OSError(errno.EACCES, "only TCP is allowed")
        if len(self._unused_sockets) >= _MAX_UNUSED_SOCKET_COUNT:
            self._unused_sockets.pop(next(iter(self._unused_sockets))).close()
        created = socket.socket(family, socket.SOCK_STREAM | kind & socket.SOCK_NONBLOCK)
        inode = os.fstat(created.fileno()).st_ino
        self._created_inodes.add(inode)
        self._unused_sockets[inode] = created
        created.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        request.return_descriptor(created.fileno(), kind)

    def release_socket(self, request: Request) -> None:
        """Close the launcher's copy of a server's socket, which would keep its port in use."""
        if server := self._unused_sockets.pop(_get_socket_inode(request), None):
            server.close()
        request.continue_call()

    def connect_socket(self, request: Request) -> None:
        """Connect the socket, if only the command's own sockets listen on the requested port."""
        inode = _get_socket_inode(request)
        if inode not in self._unused_sockets:
            request.continue_call()
            return
        _, pointer, size_bytes = request.arguments[:3]
        address = request.read_memory(pointer, min(size_bytes, _MAX_ADDRESS_BYTES))
        listener_inodes = _list_listener_inodes(port=int.from_bytes(address[2:4]))
        if not listener_inodes:
            raise OSError(errno.ECONNREFUSED, "no socket listens on the port")
        if not listener_inodes <= self._created_inodes:
            raise OSError(errno.EACCES, "a process outside the sandbox listens on the port")
        client = self._unused_sockets.pop(inode)

        def connect_and_close() -> None:
            with client:
                connect_socket(client.fileno(), address)

        # It blocks while the server's backlog is full.
        threading.Thread(
            target=request.return_result, args=[connect_and_close], daemon=True
        ).start()


def _get_socket_inode(request: Request) -> int:
    """Return the inode of the descriptor in the first argument, or 0 if it is inaccessible."""
    with suppress(OSError):
        return os.stat(f"/proc/{request.thread_id}/fd/{request.arguments[0]}").st_ino
    return 0


def _list_listener_inodes(port: int) -> set[int]:
    inodes = set()
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with suppress(FileNotFoundError), open(table, encoding="ascii") as file:
            for row in map(str.split, file):
                if row[3] == _TCP_LISTEN and row[1].endswith(f":{port:04X}"):
                    inodes.add(int(row[9]))
    return inodes
