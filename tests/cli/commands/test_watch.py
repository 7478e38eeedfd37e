import re
import signal
import subprocess
import sys

import pytest

from tests.cli.pseudo_terminal import COLOR_SEQUENCE, PseudoTerminal
from tests.cli.scripts import BLOCKING_REVIEWER
from tests.workflows.modes.fix.common import FIX, SOUND

pytestmark = pytest.mark.slow


def test_watch_shows_rate_limit_without_color_and_leaves_run_running(project):
    project.create_change({"calc.py": SOUND})
    project.write_script("def review(task):\n    report_usage(retry_after=600)\n    sys.exit(75)")
    driver = project.start_relook(*FIX)
    project.wait_for_calls(1)
    with PseudoTerminal(project, "watch", NO_COLOR="1") as terminal:
        terminal.wait_for_text(r"waiting +alpha is at its limit until [-\d]+ [:\d]+, in \d+m\d\ds")
        terminal.process.send_signal(signal.SIGINT)
        assert terminal.wait_for_exit() == 130
    assert not COLOR_SEQUENCE.search(terminal.raw_text)
    assert project.get_status()["status"] == "running"
    project.run_relook("drain", expect=0)
    assert driver.wait().exit_code == 3


def test_watch_prints_lines_and_exits_with_run_code_when_not_on_terminal(project):
    project.create_change({"calc.py": SOUND}).write_script(BLOCKING_REVIEWER)
    driver = project.start_relook(*FIX)
    project.wait_for_calls(1)
    watcher = subprocess.Popen(
        [sys.executable, "-P", "-X", "importtime", "-m", "relook", "watch"],
        cwd=project.root,
        env=project.env | {"TERM": "xterm"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    with watcher:
        startup_output = "".join(
            iter(lambda: watcher.stdout.readline().partition("Watching")[0], "")
        )
        project.send_signal("go")
        watch_output = watcher.stdout.read()
    assert watcher.returncode == driver.wait().exit_code == 0
    assert re.search(
        r"^\d\d:\d\d:\d\d    completed review calc.py \(alpha\)$", watch_output, re.MULTILINE
    )
    assert "\x1b" not in watch_output
    assert " relook.cli.progress\n" in startup_output
    assert " rich.console\n" not in startup_output + watch_output


def test_watch_exits_with_stopped_code_when_driver_is_dead(project):
    project.create_change({"calc.py": SOUND}).write_script(BLOCKING_REVIEWER)
    driver = project.start_relook(*FIX)
    project.wait_for_calls(1)
    driver.kill()
    assert (
        f"relook resume {project.get_status()['id']}"
        in project.run_relook("watch", expect=3).stderr
    )
