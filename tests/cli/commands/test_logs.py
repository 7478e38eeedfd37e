import json
import re

import pytest

from tests.cli.pseudo_terminal import PseudoTerminal
from tests.cli.scripts import BLOCKING_REVIEWER
from tests.workflows.modes.fix.common import FIX, SOUND, make_partition_files

pytestmark = pytest.mark.slow


def test_logs_follows_run_and_attempt_until_they_end(project):
    project.create_change({"calc.py": SOUND}).write_script(BLOCKING_REVIEWER)
    driver = project.start_relook(*FIX)
    project.wait_for_calls(1)
    attempt = project.get_status()["workers"][0]["attempt"]
    with (
        PseudoTerminal(project, "logs", "-f") as log,
        PseudoTerminal(project, "logs", "-f", "--attempt", attempt[:8]) as attempt_log,
    ):
        log.wait_for_text(f"{attempt[:8]}  launched review calc.py")
        attempt_log.wait_for_text(
            r"(?s)==> prompt <==.*calc.py.*==> reply \(stdout\) <==\s+first output"
        )
        project.send_signal("go")
        assert (log.wait_for_exit(), attempt_log.wait_for_exit(), driver.wait().exit_code) == (
            0,
            0,
            0,
        )
    assert "ended finished" in log.text.splitlines()[-1]
    assert re.search(r'"examined": \["calc.py"\].*\s+==> stderr <==', attempt_log.text)


def test_logs_skips_truncated_line_and_rejects_unknown_attempt(project):
    project.create_change(make_partition_files(2)).run_relook(*FIX, expect=0)
    complete_log = project.run_relook("logs", "--json", expect=0).stdout
    assert json.loads(complete_log.splitlines()[0])["event"] == "began"
    with open(f"{project.get_status()['rundir']}/log.jsonl", "a") as log:
        log.write('{"event": "lau')
    assert project.run_relook("logs", "--json", expect=0).stdout == complete_log
    assert project.run_relook("logs", "--attempt", "..", expect=2).error_code == "attempt-not-found"
    assert (
        project.run_relook("logs", "--attempt", "", expect=2).error_code == "ambiguous-attempt-id"
    )
