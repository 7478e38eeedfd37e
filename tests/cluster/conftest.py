"""The tests here run in one loopback-only network namespace, and share one Temporal server.

Outside that namespace, pytest collects only `test_isolated.py`, which starts the others.
"""

import itertools

import pytest

from tests.support.isolation import is_isolated
lazy from tests.support.cluster import Cluster, TemporalServer

_cluster_numbers = itertools.count()


def pytest_ignore_collect(collection_path):
    is_launcher = collection_path.name == "test_isolated.py"
    return (collection_path.name.startswith("test_") and is_launcher == is_isolated()) or None


@pytest.fixture(scope="session")
def temporal_server(tmp_path_factory):
    server = TemporalServer(tmp_path_factory.mktemp("temporal"))
    server.start_server()
    yield server
    server.kill_server()


@pytest.fixture
def cluster(project, temporal_server):
    cluster = Cluster(project, f"host{next(_cluster_numbers)}")
    yield cluster
    cluster.stop_hosts()
