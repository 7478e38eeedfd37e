"""The time of each mode and command at a typical size and at ten times that size.

The workers are scripted. Commands are forked from a server that has imported relook, so that no
constant import time lowers the ratios.
"""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.measurement import Measurement
from tests.chaos.scenarios import SCENARIOS
from tests.support.project import Project
from tests.workflows.modes.fix.common import FIX
from tests.workflows.modes.panel.common import PANEL, write_panel_script

SCALE_FACTOR = 10
MAX_TIME_RATIO = 12  # `SCALE_FACTOR`, with a margin for noise.
READ_ONLY_COMMANDS = frozenset({"diff", "list", "logs", "report", "stats", "status", "watch"})
READ_ONLY_REPEAT_COUNT = 5
GATE = ("gate", "--unit=u", "--author=me", "--reviewer=alpha", "--check=true")
DEFECTIVE_STATEMENT = "return a - b"  # The scripted reviewers report it.

type Timings = Iterator[tuple[str, float]]  # The label of a command, and its time in seconds.


class Workload(NamedTuple):
    size_unit: str
    typical_size: int
    measure_commands: Callable[[Project, int], Timings]


def run_benchmark(scratch_directory: Path) -> Iterator[Measurement]:
    # The first command starts the fork server, which must not count toward its time.
    Project(scratch_directory / "warm-up").run_relook("--version", expect=0)
    for index, workload in enumerate(WORKLOADS):
        small_size, large_size = workload.typical_size, SCALE_FACTOR * workload.typical_size
        small_times, large_times = (
            dict(workload.measure_commands(Project(scratch_directory / f"{index}-{size}"), size))
            for size in (small_size, large_size)
        )
        for label, small_seconds in small_times.items():
            ratio = large_times[label] / small_seconds
            yield Measurement(
                f"`{label}`, {small_size:,} to {large_size:,} {workload.size_unit}",
                f"{ratio:.1f}x ({small_seconds:.2f} s to {large_times[label]:.2f} s)",
                f"under {MAX_TIME_RATIO}x",
                ratio < MAX_TIME_RATIO,
            )


def _measure_relook(project: Project, *arguments: str, exit_code: int = 0) -> tuple[str, float]:
    command_name = arguments[0]
    times = []
    for _ in range(READ_ONLY_REPEAT_COUNT if command_name in READ_ONLY_COMMANDS else 1):
        started_at = time.perf_counter()
        project.run_relook(*arguments, expect=exit_code)
        times.append(time.perf_counter() - started_at)
    label = " ".join(arguments) if command_name == "report" else command_name
    return label, median(times)


def _create_modules(module_count: int, statement: str = "return a") -> dict[str, str]:
    constants = "".join(f"value{index} = {index}\n" for index in range(40))
    modules = {}
    for index in range(module_count):
        path = f"package{index // 50}/module{index}.py"
        modules[path] = f"def step{index}(a, b):\n    {statement}\n{constants}"
    return modules


def _measure_changed_files(project: Project, file_count: int) -> Timings:
    project.create_change(_create_modules(file_count))
    write_panel_script(project)
    for arguments in (FIX, GATE, PANEL):
        yield _measure_relook(project, *arguments)


def _measure_repository_files(mode_name: str, project: Project, file_count: int) -> Timings:
    project.write_files(_create_modules(file_count))
    SCENARIOS[mode_name].prepare(project)
    yield _measure_relook(project, *SCENARIOS[mode_name].command)


def _measure_fixes(project: Project, finding_count: int) -> Timings:
    project.create_change(_create_modules(finding_count, DEFECTIVE_STATEMENT))
    yield _measure_relook(project, *FIX, "--check=true", f"--budget=fixes={finding_count}")
    for command_name in ("diff", "apply", "gc"):
        yield _measure_relook(project, command_name)


def _measure_reports(project: Project, finding_count: int) -> Timings:
    project.commit_files(_create_modules(finding_count, DEFECTIVE_STATEMENT))
    write_panel_script(project)
    yield _measure_relook(project, *PANEL)
    for report_format in ("md", "json", "html", "sarif"):
        yield _measure_relook(project, "report", f"--format={report_format}")
    for command_name in ("status", "logs", "watch"):
        yield _measure_relook(project, command_name)


def _measure_rounds(project: Project, round_count: int) -> Timings:
    """Time a run in which each fix adds another defect, until the `rounds` budget is spent."""
    project.create_change({"sums.py": "sum0 = a - b\n"})
    project.write_script("""
        def fix(task):
            reply = repair_bugs(task)
            line = f"sum{task['findings'][0]['id']} = a - b\\n"
            write_text("sums.py", read_text("sums.py") + line)
            return reply
    """)
    yield _measure_relook(project, *FIX, f"--budget=rounds={round_count}", exit_code=1)


def _measure_stored_runs(project: Project, run_count: int) -> Timings:
    project.create_change(_create_modules(3, DEFECTIVE_STATEMENT))
    for arguments in (FIX, ("apply",), ("gc",)):
        project.run_relook(*arguments, expect=0)
    run_directory = Path(project.get_status()["rundir"])
    (index_entry,) = project.directory.glob("home/repositories/*/*.fix.*")
    for index in range(run_count - 1):
        run_id = f"{index:08x}"
        copy_directory = run_directory.with_name(run_id)
        shutil.copytree(run_directory, copy_directory, ignore=shutil.ignore_patterns("attempts"))
        index_entry.with_suffix(f".{run_id}").touch()
    os.sync()  # Otherwise the timed run would wait for these copies to reach the disk.
    for command_name in ("list", "stats", "status"):
        yield _measure_relook(project, command_name)
    yield _measure_relook(project, *FIX)


WORKLOADS = (
    Workload("changed files", 200, _measure_changed_files),
    Workload("files in the repository", 500, partial(_measure_repository_files, "loop")),
    Workload("files in the repository", 500, partial(_measure_repository_files, "ultimate")),
    Workload("findings", 10, _measure_fixes),
    Workload("findings", 200, _measure_reports),
    Workload("rounds", 5, _measure_rounds),
    Workload("stored runs", 100, _measure_stored_runs),
)
