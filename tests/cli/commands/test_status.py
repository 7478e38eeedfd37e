"""Tests the next command that `status` suggests by running it, and the imports of `status`."""

import shlex
import subprocess
import sys

from tests.workflows.modes.fix.common import ADD, FIX, SOUND
from tests.workflows.modes.loop import common as loop


def get_suggested_arguments(project, *run):
    last_line = project.run_relook("status", *run, expect=0).stdout.splitlines()[-1]
    assert last_line.startswith("next     relook ")
    return shlex.split(last_line)[2:]


def test_status_suggests_resume_then_apply_then_report(project):
    project.create_change({"calc.py": ADD}).run_relook(*FIX, "--budget", "calls=2", expect=3)
    run_id = project.get_status()["id"]
    steps = [["resume", run_id, "--budget", "calls=4"], ["apply", run_id], ["report", run_id]]
    for step in steps:
        assert get_suggested_arguments(project) == step
        project.run_relook(*step, expect=0)


def test_status_suggests_watch_when_running_and_resume_when_interrupted(project):
    project.create_change({"calc.py": SOUND})
    project.write_script("def review(task):\n    wait_for_signal('go')\n    return find_bugs(task)")
    driver = project.start_relook(*FIX)
    project.wait_for_calls(1)
    assert get_suggested_arguments(project)[0] == "watch"
    driver.kill()
    project.send_signal("go")
    project.run_relook(*get_suggested_arguments(project), expect=0)
    assert get_suggested_arguments(project)[0] == "report"


def test_status_suggests_dismiss_when_finding_is_parked(project):
    project.create_change({"calc.py": ADD}).write_script(
        "def fix(task):\n    return {'summary': 'No.'}"
    )
    project.run_relook(*FIX, expect=3)
    assert get_suggested_arguments(project)[:3] == ["dismiss", project.get_status()["id"], "F1"]
    project.run_relook(*get_suggested_arguments(project), expect=0)


def test_status_suggests_gate_command_when_gate_waits_for_repair(project):
    project.create_change({"calc.py": ADD})
    gate = ("gate", "--unit", "sums", "--author", "A User", "--base", "main", "--reviewer", "alpha")
    project.write_script("""
def review(task):
    reply = find_bugs(task)
    return reply | {"findings": [finding | {"introduced": True} for finding in reply["findings"]]}
""")
    project.run_relook(*gate, "--check", "test -e calc.py", expect=3)
    project.commit_files({"calc.py": ADD.replace("-", "+")})
    project.run_relook(*get_suggested_arguments(project), expect=0)


def test_status_suggests_approve_when_loop_waits(project):
    loop.prepare_project(project)
    project.run_relook(*loop.LOOP_COMMAND, expect=3)
    assert get_suggested_arguments(project) == ["approve", project.get_status()["id"]]


def test_read_commands_and_drain_import_no_slow_library(project):
    project.create_change({"calc.py": SOUND}).run_relook(*FIX, expect=0)
    program = """
import sys
from relook.cli.main import main
for command in ("status", "list", "stats", "logs", "drain"):
    main([command], standalone_mode=False)
assert not {"rich", "sqlalchemy", "pydantic", "jinja2"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], cwd=project.root, env=project.env, check=True)
