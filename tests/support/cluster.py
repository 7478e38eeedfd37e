"""A Temporal server, an S3-compatible server and hosts, for an isolated network namespace."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from relook.application.cluster.development import SERVER_LOG_NAME, launch_server
from tests.support.command import CommandProcess
from tests.support.isolation import is_isolated
from tests.support.project import is_alive, wait_until

TEMPORAL_PORT, S3_PORT = 7233, 9000
STATUS_INTERVAL_SECONDS = 1.0  # Each request starts a process.
DUMMY_KEY = "dummy-key"


class TemporalServer:
    """The development server, with its database in `directory`."""

    def __init__(self, directory):
        assert is_isolated()
        self._directory = directory
        self._process = None

    def start_server(self):
        """The SDK's threads would break later forks, so readiness is read from the log."""
        self._process = launch_server(TEMPORAL_PORT, self._directory)
        log_path = self._directory / SERVER_LOG_NAME
        wait_until(lambda: f":{TEMPORAL_PORT}" in log_path.read_text())

    def kill_server(self):
        self._process.kill()
        self._process.wait()


@contextmanager
def serve_s3(directory):
    """Serve the bucket `directory/bucket`, and yield the keys of `[cluster]` that name it."""
    (directory / "bucket").mkdir(parents=True)
    options = ["--addr", f"127.0.0.1:{S3_PORT}", "--auth-key", f"{DUMMY_KEY},{DUMMY_KEY}"]
    with _run_server(["rclone", "serve", "s3", *options, "."], directory, S3_PORT):
        yield f"""
            store = "s3://bucket/relook"
            store_options.endpoint = "http://127.0.0.1:{S3_PORT}"
            store_options.allow_http = "true"
            store_options.region = "us-east-1"
            store_options.access_key_id = "{DUMMY_KEY}"
            store_options.secret_access_key = "{DUMMY_KEY}"
        """


def serve_tls(port, certificate_directory):
    """Return a context manager in which the Temporal server also has mutual TLS on `port`."""
    argv = [sys.executable, "-I", Path(__file__).with_name("tls_proxy.py"), port, TEMPORAL_PORT]
    return _run_server(list(map(str, argv)), certificate_directory, port)


@contextmanager
def _run_server(argv, directory, port):
    assert is_isolated()
    with subprocess.Popen(argv, cwd=directory) as process:
        try:
            wait_until(lambda: is_listening(port))
            yield
        finally:
            process.kill()


def is_listening(port):
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) == 0


class Host:
    """A `relook worker` with its own home, state directory and config."""

    def __init__(self, directory, name, config_text, base_env, arguments):
        self.name = name
        self.directory = directory
        self.process = None
        self._arguments = ["worker", "--name", name, *map(str, arguments)]
        self._env = base_env | {
            "HOME": str(directory),
            "XDG_CONFIG_HOME": str(directory / "config"),
            "RELOOK_HOME": str(directory / "state"),
            "RELOOK_TEST_HOST": name,  # The scripted provider's journal records it.
        }
        (directory / "config/relook").mkdir(parents=True)
        (directory / "config/relook/config.toml").write_text(config_text)

    def start_daemon(self, before=None):
        self.process = CommandProcess(self._arguments, self.directory, self._env, before)

    def kill_daemon(self):
        """Kill only the daemon. Its workers continue."""
        if self.process.pid:
            self.process.kill()

    def drain_daemon(self):
        os.kill(self.process.pid, signal.SIGTERM)

    def kill_host(self):
        """Kill the daemon, and every supervisor and worker that this host has started."""
        self.kill_daemon()
        processes = []
        for marker in self.directory.glob("state/host/runs/*/attempts/*/began"):
            with suppress(psutil.Error, ValueError):
                supervisor = psutil.Process(int(marker.read_text()))
                if str(marker.parent) in supervisor.cmdline():
                    processes += [supervisor, *supervisor.children(recursive=True)]
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()


class Cluster:
    """Moves the providers of `project` to hosts. Its own config has `driver_toml` instead."""

    def __init__(self, project, name, driver_toml=""):
        self._driver_toml = driver_toml
        self.project = project
        self.hosts = []
        self.store_directory = project.directory / "store"
        self._name = name
        self._local_config = project.config.read_text()
        self.configure_cluster()

    def configure_cluster(
        self,
        store_toml=None,
        extra_toml="",
        heartbeat_seconds=60,
        grace_seconds=60,
        port=TEMPORAL_PORT,
    ):
        """Write the driver's config. Hosts that are added later get the same `[cluster]` table."""
        store_toml = store_toml or f"store = {json.dumps(str(self.store_directory))}"
        self._table = f"""
            [cluster]
            address = "127.0.0.1:{port}"
            heartbeat_timeout = {heartbeat_seconds}
            adoption_grace = {grace_seconds}
            {store_toml}
            {extra_toml}
        """
        self.project.config.write_text(self._driver_toml + self._table)

    def add_host(self, *arguments, before=None):
        """Start a host with the options `arguments`, without waiting for it."""
        name = f"{self._name}-{len(self.hosts)}"
        directory = self.project.directory.with_name(f"{self.project.directory.name}-{name}")
        config_text = f"{self._local_config}\n{self._table}"
        host = Host(directory, name, config_text, self.project.env, arguments)
        host.start_daemon(before)
        self.hosts.append(host)
        return host

    def get_status(self):
        return self.project.run_relook("cluster", "status", "--json", expect=0).json

    def wait_for_status(self, predicate):
        """Return the first status of the cluster for which `predicate` is true."""

        def find_matching_status():
            time.sleep(STATUS_INTERVAL_SECONDS)
            return predicate(status := self.get_status()) and status

        return wait_until(find_matching_status)

    def wait_for_hosts(self):
        """Return the cluster's status once every host that has a daemon answers."""
        hosts = [host for host in self.hosts if host.process.pid]

        def has_all_hosts(status):
            for host in hosts:
                assert is_alive(host.process.pid), host.process.wait().stderr
            return len(status["hosts"]) == len(hosts)

        return self.wait_for_status(has_all_hosts)

    def stop_hosts(self):
        for host in self.hosts:
            host.kill_host()


def get_call_host(call):
    """Return the name of the host that made `call`, an entry of the providers' journal."""
    return call["env"].get("RELOOK_TEST_HOST")
