"""Gives a command without a mount namespace its own POSIX semaphores and shared memory.

Landlock denies it /dev/shm. The launcher runs its calls on that directory in a private one.
"""

import os
from contextlib import suppress

from relook.adapters.sandbox.landlock_launcher.notifications import Request

_PREFIX = b"/dev/shm/"
_MAX_PATH_BYTES = len(_PREFIX) + 256
_OPEN_FLAGS = os.O_ACCMODE | os.O_CREAT | os.O_EXCL | os.O_TRUNC


class SharedMemoryBroker:
    """Answers the calls of `sem_open` and `shm_open` from `directory`, which the command lacks.

    Each method takes the indexes of the call's arguments.
    """

    def __init__(self, directory: str) -> None:
        self._directory = os.fsencode(directory)

    def open_file(self, request: Request, path_index: int) -> None:
        if not (path := self._map_path(request, path_index)):
            request.continue_call()
            return
        flags = request.arguments[path_index + 1]
        descriptor = os.open(path, flags & _OPEN_FLAGS, 0o600)
        try:
            request.return_descriptor(descriptor, flags)
        finally:
            os.close(descriptor)

    def link_file(self, request: Request, source_index: int, target_index: int) -> None:
        source, target = (self._map_path(request, index) for index in (source_index, target_index))
        if source and target:
            request.return_result(lambda: os.link(source, target))
        else:
            request.continue_call()

    def unlink_file(self, request: Request, path_index: int) -> None:
        if path := self._map_path(request, path_index):
            request.return_result(lambda: os.unlink(path))
        else:
            request.continue_call()

    def _map_path(self, request: Request, index: int) -> bytes | None:
        """Return the private path for the argument `index`, if it names a file in /dev/shm."""
        with suppress(OSError, OverflowError):
            content = request.read_memory(request.arguments[index], _MAX_PATH_BYTES)
            directory, _, name = content.partition(b"\0")[0].rpartition(b"/")
            if directory + b"/" == _PREFIX and name not in (b"", b".", b".."):
                return os.path.join(self._directory, name)
        return None
