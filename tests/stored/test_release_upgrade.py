"""The old release starts real runs, and the current code takes over the same RELOOK_HOME."""

import json
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.chaos.scenarios import SCENARIOS
from tests.stored.archive import summarize_report
from tests.stored.comparison import list_differences
from tests.stored.old_release import OldProcess, extract_old_release
from tests.support.project import Project, is_alive, wait_until
from tests.workflows.modes.fix import common as fix
from tests.workflows.modes.gate import common as gate
from tests.workflows.modes.loop import common as loop
from tests.workflows.modes.panel import common as panel
from tests.workflows.modes.ultimate import common as ultimate

pytestmark = pytest.mark.slow

# The previous release does not have `review`.
for_each_mode = pytest.mark.parametrize("mode", [mode for mode in SCENARIOS if mode != "review"])
NO_FIX_SCRIPT = "def fix(task): return {'summary': 'This needs a decision.'}"


@pytest.fixture(scope="session")
def old_source_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("old-release").resolve()
    extract_old_release(directory)
    return directory


@pytest.fixture
def start_old(old_source_directory, project):
    processes = []

    def start_process(*arguments, program="relook"):
        project.write_config(widens_sandbox=False)  # The old release rejects that table.
        processes.append(OldProcess(old_source_directory, project, program, arguments))
        return processes[-1]

    yield start_process
    for process in processes:
        process.kill()


def start_blocked_run(project, start_old, mode):
    """Return an old driver with a live worker. Workers block until the signal `unblock`."""
    SCENARIOS[mode].prepare(project)
    project.write_script(
        (project.agent_directory / "script.py").read_text() + "\nwait_for_signal('unblock')\n"
    )
    driver = start_old(*SCENARIOS[mode].command)
    wait_until(lambda: project.list_calls() or not driver.is_running())
    assert driver.is_running(), driver.wait_for_exit(0)
    return driver


def get_only_run_id(project):
    """Read the id from the directory name, so that the current code does not open the run."""
    run_directories = Path(project.env["RELOOK_HOME"]).glob("runs/*")
    (run_directory,) = run_directories
    return run_directory.name


def get_run_directory(project):
    return Path(project.env["RELOOK_HOME"], "runs", get_only_run_id(project))


def read_schema(run_directory):
    uri = f"{(run_directory / 'run.db').as_uri()}?mode=ro"
    with closing(sqlite3.connect(uri, uri=True)) as database:
        queries = ("SELECT sql FROM sqlite_master", "SELECT * FROM alembic_version")
        return [database.execute(query).fetchall() for query in queries]


def list_called_roles(project):
    return sorted(call["role"] for call in project.list_calls())


def test_old_process_imports_extracted_source(project, start_old, old_source_directory):
    project.write_files({"origin.py": "import relook.engine.status as m; print(m.__file__)"})
    origin = start_old(program="origin.py").wait_for_exit(0)
    assert Path(origin.strip()).resolve() == old_source_directory / "engine" / "status.py"


@for_each_mode
def test_same_command_makes_no_call_when_old_run_is_finished(project, start_old, mode):
    scenario = SCENARIOS[mode]
    scenario.prepare(project)
    start_old(*scenario.command).wait_for_exit(0)
    run_id, calls = get_only_run_id(project), project.list_calls()

    status = project.run_relook(*scenario.command, "--json", expect=0).json

    assert (status["id"], status["outcome"]) == (run_id, scenario.outcome)
    assert project.list_calls() == calls


@for_each_mode
def test_same_command_adopts_live_worker_when_old_driver_is_killed(project, start_old, mode):
    scenario = SCENARIOS[mode]
    start_blocked_run(project, start_old, mode).kill()
    run_id, worker_pid = get_only_run_id(project), project.list_calls()[0]["pid"]

    driver = project.start_relook(*scenario.command, "--json")
    wait_until(lambda: project.get_status(run_id)["status"] == "running", 20)
    assert is_alive(worker_pid)
    project.send_signal("unblock")
    result = driver.wait()

    assert result.exit_code == 0, result.stderr
    assert (result.json["id"], result.json["outcome"]) == (run_id, scenario.outcome)
    baseline = Project(project.directory / "baseline")
    scenario.prepare(baseline)
    baseline.run_relook(*scenario.command, expect=0)
    assert list_called_roles(project) == list_called_roles(baseline)
    assert summarize_report(project.get_report()) == summarize_report(baseline.get_report())


def set_up_waiting_fix(project):
    project.create_change({"add.py": fix.ADD}).write_script(NO_FIX_SCRIPT)
    return fix.FIX


def set_up_waiting_gate(project):
    project.create_change({"add.py": gate.BROKEN})
    return gate.GATE


def set_up_waiting_loop(project):
    loop.prepare_project(project)
    return loop.LOOP_COMMAND


def set_up_waiting_ultimate(project):
    script = "def plan(task): return make_plan_reply(task, make_step(hazard='It deletes'))"
    ultimate.set_up_project(project, script)
    return ultimate.ULTIMATE_WITH_CHECK


