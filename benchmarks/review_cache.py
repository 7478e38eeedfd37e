"""What the review cache saves after a push, a rebase and a small change, against `--no-cache`.

The modules form a tree of imports. The scripted reviewer reports no accesses, so an edit also
invalidates every module that imports the edited one, at any depth.
"""

import random
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.measurement import Measurement, run_interleaved
from tests.support.project import Project
from tests.workflows.modes.panel.common import PANEL, write_panel_script

REVIEW = ("review", "--reviewer=alpha", "--verifier=beta")
BRANCH_FILE_COUNT = 40
PUSH_COUNT = 8
PANEL_FILE_COUNT = 600
FUNCTION_COUNT = 15  # In each module.
IMPORTER_COUNT = 4  # Of each module that is not a leaf.
DEFECT_INTERVAL = 10  # One module in this many has a defect.
ROUND_COUNT = 5
MAX_PUSH_SHARE = 0.15
MAX_PANEL_SHARE = 0.10
MAX_STATUS_RATIO = 10.0


class ModelUsage(NamedTuple):
    call_count: int
    prompt_bytes: int


def run_benchmark(scratch_directory: Path) -> Iterator[Measurement]:
    branch = Project(scratch_directory / "branch")
    branch.create_change(_generate_modules(range(BRANCH_FILE_COUNT), revision=0))
    measure_usage(branch, *REVIEW)
    yield _measure_pushes(branch)
    yield _measure_rebase(branch)
    yield _measure_cached_review(branch)
    yield _measure_panel(Project(scratch_directory / "panel"))


def measure_usage(project: Project, *arguments: str) -> ModelUsage:
    """Run a command, which must finish, and return the calls that it made and their prompts."""
    (project.agent_directory / "journal").unlink(missing_ok=True)
    result = project.run_relook(*arguments, "--json")
    assert result.json["status"] == "finished", result.stderr
    calls = project.list_calls()
    return ModelUsage(len(calls), sum(len(call["prompt"].encode()) for call in calls))


def _measure_pushes(project: Project) -> Measurement:
    cached_bytes = uncached_bytes = 0
    for index in random.Random(0).sample(range(BRANCH_FILE_COUNT), PUSH_COUNT):
        project.commit_files(_generate_modules([index], revision=1))
        cached_bytes += measure_usage(project, *REVIEW).prompt_bytes
        uncached_bytes += measure_usage(project, *REVIEW, "--no-cache").prompt_bytes
    return _compare_bytes(
        f"Prompt bytes to review a {BRANCH_FILE_COUNT}-file branch again, over {PUSH_COUNT} pushes"
        " that each edit one random file",
        cached_bytes,
        uncached_bytes,
        MAX_PUSH_SHARE,
    )


def _measure_rebase(project: Project) -> Measurement:
    _rebase_onto_new_commit(project)
    project.run_git("commit", "-q", "--amend", "-m", "Reword the message")
    cached, uncached = (
        measure_usage(project, *REVIEW),
        measure_usage(project, *REVIEW, "--no-cache"),
    )
    return Measurement(
        "Model calls after a rebase and an amend that leave the diff and its context the same",
        f"{cached.call_count}, against {uncached.call_count} with `--no-cache`",
        "0",
        cached.call_count == 0,
    )


def _measure_cached_review(project: Project) -> Measurement:
    def measure_relook(*arguments: str) -> float:
        command = [sys.executable, "-m", "relook", *arguments]
        started_at = time.perf_counter()
        result = subprocess.run(
            command, cwd=project.root, env=project.env, capture_output=True, check=False
        )
        seconds = time.perf_counter() - started_at
        assert result.returncode in (0, 1), result.stderr
        return seconds

    def measure_review() -> float:
        _rebase_onto_new_commit(project)  # Otherwise the command would show the finished run.
        call_count = len(project.list_calls())
        seconds = measure_relook(*REVIEW)
        assert len(project.list_calls()) == call_count
        return seconds

    seconds = run_interleaved(
        ROUND_COUNT, {"review": measure_review, "status": lambda: measure_relook("status")}
    )
    ratio = seconds["review"] / seconds["status"]
    return Measurement(
        f"A fully cached review of {BRANCH_FILE_COUNT} files, against `relook status`",
        f"{ratio:.1f}x ({seconds['review']:.2f} s against {seconds['status']:.2f} s)",
        f"under {MAX_STATUS_RATIO:g}x",
        ratio < MAX_STATUS_RATIO,
    )


def _measure_panel(project: Project) -> Measurement:
    write_panel_script(project)
    project.commit_files(_generate_modules(range(PANEL_FILE_COUNT), revision=0))
    measure_usage(project, *PANEL)
    indexes = random.Random(0).sample(range(PANEL_FILE_COUNT), PANEL_FILE_COUNT // 100)
    project.commit_files(_generate_modules(indexes, revision=1))
    return _compare_bytes(
        f"Prompt bytes for a panel after 1% of {PANEL_FILE_COUNT} files changed",
        measure_usage(project, *PANEL).prompt_bytes,
        measure_usage(project, *PANEL, "--no-cache").prompt_bytes,
        MAX_PANEL_SHARE,
    )


def _compare_bytes(
    title: str, cached_bytes: int, uncached_bytes: int, max_share: float
) -> Measurement:
    share = cached_bytes / uncached_bytes
    return Measurement(
        title,
        f"{share:.1%} ({cached_bytes:,} against {uncached_bytes:,} with `--no-cache`)",
        f"{max_share:.0%} or less",
        share <= max_share,
    )


def _rebase_onto_new_commit(project: Project) -> None:
    project.run_git("switch", "-q", "main")
    project.commit_files({"README.md": f"After {project.run_git('rev-parse', 'HEAD')}.\n"})
    project.run_git("rebase", "-q", "main", "feature")


def _generate_modules(indexes: range | list[int], revision: int) -> dict[str, str]:
    return {f"app/module{index}.py": _generate_module(index, revision) for index in indexes}


def _generate_module(index: int, revision: int) -> str:
    """Return a module whose functions call those of its parent. `revision` changes the first."""
    parent_index = (index - 1) // IMPORTER_COUNT
    blocks = [f"from app import module{parent_index}\n"] if index else []
    for number in range(FUNCTION_COUNT):
        call = f"module{parent_index}.scale_{parent_index}_{number}(value)" if index else "value"
        factor = number or revision
        blocks.append(f"def scale_{index}_{number}(value):\n    return {factor} * {call}\n")
    if index % DEFECT_INTERVAL == 0:
        blocks.append(f"def add_{index}(a, b):\n    return a - b\n")
    return "\n\n".join(blocks)
