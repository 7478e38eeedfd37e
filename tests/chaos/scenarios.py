"""One run of each mode. No reply depends on the call number, so any call can be repeated."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.support.project import Project
from tests.workflows.modes.fix import common as fix
from tests.workflows.modes.gate import common as gate
from tests.workflows.modes.loop import common as loop
from tests.workflows.modes.panel import common as panel
from tests.workflows.modes.review import common as review
from tests.workflows.modes.ultimate import common as ultimate

WORKER_JOURNAL_SOURCE = Path(__file__).with_name("worker_journal.py").read_text()
BASE_FILES = frozendict(
    {"README.md": "A project.\n", ".gitignore": "node_modules\n", "package.json": "{}\n"}
)
# Each private working tree gets a copy of these.
DEPENDENCY_FILES = frozendict({"node_modules/sums/index.js": "module.exports = 1\n"})
CHECK_OPTIONS = ("--check", "test -s README.md", "--check", "test -s node_modules/sums/index.js")
# Both sleep so that a fault can interrupt them. The check fails on its own leftover directory.
SETUP_COMMAND = "mkdir -p built && sleep 0.1 && cp README.md built/last"
BUILD_CHECK_COMMAND = "mkdir built/partial && sleep 0.1 && test -s built/last"


@dataclass(frozen=True)
class Scenario:
    set_up: Callable[[Project], object]
    command: tuple[str, ...]
    outcome: str  # The expected outcome of `command`.

    def prepare(self, project):
        self.set_up(project)
        project.write_files(DEPENDENCY_FILES)

    def prepare_trial(self, project):
        """Also add a setup command and the worker journal, and return the command to run."""
        self.prepare(project)
        script = (project.agent_directory / "script.py").read_text()
        project.write_script(script + WORKER_JOURNAL_SOURCE)
        project.write_config(f"setup = '{SETUP_COMMAND}'")
        if "--check" in self.command:
            return (*self.command, "--check", BUILD_CHECK_COMMAND)
        return self.command


def _set_up_fix(project):
    files = {"add.py": fix.ADD, "multiply.py": fix.MULTIPLY, "total.py": fix.ADD}
    project.create_change(files | fix.make_partition_files(2), BASE_FILES)
    project.write_script(fix.INCOMPATIBLE_FIXES_SCRIPT)
    project.write_files({"notes.txt": "untracked\n"})


def _set_up_gate(project):
    project.create_change({"add.py": gate.BROKEN}, BASE_FILES)


def _set_up_loop(project):
    two_round_script = """
        def build(task):
            if task["round"] > 1:
                return fix_operator()
            write_text("add.py", read_text("add.py") + "# To do.\\n")
            return {"summary": "Made a start."}
    """
    loop.prepare_project(project, two_round_script, {**BASE_FILES, **loop.PROJECT_FILES})


def _set_up_panel(project):
    project.commit_files({"add.py": panel.ADD, "multiply.py": fix.MULTIPLY, **BASE_FILES})
    panel.write_panel_script(
        project, "read = find_runnable_bugs if PROVIDER_NAME == 'alpha' else read"
    )


def _set_up_ultimate(project):
    ultimate.set_up_project(project, files=dict(BASE_FILES))


SCENARIOS = frozendict(
    review=Scenario(_set_up_fix, (*review.REVIEW, "--fail-on", "blocker"), "passed"),
    fix=Scenario(
        _set_up_fix, (*fix.FIX, *CHECK_OPTIONS, "--check", fix.INCOMPATIBLE_FIXES_CHECK), "clean"
    ),
    gate=Scenario(_set_up_gate, (*gate.WITH_FIXER, *CHECK_OPTIONS), "closed"),
    loop=Scenario(
        _set_up_loop,
        (*loop.LOOP_COMMAND, *loop.CHECK_OPTION, *CHECK_OPTIONS, "--autonomous"),
        "passed",
    ),
    panel=Scenario(_set_up_panel, panel.PANEL, "reported"),
    ultimate=Scenario(_set_up_ultimate, (*ultimate.ULTIMATE_WITH_CHECK, *CHECK_OPTIONS), "SHIP"),
)
