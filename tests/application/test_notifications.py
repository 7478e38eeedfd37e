import json
from pathlib import Path

import pytest

from tests.workflows.modes.fix.common import ADD, FIX

pytestmark = pytest.mark.slow


def test_notify_receives_status_at_each_stop_and_may_fail(project):
    output_path = project.directory / "notifications"
    project.create_change({"add.py": ADD}).write_config(f"notify = 'cat >> {output_path}; exit 1'")
    project.run_relook(*FIX, "--budget", "calls=1", expect=3)
    status = project.run_relook("resume", "--budget", "calls=9", "--json", expect=0).json
    assert "notify-failed" in Path(status["rundir"], "log.jsonl").read_text()
    project.run_relook("resume", expect=0)
    statuses = map(json.loads, output_path.read_text().splitlines())
    assert [(status["status"], status["outcome"]) for status in statuses] == [
        ("stopped", None),
        ("finished", "clean"),
    ]
