"""The time to find the context of a 10-file change in a large repository, against `git grep`."""

import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measurement import Measurement, measure_command, run_interleaved
from benchmarks.planning import COMMIT_COMMAND
from relook.adapters.git.target import pin_change
from relook.adapters.git.workspace import Workspace
from relook.workflows.core.context import JobContext
from relook.workflows.core.run_config import RunConfig
from relook.workflows.review.file_context import build_file_contexts
from relook.workflows.review.snippets import get_found_snippets

FILE_COUNT = 20_000
CHANGED_FILE_COUNT = 10
FUNCTION_COUNT = 12  # In each file.
ROUND_COUNT = 5
MAX_GREP_RATIO = 2.0

_IMPORT_OFFSETS = (1, 61, 977)  # So each function has three callers, in three directories.


def run_benchmark(scratch_directory: Path) -> Iterator[Measurement]:
    repository, staging = scratch_directory / "repository", scratch_directory / "staging"
    changed_indexes = range(0, FILE_COUNT, FILE_COUNT // CHANGED_FILE_COUNT)
    for indexes, increment in ((range(FILE_COUNT), 0), (changed_indexes, 1)):
        for index in indexes:
            _write_module(repository, index, increment)
        subprocess.run(COMMIT_COMMAND, shell=True, cwd=repository, check=True)
    target = pin_change(staging, repository, "HEAD", "HEAD~", dirty=False)
    config = RunConfig(target=target, symbol_index_path=str(scratch_directory / "index"))
    paths = list(map(_get_module_path, changed_indexes))

    def measure_context() -> float:
        # A new workspace has nothing in memory, so listing and comparing the trees is included.
        get_found_snippets.cache_clear()
        context = JobContext(config, scratch_directory, Workspace(staging), {})
        started_at = time.perf_counter()
        file_contexts = build_file_contexts(context, target.base, target.head, paths)
        seconds = time.perf_counter() - started_at
        for file_context in file_contexts.values():
            assert {"caller", "callee"} <= {snippet.relation for snippet in file_context.snippets}
        return seconds

    patterns = [f"-e{_get_function_name(index, 0)}" for index in changed_indexes]
    grep_command = ("git", "grep", "-nwF", *patterns)
    cold_seconds = measure_context()
    seconds = run_interleaved(
        ROUND_COUNT,
        {
            "context": measure_context,
            "commit": lambda: measure_command(*grep_command, "HEAD", cwd=repository),
            "checkout": lambda: measure_command(*grep_command, cwd=repository),
        },
    )
    title = f"Context of {CHANGED_FILE_COUNT} files among {FILE_COUNT:,}"
    yield Measurement(
        f"{title}, with a warm index",
        f"{seconds['context'] / seconds['commit']:.2f}x ({seconds['context']:.2f} s against"
        f" {seconds['commit']:.2f} s; {seconds['checkout']:.2f} s for `git grep` in the checkout)",
        f"under {MAX_GREP_RATIO:g}x `git grep` in the commit",
        seconds["context"] < MAX_GREP_RATIO * seconds["commit"],
    )
    yield Measurement(f"{title}, building the index", f"{cold_seconds:.1f} s")


def _get_module_path(index: int) -> str:
    return f"package{index // 1000}/part{index // 50}/module{index}.py"


def _get_function_name(module_index: int, function_index: int) -> str:
    return f"compute_{module_index}_step{function_index}"


def _write_module(root: Path, index: int, increment: int) -> None:
    """Write a module of about 3 KB, whose first function adds `increment` to its result."""
    imported_indexes = [(index + offset) % FILE_COUNT for offset in _IMPORT_OFFSETS]
    lines = [
        f"from {_get_module_path(other).replace('/', '.').removesuffix('.py')} import *"
        for other in imported_indexes
    ]
    for function_index in range(FUNCTION_COUNT):
        lines += ["", "", f"def {_get_function_name(index, function_index)}(values, options):"]
        lines += [
            f"    values = {_get_function_name(other, function_index)}(sorted(values), options)"
            for other in imported_indexes
        ]
        lines.append(f"    return len(values) + {0 if function_index else increment}")
    path = root / _get_module_path(index)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([*lines, ""]))
