"""The time of a `relook panel` preview of a large tree, relative to unpacking it with git."""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.measurement import Measurement, measure_command

FILE_COUNT = 50_000
ROUND_COUNT = 3
MAX_UNPACK_RATIO = 2.0

# With this `bigFileThreshold`, every file goes directly into one pack, as in a clone.
COMMIT_COMMAND = (
    "git init -q && git -c core.bigFileThreshold=1 add -A"
    " && git -c user.name=bench -c user.email=bench@localhost -c gc.auto=0 commit -qm Files"
)
UNPACK_COMMAND = "git archive HEAD | tar x -C ../unpacked"
PREVIEW_COMMAND = (
    f"RELOOK_HOME=../home '{sys.executable}' -m relook panel"
    " --config ../config.toml --slots idle,idle"
)


def run_benchmark(scratch_directory: Path) -> Iterator[Measurement]:
    repository, unpacked_tree = scratch_directory / "repository", scratch_directory / "unpacked"
    _write_source_files(repository)
    _measure_shell_command(COMMIT_COMMAND, repository)
    (scratch_directory / "config.toml").write_text('[providers.idle]\ncommand = ["true"]\n')
    unpack_times, repository_times, plain_directory_times = [], [], []
    for _ in range(ROUND_COUNT):
        unpacked_tree.mkdir()
        unpack_times.append(_measure_shell_command(UNPACK_COMMAND, repository))
        repository_times.append(_measure_shell_command(PREVIEW_COMMAND, repository))
        plain_directory_times.append(_measure_shell_command(PREVIEW_COMMAND, unpacked_tree))
        shutil.rmtree(unpacked_tree)

    unpack_seconds, preview_seconds = median(unpack_times), median(repository_times)
    title = f"Planning {FILE_COUNT:,} files"
    yield Measurement(
        title,
        _format_ratio(preview_seconds, unpack_seconds),
        f"under {MAX_UNPACK_RATIO:g}x `git archive` and `tar x`",
        preview_seconds < MAX_UNPACK_RATIO * unpack_seconds,
    )
    yield Measurement(
        f"{title} outside git, which hashes them too",
        _format_ratio(median(plain_directory_times), unpack_seconds),
    )


def _format_ratio(seconds: float, baseline_seconds: float) -> str:
    return f"{seconds / baseline_seconds:.2f}x ({seconds:.2f} s against {baseline_seconds:.2f} s)"


def _write_source_files(root: Path) -> None:
    """Write files of 61 lines, 50 to a directory. Every tenth tests the previous one."""
    for index in range(FILE_COUNT):
        directory = root / f"package{index // 2500}" / f"part{index // 50}"
        directory.mkdir(parents=True, exist_ok=True)
        name = f"test_module{index - 1}.py" if index % 10 == 9 else f"module{index}.py"
        functions = (
            f"def step{step}(value):\n    return value + {index}\n\n" for step in range(20)
        )
        (directory / name).write_text(f"import module{index - 1}\n{''.join(functions)}")


def _measure_shell_command(command: str, cwd: Path) -> float:
    return measure_command("/bin/sh", "-c", command, cwd=cwd)
