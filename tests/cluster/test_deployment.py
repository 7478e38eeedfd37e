"""The development cluster, and a connection with mutual TLS."""

import os
import signal
import subprocess

import pytest

from tests.support.cluster import is_listening, serve_tls
from tests.support.project import wait_until

pytestmark = pytest.mark.slow

TLS_PORT, DEVELOPMENT_PORT = 7443, 7300
REVIEW_COMMAND = ("review", "--reviewer", "alpha", "--cluster")


@pytest.fixture
def project(project):
    return project.create_change({"add.py": "def add(a, b):\n    return a + b\n"})


def test_development_cluster_runs_review_without_cluster_table(project):
    assert project.run_relook(*REVIEW_COMMAND, expect=2).error_code == "cluster-not-configured"
    project.env["PATH"] = os.environ["PATH"]  # It has `temporal`.
    cluster = project.start_relook("cluster", "dev", "--port", DEVELOPMENT_PORT)
    wait_until(lambda: list(project.directory.glob("home/cluster/development/store/hosts/*")))
    wait_until(lambda: project.run_relook("cluster", "status", "--json").json["hosts"])

    project.run_relook(*REVIEW_COMMAND, expect=0)
    result = project.run_relook("cluster", "dev", "--port", DEVELOPMENT_PORT, expect=2)
    assert result.error_code == "invalid-option"

    os.kill(cluster.pid, signal.SIGTERM)
    assert cluster.wait().exit_code == 0
    assert not is_listening(DEVELOPMENT_PORT)


def create_certificate(directory, name, *options):
    """Write `name.pem` and `name.key` for 127.0.0.1."""
    argv = ["openssl", "req", "-x509", "-nodes", "-subj", f"/CN={name}", "-newkey", "ec"]
    argv += ["-pkeyopt", "ec_paramgen_curve:P-256", "-out", f"{name}.pem", "-keyout", f"{name}.key"]
    argv += ["-addext", "subjectAltName=IP:127.0.0.1", *options]
    subprocess.run(argv, cwd=directory, check=True, capture_output=True)


def test_run_connects_with_mutual_tls_and_withholds_api_key_from_workers(cluster):
    project, directory = cluster.project, cluster.project.directory
    create_certificate(directory, "ca", "-addext", "keyUsage=keyCertSign")
    leaf_options = ("-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE")
    for name in ("server", "client"):
        create_certificate(directory, name, *leaf_options)
    table = f"""
        tls_ca_file = "{directory}/ca.pem"
        api_key_env = "RELOOK_TEST_API_KEY"
    """
    client_keys = f"""
        tls_certificate_file = "{directory}/client.pem"
        tls_key_file = "{directory}/client.key"
    """
    project.env["RELOOK_TEST_API_KEY"] = "dummy-api-key"

    with serve_tls(TLS_PORT, directory):
        cluster.configure_cluster(extra_toml=table, port=TLS_PORT)
        result = project.run_relook("cluster", "status", expect=3)
        assert "[cluster-unreachable]" in result.stderr
        cluster.configure_cluster(extra_toml=table + client_keys, port=TLS_PORT)
        cluster.add_host("--provider", "alpha=1")
        cluster.wait_for_hosts()
        project.run_relook(*REVIEW_COMMAND, expect=0)

    (call,) = project.list_calls()
    assert "RELOOK_TEST_API_KEY" not in call["env"]
