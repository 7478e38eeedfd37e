"""The command line and the steps that the drivers of all engines share.

    python DRIVER {chain,fanout,status} DIRECTORY [--count N] [--script SH] [--wal] [--kill-at STEP]

`chain` runs N empty steps in sequence, `fanout` runs N workers, and `status` only reads the store.
The same command with the same DIRECTORY resumes. A driver prints timestamps as JSON lines.
"""

import argparse
import json
import os
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

_parser = argparse.ArgumentParser()
_parser.add_argument("workload", choices=["chain", "fanout", "status"])
_parser.add_argument("directory", type=Path)
_parser.add_argument("--count", type=int, default=2000, help="the number of steps or workers")
_parser.add_argument("--workers", type=int, default=8, help="the number of concurrent workers")
_parser.add_argument("--script", default=":", help="the shell command of each worker")
_parser.add_argument("--wal", action="store_true", help="create the database in WAL mode")
_parser.add_argument("--kill-at", type=int, default=-1, help="the step in which to SIGKILL itself")
ARGUMENTS = _parser.parse_args()
DATABASE_PATH = ARGUMENTS.directory / "state.db"
WORKER_ARGV = ["sh", "-c", ARGUMENTS.script]
_has_started = False

ARGUMENTS.directory.mkdir(parents=True, exist_ok=True)
if ARGUMENTS.wal and not DATABASE_PATH.exists():
    with closing(sqlite3.connect(DATABASE_PATH)) as _connection:
        _connection.execute("PRAGMA journal_mode=WAL")


def print_timestamp(name: str) -> None:
    """Write the current time without buffering, so that a SIGKILL cannot lose it."""
    os.write(1, json.dumps({name: time.time()}).encode() + b"\n")


def run_step(number: int) -> int:
    """Run the step `number`, which does no work, and return the number of the next."""
    global _has_started  # noqa: PLW0603
    if not _has_started:
        _has_started = True
        print_timestamp("first_step")
    if number == ARGUMENTS.kill_at:
        os.kill(os.getpid(), signal.SIGKILL)
    return number + 1


def run_worker(number: int) -> int:
    """Run one worker process as the step `number`, and return its exit code."""
    run_step(number)
    return subprocess.run(WORKER_ARGV, capture_output=True, check=True).returncode
