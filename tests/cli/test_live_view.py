import re
from contextlib import nullcontext

import pytest
from rich.console import Console

from relook.cli import terminal_driver
from relook.cli.live_view import render_snapshot
from tests.cli.pseudo_terminal import COLOR_SEQUENCE, PseudoTerminal
from tests.cli.scripts import BLOCKING_FIXER
from tests.workflows.modes.fix.common import ADD, FIX
from tests.workflows.modes.gate.common import UNIT
from tests.workflows.modes.loop import common as loop
from tests.workflows.modes.panel import common as panel
from tests.workflows.modes.ultimate import common as ultimate

pytestmark = pytest.mark.slow

HIDE_CURSOR = "\x1b[?25l"
SHOW_CURSOR = "\x1b[?25h"
NO_REPLIES = "def read(task):\n    return None\nprobe = read"


def render_at_every_event():
    def open_display(run):
        def print_snapshot(*_):
            Console(stderr=True, width=80).print(render_snapshot(run.get_progress(), run, 0))

        print_snapshot()
        return nullcontext(print_snapshot)

    terminal_driver.open_progress_display = open_display


def set_up_change(project):
    project.create_change({"calc.py": ADD})


def set_up_panel(project, script=""):
    project.commit_files({"calc.py": ADD})
    panel.write_panel_script(project, script)


SCENARIOS = {
    "review": (set_up_change, ("review", "--reviewer", "alpha"), 1),
    "fix": (set_up_change, FIX, 0),
    "gate": (set_up_change, (*UNIT, "--check", "true", "--fixer", "beta"), 0),
    "panel": (set_up_panel, panel.PANEL, 0),
    "refused panel": (
        lambda project: set_up_panel(project, NO_REPLIES),
        (*panel.PANEL, "--budget", "retries=0"),
        2,
    ),
    "loop": (loop.prepare_project, (*loop.ONLY_LOOP_COMMAND, *loop.CHECK_OPTION), 0),
    "ultimate": (ultimate.set_up_project, ultimate.ULTIMATE, 0),
}


@pytest.mark.parametrize(("set_up", "command", "exit_code"), SCENARIOS.values(), ids=SCENARIOS)
def test_live_view_renders_at_every_event_and_stats_counts_every_call(
    project, set_up, command, exit_code
):
    set_up(project)
    output = project.run_relook(*command, before=render_at_every_event, expect=exit_code).stderr
    assert "[starting]" in output
    assert f"[{project.get_status()['state']}]" in output
    models = project.run_relook("stats", "--json", expect=0).json["models"]
    assert sum(row["replies"] + row["failures"] for row in models) == len(project.list_calls())


def test_live_view_shows_progress_and_ends_with_result(project):
    project.create_change({"calc.py": ADD}).write_script(BLOCKING_FIXER)
    with PseudoTerminal(project, *FIX, "--budget", "calls=9") as terminal:
        terminal.wait_for_text(r"state .*triage > \[repair\] > prove \| integrate \|")
        terminal.wait_for_text(r"progress +-+ 0 of 1 job")
        terminal.wait_for_text(r"workers +fix .*\(beta\) +\d+s +wrote \d+s ago")
        terminal.wait_for_text(r"findings +1 open\s+major +calc.py:2 The result is wrong")
        terminal.wait_for_text(r"budgets .*calls 3 of 9")
        terminal.wait_for_text(r"spend +3 calls")
        project.send_signal("go")
        assert terminal.wait_for_exit() == 0
    assert COLOR_SEQUENCE.search(terminal.raw_text)
    assert terminal.raw_text.rindex(SHOW_CURSOR) > terminal.raw_text.rindex(HIDE_CURSOR)
    assert terminal.text.rstrip().splitlines()[-1].startswith("reported: ")


def test_views_escape_control_characters_and_markup_in_finding(project):
    name = "[red]\x1b]0;t\x07<script>.py"
    project.create_change({name: ADD}).write_script(f"""
def review(task):
    print("\\x1b[2J\\x1b]0;t\\x07", file=sys.stderr)
    reply = find_bugs(task)
    for finding in reply["findings"]:
        finding["consequence"] = "[/bold] :fire: ```\\n\\x1b[2J"
    return reply
{BLOCKING_FIXER}""")
    with PseudoTerminal(project, *FIX) as terminal:
        terminal.wait_for_text(
            re.escape(r"[red]\x1b]0;t\x07<script>.py:2 [/bold] :fire: ``` \x1b[2J")
        )
        project.wait_for_calls(1, "fix")
        outputs = [project.run_relook("status", expect=0).stdout]
        project.send_signal("go")
        assert terminal.wait_for_exit() == 0
    outputs.append(log := project.run_relook("logs", expect=0).stdout)
    assert r"review [red]\x1b]0;t\x07<script>.py" in log
    attempt_id = re.search(r"(\w{8})  launched review", log)[1]
    outputs.append(project.run_relook("logs", "--attempt", attempt_id, expect=0).stdout)
    assert r"\x1b[2J\x1b]0;t\x07" in outputs[-1]
    assert not re.search("[\x1b\x07]", "".join(outputs))
    assert not re.search(r"\x07|\x1b\]|\x1b\[2J", terminal.raw_text)
