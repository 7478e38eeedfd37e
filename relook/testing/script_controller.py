"""The test's side of `scripted_provider`: its script, its journal and its signals.

controller = ScriptController(tmp_path / "agents")
controller.write_script("def review(task): return {'blocked': 'no access'}")
config_path.write_text(controller.format_provider_table("alpha", family="acme"))
...  # Run relook with the provider "alpha".
assert len(controller.list_calls("review")) == 1
"""

import json
import sys
import textwrap
from pathlib import Path
from typing import Any

SCRIPTED_PROVIDER_PATH = Path(__file__).with_name("scripted_provider.py")


class ScriptController:
    """Controls the scripted providers that share `agent_directory`, and starts with no script."""

    def __init__(self, agent_directory: Path) -> None:
        self.agent_directory = agent_directory
        self._signal_directory = agent_directory / "signals"
        self._signal_directory.mkdir(parents=True, exist_ok=True)
        self.write_script("")

    def format_provider_table(self, provider_name: str, family: str, extra_toml: str = "") -> str:
        """Return the TOML table that defines `provider_name` in the user's config.

        `family` is its model family. `extra_toml` adds keys to the table, such as `timeout = 5`.
        """
        # -I keeps the reviewed tree off sys.path, and -S shortens the startup.
        program = [sys.executable, "-I", "-S", str(SCRIPTED_PROVIDER_PATH)]
        # The script is an argument only so that a change to it invalidates the review cache.
        script_path = self.agent_directory / "script.py"
        command = [*program, str(self.agent_directory), provider_name, str(script_path)]
        return (
            f"[providers.{provider_name}]\n"
            f"family = {json.dumps(family)}\n"
            f"{extra_toml}\n"
            f"command = {json.dumps(command, ensure_ascii=False)}"
        )

    def write_script(self, source: str) -> None:
        """Replace the script that each later call executes. `source` may be indented."""
        (self.agent_directory / "script.py").write_text(textwrap.dedent(source), encoding="utf-8")

    def read_journal(self) -> list[dict[str, Any]]:
        """Return the complete entries that the workers have written, oldest first.

        Each has `event`, `role`, `name` (of the provider), `pid` and `at` (epoch seconds). A call
        writes the event `started`, with `task`, `prompt`, `cwd` and `env`, and then `ended`.
        """
        path = self.agent_directory / "journal"
        if not path.exists():
            return []
        *lines, _incomplete_line = path.read_text(encoding="utf-8").split("\n")
        return [json.loads(line) for line in lines]

    def list_calls(self, role: str | None = None) -> list[dict[str, Any]]:
        """Return the `started` entry of each call, or of each call of `role`."""
        return [
            entry
            for entry in self.read_journal()
            if entry["event"] == "started" and role in (None, entry["role"])
        ]

    def send_signal(self, name: str) -> None:
        """Release every worker that calls `wait_for_signal(name)`, whether before or after this."""
        (self._signal_directory / name).touch()

    def has_signal(self, name: str) -> bool:
        """Return whether a worker or the test has sent the signal `name`."""
        return (self._signal_directory / name).exists()
