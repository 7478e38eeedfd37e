"""Runs the system calls that a command without namespaces may not make itself."""

import errno
from collections.abc import Callable
from functools import partial

from relook.adapters.sandbox.landlock_launcher.loopback import LoopbackBroker
from relook.adapters.sandbox.landlock_launcher.notifications import Request, iter_requests
from relook.adapters.sandbox.landlock_launcher.shared_memory import SharedMemoryBroker
from relook.adapters.sandbox.landlock_launcher.syscalls import get_call_numbers


def serve_requests(listener: int, shared_memory_directory: str) -> None:
    """Answer the requests on `listener` until all filtered processes have exited."""
    loopback, shared_memory = LoopbackBroker(), SharedMemoryBroker(shared_memory_directory)
    handlers: dict[str, Callable[[Request], None]] = {
        "socket": loopback.create_socket,
        "bind": loopback.release_socket,
        "listen": loopback.release_socket,
        "connect": loopback.connect_socket,
        "open": partial(shared_memory.open_file, path_index=0),
        "openat": partial(shared_memory.open_file, path_index=1),
        "link": partial(shared_memory.link_file, source_index=0, target_index=1),
        "linkat": partial(shared_memory.link_file, source_index=1, target_index=3),
        "unlink": partial(shared_memory.unlink_file, path_index=0),
        "unlinkat": partial(shared_memory.unlink_file, path_index=1),
    }
    names_by_number = {number: name for name, number in get_call_numbers().items()}
    for request in iter_requests(listener):
        try:
            handlers[names_by_number[request.call_number]](request)
        except OSError as error:
            request.return_error(error.errno or errno.EACCES)
        except OverflowError:
            request.return_error(errno.EFAULT)
