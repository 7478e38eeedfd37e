"""The workflow engines that are compared, and how to start the driver program of each."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

DRIVER_DIRECTORY = Path(__file__).with_name("drivers")
OWN_PYTHON = Path(sys.executable)
PEER_PYTHON = Path(__file__).parents[1] / ".peers/bin/python"  # Has the packages in peers.txt.


@dataclass(frozen=True)
class Engine:
    name: str
    python: Path
    driver_name: str  # Selects drivers/<driver_name>_driver.py.
    flags: tuple[str, ...] = ()

    def build_argv(self, *arguments: object) -> list[str]:
        driver_path = DRIVER_DIRECTORY / f"{self.driver_name}_driver.py"
        return [*map(str, (self.python, driver_path, *arguments)), *self.flags]

    def start_driver(self, *arguments: object) -> subprocess.Popen[bytes]:
        # Only PATH is passed on, so that none of the user's variables enables a peer's tracing.
        environment = {"PATH": os.environ["PATH"]}
        return subprocess.Popen(
            self.build_argv(*arguments), stdout=subprocess.PIPE, env=environment
        )

    def run_driver(self, *arguments: object) -> dict[str, float]:
        """Run the driver until it exits, and return its timestamps, including `spawned`."""
        timestamps = {"spawned": time.time()}
        stdout, _ = self.start_driver(*arguments).communicate()
        for line in stdout.splitlines():
            timestamps |= json.loads(line)
        return timestamps


RELOOK = Engine("relook", OWN_PYTHON, "relook")
SQLITE = Engine("bare SQLite", OWN_PYTHON, "sqlite", ("--wal",))
LANGGRAPH = Engine("LangGraph", PEER_PYTHON, "langgraph")
BURR = Engine("Burr", PEER_PYTHON, "burr")
BURR_WAL = Engine("Burr in WAL mode", PEER_PYTHON, "burr", ("--wal",))
DBOS = Engine("DBOS", PEER_PYTHON, "dbos")
DBOS_WAL = Engine("DBOS in WAL mode", PEER_PYTHON, "dbos", ("--wal",))
