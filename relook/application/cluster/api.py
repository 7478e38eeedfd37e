"""`Client.cluster`, the part of the Python API that operates a cluster."""

from collections.abc import Mapping
from threading import Event

from relook.application.client_context import ClientContext
lazy from relook.adapters.cluster.settings import ClusterSettings
lazy from relook.application.cluster import config, development, hosts, status
lazy from relook.application.options import parse_options

DEFAULT_PORT = 7233


class ClusterClient:
    """To start a run on the cluster, pass `cluster=True` to `Client.start_run`."""

    def __init__(self, context: ClientContext) -> None:
        self._context = context

    def get_status(self) -> status.ClusterStatus:
        """Return the hosts that answer, their slots, and the attempts that wait for one."""
        return status.read_cluster_status(self._load_settings())

    def check_connection(self) -> status.ClusterCheck | None:
        """Test the Temporal service and the object store. Returns None without a `[cluster]`."""
        context = self._context
        found = config.find_cluster_config(context.config_path, context.state_directory)
        is_users = found and found.path != config.get_development_config_path(
            context.state_directory
        )
        return status.check_cluster(found.settings) if found and is_users else None

    def run_worker(self, drain_event: Event, **options: object) -> None:
        """Run attempts on this machine until `drain_event` is set and the running ones have ended.

        `options` are `providers` (slot counts by name), `checks`, `name`, `directory`,
        `allow_unconfined` and `cache_gib`, as for `relook worker`.
        """
        host_options = self._parse_host_options(options)
        hosts.run_worker(self._context, self._load_settings(), host_options, drain_event)

    def run_development_cluster(
        self, drain_event: Event, *, port: int = DEFAULT_PORT, **options: object
    ) -> None:
        """Start a Temporal server on the loopback `port`, and then do as `run_worker` does."""
        host_options = self._parse_host_options({"checks": 1, **options})
        development.run_development_cluster(self._context, port, host_options, drain_event)

    def _parse_host_options(self, options: Mapping[str, object]) -> hosts.HostOptions:
        return parse_options(hosts.HostOptions, options, self._context.working_directory)

    def _load_settings(self) -> ClusterSettings:
        context = self._context
        return config.load_cluster_config(context.config_path, context.state_directory).settings
