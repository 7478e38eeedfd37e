"""Reads the hosts and the backlog of a cluster, and tests its service and its store."""

import os
from dataclasses import asdict, dataclass
from typing import Any

from relook.adapters.cluster.messages import CHECKS_CAPABILITY, HostStatus, get_relook_version
from relook.adapters.cluster.settings import ClusterSettings
from relook.application.cluster import require_cluster_extra
from relook.engine.errors import RelookError
lazy from relook.adapters.cluster import connection
lazy from relook.adapters.cluster.object_store import ObjectStore


@dataclass(frozen=True)
class ClusterStatus:
    address: str
    hosts: list[HostStatus]  # Those that answer.
    backlog: dict[str, int]  # The attempts that wait for a host, by provider name or `checks`.

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `relook cluster status --json` prints."""
        hosts = [
            host.model_dump(mode="json") | {"is_compatible": host.is_compatible}
            for host in self.hosts
        ]
        return {"address": self.address, "hosts": hosts, "backlog": self.backlog}


@dataclass(frozen=True)
class ClusterCheck:
    address: str
    store: str
    host_count: int  # Of the driver's version.
    errors: list[str]  # Each prevents a run, and ends with its code.
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return the `cluster` object of `relook doctor --json`."""
        return asdict(self) | {"ready": not self.errors}


def read_cluster_status(settings: ClusterSettings) -> ClusterStatus:
    with connection.open_connection(settings) as cluster:
        hosts = cluster.list_hosts()
        names_by_capability = {
            slots.capability: slots.provider.name if slots.provider else CHECKS_CAPABILITY
            for host in hosts
            for slots in host.slots
        }
        backlog = dict.fromkeys(names_by_capability.values(), 0)
        for capability, name in names_by_capability.items():
            backlog[name] += cluster.count_queued_attempts(capability)
    return ClusterStatus(settings.address, hosts, backlog)


def check_cluster(settings: ClusterSettings) -> ClusterCheck:
    """Test that the store accepts writes, reads and deletions, and that the service answers."""
    errors, hosts = [], []
    try:
        require_cluster_extra()
        store, key = ObjectStore(settings), f"doctor/{os.urandom(8).hex()}"
        store.create_object(key, b"")
        store.delete_objects([key])
    except RelookError as error:
        errors.append(error.format_message())
    try:
        require_cluster_extra()
        hosts = read_cluster_status(settings).hosts
    except RelookError as error:
        errors.append(error.format_message())
    notes = [
        f"the host {host.name} has relook {host.version}, not {get_relook_version()}"
        for host in hosts
        if not host.is_compatible
    ]
    host_count = sum(host.is_compatible for host in hosts)
    if not (errors or host_count):
        notes.append("no host is running; start `relook worker` on one")
    unique_errors = list(dict.fromkeys(errors))
    return ClusterCheck(settings.address, settings.store, host_count, unique_errors, notes)
