"""A cluster on one machine: Temporal's development server, a directory store and one host."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from threading import Event

import tomli_w

from relook.adapters.cluster.settings import ClusterSettings
from relook.adapters.filesystem import write_atomically
from relook.adapters.process.attempt_directory import read_tail
from relook.application.client_context import ClientContext
from relook.application.cluster import require_cluster_extra
from relook.application.cluster.config import get_development_config_path, get_development_directory
from relook.application.cluster.hosts import HostOptions, run_worker
from relook.application.settings import load_user_config
from relook.engine.errors import InfrastructureError, InvalidRequestError
lazy from relook.adapters.cluster.connection import open_connection

LOOPBACK_ADDRESS = "127.0.0.1"
SERVER_LOG_NAME = "temporal.log"
START_TIMEOUT_SECONDS = 120.0
POLL_INTERVAL_SECONDS = 0.2
_LOG_TAIL_BYTES = 500


def run_development_cluster(
    context: ClientContext, port: int, options: HostOptions, drain_event: Event
) -> None:
    """Serve until `drain_event` is set. Without a `[cluster]` table, `--cluster` then uses it."""
    require_cluster_extra()
    directory = get_development_directory(context.state_directory)
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    table = {"address": f"{LOOPBACK_ADDRESS}:{port}", "store": str(directory / "store")}
    settings = ClusterSettings.model_validate(table)
    if load_user_config(context.config_path).cluster:
        context.send_note("`--cluster` will use the [cluster] table of your config instead")
    config_path = get_development_config_path(context.state_directory)
    with launch_server(port, directory) as server:
        try:
            _wait_for_server(server, settings, directory / SERVER_LOG_NAME)
            write_atomically(config_path, tomli_w.dumps({"cluster": table}).encode())
            context.send_note(f"Temporal is at {settings.address}, as process {server.pid}")
            run_worker(context, settings, options, drain_event)
        finally:
            server.terminate()


def launch_server(port: int, directory: Path) -> subprocess.Popen[bytes]:
    """Start a server on the loopback `port`, with its database and its log in `directory`."""
    if not shutil.which("temporal"):
        raise InvalidRequestError(
            "`temporal` is not on PATH; install the Temporal CLI, for example conda-forge's"
            " temporalio-cli or Homebrew's temporal",
            code="temporal-not-found",
        )
    try:
        socket.create_server((LOOPBACK_ADDRESS, port)).close()
    except OSError as error:
        raise InvalidRequestError(
            f"cannot listen on port {port}: {os.strerror(error.errno or 0)}; choose another with"
            " --port, or end the `temporal` process that a killed `relook cluster dev` left",
            code="invalid-option",
        ) from None
    options = ["--headless", "--ip", LOOPBACK_ADDRESS, "--port", str(port)]
    options += ["--db-filename", str(directory / "temporal.db")]
    with (directory / SERVER_LOG_NAME).open("wb") as log_file:
        return subprocess.Popen(
            ["temporal", "server", "start-dev", *options],
            env=os.environ | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"},
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=log_file,
            start_new_session=True,  # Ctrl-C drains the host, which still needs the server.
        )


def _wait_for_server(
    server: subprocess.Popen[bytes], settings: ClusterSettings, log_path: Path
) -> None:
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(InfrastructureError), open_connection(settings):
            return
        time.sleep(POLL_INTERVAL_SECONDS)
    raise InfrastructureError(
        f"the Temporal server did not start: {read_tail(log_path, _LOG_TAIL_BYTES).strip()}",
        code="cluster-unreachable",
    )
