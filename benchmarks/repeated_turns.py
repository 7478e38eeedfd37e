"""The model turns that are requested again after an interruption at turn 9 of 10.

The real Claude Code and Codex talk to a mock model, in a network namespace with only loopback. So
this needs Linux, and the CLIs that `make test-agents` installs.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from benchmarks.measurement import Measurement
from tests.adapters.agent_clis.environment import AgentTestEnvironment
from tests.adapters.agent_clis.interrupted_fix import run_interrupted_fix
from tests.adapters.agent_clis.interruption import build_usage_limit, kill_descendants
from tests.adapters.agent_clis.mock_model import MockModel
from tests.stored.old_release import OLD_COMMIT, extract_old_release
from tests.support.isolation import AGENT_BIN_DIRECTORY, run_isolated
from tests.support.project import Project

MAX_REPEATED_TURN_COUNT = 1
INTERRUPTIONS = frozendict({"a reboot": kill_descendants, "a usage limit": build_usage_limit})
CASES = (
    ("a reboot", "claude", "reviewer"),
    ("a reboot", "codex", "fixer"),
    ("a usage limit", "claude", "fixer"),
)
_RESULTS_FILE_NAME = "results.json"


def run_benchmark(scratch_directory: Path) -> Iterator[Measurement]:
    target = f"{MAX_REPEATED_TURN_COUNT} at most"
    if not AGENT_BIN_DIRECTORY.is_dir():
        yield Measurement("Model turns repeated", "not measured; run `make test-agents`", target)
        return
    extract_old_release(scratch_directory / "old")
    argv = [sys.executable, "-m", "benchmarks.repeated_turns", str(scratch_directory)]
    result = run_isolated(argv, scratch_directory, [AGENT_BIN_DIRECTORY])
    assert result.returncode == 0, result.stdout
    counts = json.loads((scratch_directory / _RESULTS_FILE_NAME).read_text())
    for (cause, cli, role_name), (count, old_count) in zip(CASES, counts, strict=True):
        yield Measurement(
            f"Model turns repeated after {cause} at turn 9 of 10, {cli} as the {role_name}",
            f"{count} ({OLD_COMMIT[:7]}: {old_count})",
            target,
            count <= MAX_REPEATED_TURN_COUNT,
        )


def _count_repeated_turns(
    directory: Path, case: tuple[str, str, str], source_directory: Path | None
) -> int:
    cause, cli, role_name = case
    with MockModel() as model, pytest.MonkeyPatch.context() as monkeypatch:
        environment = AgentTestEnvironment(directory, model, monkeypatch)
        project = Project(directory / "project")
        task = run_interrupted_fix(
            environment, project, cli, role_name, INTERRUPTIONS[cause], source_directory
        )
    return int(task.count_repeated_turns())


def _write_results(scratch_directory: Path) -> None:
    sources = {"new": None, "old": scratch_directory / "old"}
    counts = [
        [
            _count_repeated_turns(scratch_directory / f"{name}{index}", case, source_directory)
            for name, source_directory in sources.items()
        ]
        for index, case in enumerate(CASES)
    ]
    (scratch_directory / _RESULTS_FILE_NAME).write_text(json.dumps(counts))


if __name__ == "__main__":
    _write_results(Path(sys.argv[1]))
