"""Starts child processes by forking a warm interpreter, which saves each of them the imports.

A pytest process has threads, so it cannot fork safely. It sends each function to a single-threaded
server, which forks for it. A process that has called `warm` itself, or descends from one that has,
forks directly: its children are then its own descendants, and share its namespaces.

Unlike the fork server of `multiprocessing`, this one reaps a child only in `wait`. Until then the
pid cannot be reused, so a test can signal it at any time.
"""

import ast
import atexit
import io
import itertools
import os
import pickle
import socket
import subprocess
import sys
import threading
import traceback
from functools import cache, partial
from multiprocessing.connection import Connection
from multiprocessing.reduction import recvfds, sendfds
from pathlib import Path
from typing import override

import cloudpickle

from tests.support.warm import is_warm, warm

REPOSITORY_ROOT = Path(__file__).parents[2]
UNCAUGHT_EXCEPTION_EXIT_CODE = os.EX_SOFTWARE


class ForkedProcess:
    """Calls `function` in a child process, with a file descriptor for each of `files`.

    `function` may be a closure. The child may get a pickled copy of it, and does not see the
    parent's monkeypatches. Its return value is the exit code.
    """

    def __init__(self, function, files):
        self._server = None if is_warm() else start_fork_server()
        # The child holds the write end until it exits. Programs that it executes do not inherit it.
        self._exit_pipe, write_end = os.pipe()
        descriptors = [write_end, *(file.fileno() for file in files)]
        try:
            fork = self._server.fork_child if self._server else _fork_child
            self.pid = fork(function, descriptors)
        finally:
            os.close(write_end)

    def wait(self):
        """Reap the child, and return its exit code or the negated number of its fatal signal."""
        # Block here and not in the server, which stays free for other requests.
        os.read(self._exit_pipe, 1)
        os.close(self._exit_pipe)
        return self._server.reap_child(self.pid) if self._server else _reap_child(self.pid)


class ForkServer:
    """The client side of one server process. The constructor returns once the server is warm."""

    def __init__(self):
        self._lock = threading.Lock()
        self._socket, server_socket = socket.socketpair()
        self._connection = Connection(os.dup(self._socket.fileno()))
        with server_socket:
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__, str(server_socket.fileno())],
                cwd=REPOSITORY_ROOT,
                stdin=subprocess.DEVNULL,
                pass_fds=[server_socket.fileno()],
                start_new_session=True,  # It must outlast Ctrl-C, for the fixtures' teardown.
            )
        self._connection.recv()

    def fork_child(self, function, descriptors):
        buffer = io.BytesIO()
        _ClosurePickler(buffer).dump(function)
        with self._lock:
            self._connection.send(("fork", (buffer.getvalue(), len(descriptors))))
            sendfds(self._socket, descriptors)
            return self._connection.recv()

    def reap_child(self, pid):
        with self._lock:
            self._connection.send(("reap", pid))
            return self._connection.recv()

    def close(self):
        self._connection.close()
        self._socket.close()
        self._process.wait()


@cache
def start_fork_server():
    """Return this process's server, which the first call starts."""
    server = ForkServer()
    atexit.register(server.close)
    return server


class _ClosurePickler(cloudpickle.Pickler):
    """Also pickles two types that hooks close over and that cloudpickle rejects."""

    @override
    def reducer_override(self, obj):
        if isinstance(obj, itertools.count):  # Only its repr exposes its start and step.
            arguments = repr(obj).removeprefix("count(").removesuffix(")")
            return itertools.count, ast.literal_eval(f"{arguments},")
        if isinstance(obj, io.TextIOWrapper) and obj.writable():
            return partial(open, obj.name, "a", encoding=obj.encoding), ()
        return super().reducer_override(obj)


def _fork_child(function, descriptors):
    if pid := os.fork():
        return pid
    exit_code = UNCAUGHT_EXCEPTION_EXIT_CODE
    try:
        _exit_pipe, *file_descriptors = descriptors
        exit_code = function(*file_descriptors) or 0
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
    finally:
        os._exit(exit_code)


def _reap_child(pid):
    _, wait_status = os.waitpid(pid, 0)
    return os.waitstatus_to_exitcode(wait_status)


def _serve_requests(server_socket):
    connection = Connection(os.dup(server_socket.fileno()))

    def call_pickled_function(pickled_function, *file_descriptors):
        connection.close()
        server_socket.close()
        return pickle.loads(pickled_function)(*file_descriptors)

    warm()
    connection.send("ready")
    while True:
        try:
            request = connection.recv()
        except EOFError:
            return
        match request:
            case "fork", (pickled_function, descriptor_count):
                descriptors = recvfds(server_socket, descriptor_count)
                for descriptor in descriptors:
                    os.set_inheritable(descriptor, False)
                connection.send(
                    _fork_child(partial(call_pickled_function, pickled_function), descriptors)
                )
                for descriptor in descriptors:
                    os.close(descriptor)
            case "reap", pid:
                connection.send(_reap_child(pid))


if __name__ == "__main__":
    with socket.socket(fileno=int(sys.argv[1])) as client_socket:
        _serve_requests(client_socket)
