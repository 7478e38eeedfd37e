"""Helpers that create providers and the output that they parse."""

import json
import os
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st

from relook.adapters.process.launcher import LocalLauncher
from relook.adapters.providers.base import Access, ProviderRequest
from relook.adapters.providers.registry import create_provider
from relook.adapters.providers.settings import ProviderSettings
from relook.engine.ports import ExitReason, ProcessExit

deterministic_settings = settings(derandomize=True, database=None, deadline=None, max_examples=60)
json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(st.text(), values, max_size=3),
    max_leaves=6,
)


def build_provider(name, **config):
    """Create the provider `name`, with `config` as its `[providers.NAME]` table."""
    return create_provider(name, None, {name: ProviderSettings(**config)})


def build_exit(exit_code):
    """Return the exit of a process that returned `exit_code` at epoch time 1000."""
    return ProcessExit(ExitReason.EXITED, exit_code, ended_at=1000.0)


def load_recordings(cli):
    """Return trimmed recordings of the real `cli` against a mock model, keyed by case name."""
    lines = (Path(__file__).parent / f"recorded/{cli}.jsonl").read_text().splitlines()
    return {recording["case"]: recording for recording in map(json.loads, lines)}


def write_events(directory, events, stderr=""):
    directory.stdout.write_text("".join(f"{json.dumps(event)}\n" for event in events))
    directory.stderr.write_text(stderr)


def run_attempt(worker_provider, directory, cwd, role, task):
    """Run one attempt to completion, and return its parsed output."""
    directory.task.write_text(json.dumps(task))
    request = ProviderRequest(role, Access.EDIT, cwd, directory, dict(os.environ))
    launcher = LocalLauncher(directory.path.parents[1])
    launcher.start_process("1", worker_provider.build_command(request))
    return worker_provider.parse_output(directory, launcher.poll_process("1", 60))
