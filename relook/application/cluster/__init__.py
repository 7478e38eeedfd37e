"""Runs on a cluster, its hosts, and its status. Its modules need the extra `cluster`."""

from relook.adapters.extras import require_extra


def require_cluster_extra() -> None:
    require_extra("cluster", "temporalio", "obstore")
