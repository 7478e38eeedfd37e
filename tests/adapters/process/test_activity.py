"""Tests of `stays_idle`, with real worker processes."""

import os
import socket
import sys

import pytest

from relook.adapters.process.activity import stays_idle
from relook.adapters.process.attempt_directory import read_tail
from relook.adapters.process.launcher import LocalLauncher
from relook.engine.ports import Command
from tests.support.project import wait_until


@pytest.mark.parametrize(
    ("statement", "is_idle"),
    [
        ("pass", True),
        ("connection = socket.create_connection(('127.0.0.1', int(sys.argv[1])))", False),
        ("while True: pass", False),
        ("while True: os.system('sleep 0.5')", False),
    ],
    ids=["idle", "connected", "computing", "spawning"],
)
def test_stays_idle_detects_activity_of_descendant(tmp_path, statement, is_idle):
    source = f"import os, socket, sys, time\nos.write(1, b'.')\n{statement}\ntime.sleep(60)"
    launcher = LocalLauncher(tmp_path)
    directory = launcher.folder("1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        python_argv = [sys.executable, "-S", "-c", source, str(server.getsockname()[1])]
        argv = ["sh", "-c", '"$@"; exit', "wrapper", *python_argv]
        launcher.start_process("1", Command(argv, tmp_path, dict(os.environ), 60))
        try:
            wait_until(lambda: read_tail(directory.stdout, 1))
            # It returns at the first activity, so the long duration does not slow the test.
            assert stays_idle(directory, 0.5 if is_idle else 10) == is_idle
        finally:
            launcher.cancel_process("1")
            launcher.poll_process("1", 60)
