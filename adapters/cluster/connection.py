"""A driver's blocking connection to a cluster, and its view of the hosts."""

import asyncio
import threading
import time
from collections.abc import Coroutine, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from relook.adapters.cluster.messages import (
    HOSTS_PREFIX,
    HostStatus,
    SlotStatus,
    get_relook_version,
    get_shared_queue,
)
from relook.adapters.cluster.object_store import ObjectStore
from relook.adapters.cluster.service import TemporalService
from relook.adapters.cluster.settings import ClusterSettings


class ClusterConnection:
    """Thread-safe. The coroutines of `service` run on `loop`, which has its own thread."""

    def __init__(self, settings: ClusterSettings, loop: asyncio.AbstractEventLoop) -> None:
        self.settings = settings
        self._loop = loop
        self.service = self.start_task(TemporalService.connect_client(settings)).result()
        self.store = ObjectStore(settings)
        self._hosts_lock = asyncio.Lock()
        self._hosts: list[HostStatus] = []
        self._hosts_requested_at = float("-inf")

    def start_task[ResultT](self, coroutine: Coroutine[Any, Any, ResultT]) -> Future[ResultT]:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def list_hosts(self) -> list[HostStatus]:
        return self.start_task(self.fetch_hosts()).result()

    async def fetch_hosts(self) -> list[HostStatus]:
        """Return the hosts that answer now. Concurrent callers share one round of requests."""
        called_at = time.monotonic()
        async with self._hosts_lock:
            if self._hosts_requested_at < called_at:
                requested_at = time.monotonic()
                keys = await asyncio.to_thread(self.store.list_keys, HOSTS_PREFIX)
                names = [key.rpartition("/")[2] for key in keys]
                self._hosts = await self.service.describe_hosts(names)
                self._hosts_requested_at = requested_at
            return self._hosts

    def count_queued_attempts(self, capability: str) -> int:
        """Return the server's estimate of the attempts that wait for a host with `capability`."""
        queue = self.start_task(self.service.describe_queue(get_shared_queue(capability))).result()
        return queue.stats.approximate_backlog_count


@contextmanager
def open_connection(settings: ClusterSettings) -> Iterator[ClusterConnection]:
    """Connect to the cluster. On exit, remote attempts continue, and are only left unobserved."""
    started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = Future()

    async def run_until_closed() -> None:
        closed = asyncio.Event()
        started.set_result((asyncio.get_running_loop(), closed))
        await closed.wait()

    thread = threading.Thread(target=asyncio.run, args=[run_until_closed()], daemon=True)
    thread.start()
    loop, closed = started.result()
    try:
        yield ClusterConnection(settings, loop)
    finally:
        loop.call_soon_threadsafe(closed.set)
        thread.join()


def list_available_slots(hosts: Sequence[HostStatus]) -> list[SlotStatus]:
    """Return the slots of the hosts that accept new attempts."""
    return [slots for host in hosts if not host.is_draining for slots in host.slots]


def describe_unusable_hosts(hosts: Sequence[HostStatus]) -> str:
    """Return a clause for each host of another version, to append to an error about capacity."""
    return "".join(
        f"; the host {host.name} has relook {host.version}, and needs {get_relook_version()}"
        for host in hosts
        if not host.is_compatible
    )