@pytest.mark.parametrize(
    ("set_up", "repaired_files", "answer", "outcome"),
    [
        pytest.param(set_up_waiting_fix, None, ("dismiss", "F1"), "clean", id="fix"),
        pytest.param(set_up_waiting_gate, {"add.py": gate.SOUND}, gate.GATE, "closed", id="gate"),
        pytest.param(set_up_waiting_loop, None, ("approve",), "passed", id="loop"),
        pytest.param(set_up_waiting_ultimate, None, ("approve",), "SHIP", id="ultimate"),
    ],
)
def test_answer_finishes_run_when_old_run_is_waiting(
    project, start_old, set_up, repaired_files, answer, outcome
):
    command = set_up(project)
    start_old(*command).wait_for_exit(3)
    run_id, calls = get_only_run_id(project), project.list_calls()

    status = project.run_relook(*command, "--json", expect=3).json
    assert (status["id"], status["status"]) == (run_id, "waiting")
    assert project.list_calls() == calls

    if repaired_files:
        project.commit_files(repaired_files)
    status = project.run_relook(*answer, "--json", expect=0).json
    assert (status["id"], status["outcome"]) == (run_id, outcome)
    later_roles = {call["role"] for call in project.list_calls()[len(calls) :]}
    assert later_roles.isdisjoint(call["role"] for call in calls)


@for_each_mode
def test_status_and_report_do_not_disturb_running_old_driver(project, start_old, mode):
    driver = start_blocked_run(project, start_old, mode)
    run_id, schema = get_only_run_id(project), read_schema(get_run_directory(project))

    status, report = project.get_status(), project.get_report()
    assert (status["id"], status["status"], status["mode"]) == (run_id, "running", mode)
    assert status["workers"]
    assert (report["id"], report["status"], report["partial"]) == (run_id, "running", True)
    for arguments in (("status",), ("report",), ("report", "--format", "html")):
        assert run_id in project.run_relook(*arguments, expect=0).stdout
    assert read_schema(get_run_directory(project)) == schema

    project.send_signal("unblock")
    driver.wait_for_exit(0)
    status = project.get_status()
    assert status["outcome"] == SCENARIOS[mode].outcome
    assert status["spend"]["calls"] == len(project.list_calls())
    assert status["budgets"]["retries"]["spent"] == 0


def test_gate_returns_old_receipt_when_run_directory_is_deleted(project, start_old):
    project.create_change({"add.py": gate.BROKEN})
    start_old(*gate.WITH_FIXER).wait_for_exit(0)
    run_directory, calls = get_run_directory(project), project.list_calls()
    old_receipt = json.loads((run_directory / "receipt.json").read_text())
    repair_branch = f"relook/{run_directory.name}"
    shutil.rmtree(run_directory)
    project.run_git("merge", "-q", "--ff-only", repair_branch)

    answer = project.run_relook(*gate.WITH_FIXER, "--json", expect=0).json

    assert answer["outcome"] == "closed"
    assert list_differences(answer["receipt"], old_receipt) == []
    assert project.list_calls() == calls


@pytest.mark.parametrize(
    ("command", "exit_code", "finding_id"),
    [
        pytest.param(fix.FIX, 3, "F1", id="fix"),
        pytest.param((*panel.PANEL, "--fail-on", "major"), 1, "D1", id="panel"),
    ],
)
def test_old_dismissal_applies_to_new_run(project, start_old, command, exit_code, finding_id):
    project.create_change({"add.py": fix.ADD})
    panel.write_panel_script(project, NO_FIX_SCRIPT)
    start_old(*command).wait_for_exit(exit_code)
    start_old("dismiss", finding_id, "--reason", "It is intended").wait_for_exit(0)
    old_run_id = get_only_run_id(project)

    project.run_relook(*command, "--new", expect=0)

    report = project.get_report()
    assert report["id"] != old_run_id
    (finding,) = report["findings"]
    assert finding["status"] == "dismissed"
    assert "It is intended" in finding["reason"]
    assert finding["fingerprint"] in project.run_relook("dismissals", expect=0).stdout


@pytest.fixture
def old_workflow_page(project, old_source_directory):
    """The old docs/own-workflow.md. Its program is saved as again.py in the repository."""
    page = (old_source_directory / "docs" / "own-workflow.md").read_text()
    project.write_files({"again.py": re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]})
    return page


def run_current_python(project, *arguments):
    options = {"cwd": project.root, "env": project.env, "capture_output": True, "text": True}
    return subprocess.run([sys.executable, *arguments], check=False, **options)


def test_old_workflow_program_prints_documented_output(project, old_workflow_page):
    example = re.search(r"```console\n\$ python (.*?)\n(.*?)```", old_workflow_page, re.DOTALL)
    result = run_current_python(project, *shlex.split(example[1]))
    assert (result.returncode, result.stdout) == (0, example[2]), result.stderr


@pytest.mark.usefixtures("old_workflow_page")
def test_old_workflow_program_resumes_old_run_directory(project, start_old):
    # The second command fails once, so the driver is killed after it has stored a record.
    blocking_command = (
        "echo >> starts; test -e failed || { touch failed; exit 1; };"
        " touch blocked; until test -e unblock; do sleep 0.02; done"
    )
    arguments = ("my-run", "echo >> successes", blocking_command)
    driver = start_old(*arguments, program="again.py")
    try:
        wait_until((project.root / "blocked").exists)
        driver.kill()
    finally:
        project.write_files({"unblock": ""})

    result = run_current_python(project, "again.py", *arguments)

    assert (result.returncode, result.stdout) == (0, "finished passed\n"), result.stderr
    assert (project.root / "successes").read_text().count("\n") == 1
    assert (project.root / "starts").read_text().count("\n") == 2
