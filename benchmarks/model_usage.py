"""Each mode's model calls and prompt bytes, which are what users pay for.

`fix`, `gate` and `panel` review a change that adds the tenacity package and one defect. `loop` and
`ultimate` implement a small task in a repository that has the package.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import tenacity

from benchmarks.measurement import Measurement
from tests.chaos.scenarios import SCENARIOS
from tests.support.project import Project
from tests.workflows.modes.fix.common import FIX
from tests.workflows.modes.panel.common import ADD, PANEL, write_panel_script

REVIEW_COMMANDS = frozendict(
    fix=(*FIX, "--check=true"),
    gate=("gate", "--unit=u", "--author=me", *FIX[1:], "--check=true"),
    panel=PANEL,
)


def run_benchmark(scratch_directory: Path) -> Iterator[Measurement]:
    package_files = _read_package_files()
    for mode_name, scenario in SCENARIOS.items():
        project = Project(scratch_directory / mode_name)
        if mode_name in REVIEW_COMMANDS:
            project.create_change(package_files | {"add.py": ADD})
            write_panel_script(project)
        else:
            project.write_files(package_files)
            scenario.prepare(project)
        command = REVIEW_COMMANDS.get(mode_name, scenario.command)
        run_directory = Path(project.run_relook(*command, "--json", expect=0).json["rundir"])
        call_counts = Counter(call["role"] for call in project.list_calls())
        calls = ", ".join(f"{count} {task_type}" for task_type, count in call_counts.items())
        prompt_bytes = _count_attempt_file_bytes(run_directory, "prompt.md")
        schema_bytes = _count_attempt_file_bytes(run_directory, "schema.json")
        yield Measurement(
            f"`{mode_name}`: {calls}",
            f"{call_counts.total()} calls; {prompt_bytes:,} bytes of prompts and"
            f" {schema_bytes:,} of schemas",
        )


def _read_package_files() -> dict[str, bytes]:
    directory = Path(tenacity.__file__).parent
    return {
        f"tenacity/{path.relative_to(directory)}": path.read_bytes()
        for path in directory.rglob("*.py")
    }


def _count_attempt_file_bytes(run_directory: Path, file_name: str) -> int:
    return sum(path.stat().st_size for path in run_directory.glob(f"attempts/*/{file_name}"))
