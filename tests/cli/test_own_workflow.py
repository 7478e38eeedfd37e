"""Runs the example of docs/own-workflow.md as it is printed."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.project import wait_until

PAGE = (Path(__file__).parents[2] / "docs" / "own-workflow.md").read_text()


@pytest.fixture
def start_program(project):
    project.write_files({"again.py": re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]})
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return lambda *arguments: subprocess.Popen(
        [sys.executable, *arguments], cwd=project.root, **pipes
    )


def wait_for_result(process):
    """Return the output and the exit code of `process`."""
    return process.communicate()[0], process.returncode


def test_example_prints_documented_output(project, start_program):
    command, output = re.search(r"```console\n\$ python (.*?)\n(.*?)```", PAGE, re.DOTALL).groups()
    assert wait_for_result(start_program(*shlex.split(command))) == (output, 0)
    assert project.get_status("my-run")["budgets"]["rounds"] == {"spent": 1, "limit": 2}
    assert "next     relook logs /" in project.run_relook("status", "my-run", expect=0).stdout
    assert "-> passed" in project.run_relook("logs", "my-run", expect=0).stdout
    assert "different plan" in wait_for_result(start_program("again.py", "my-run", "false"))[0]


def test_example_repeats_no_command_after_kill_and_stops_at_budget(project, start_program):
    blocking_command = "echo >> starts; until test -e go; do sleep 0.01; done"
    command = ("again.py", "my-run", blocking_command, "echo >> failures; false")
    killed_process = start_program(*command)
    try:
        wait_until((project.root / "starts").exists)
    finally:
        killed_process.kill()
        killed_process.communicate()
        project.write_files({"go": ""})
    assert wait_for_result(start_program(*command)) == ("finished failed\n", 1)
    assert (project.root / "starts").read_text().count("\n") == 1
    assert (project.root / "failures").read_text().count("\n") == 3


@pytest.mark.parametrize("command", ["resume", "approve", "apply", "report"])
def test_command_is_rejected_when_run_has_custom_graph(project, start_program, command):
    assert wait_for_result(start_program("again.py", "my-run", "true"))[1] == 0
    assert project.run_relook(command, "my-run", expect=2).error_code == "custom-graph-run"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("original", "replacement"),
    [
        ("default=2)]", 'default=2), Budget("calls", default=1)]'),
        ("LocalLauncher(run_directory))", 'LocalLauncher(run_directory), budgets={"calls": 1})'),
    ],
)
def test_example_stops_at_calls_budget(project, start_program, original, replacement):
    source = (project.root / "again.py").read_text().replace(original, replacement)
    project.write_files({"again.py": source})
    command = ("again.py", "my-run", "echo >> starts", "echo x >> starts")
    assert wait_for_result(start_program(*command)) == ("stopped try\n", 3)
    assert (project.root / "starts").read_text().count("\n") == 1
    assert project.get_status("my-run")["budgets"]["calls"] == {"spent": 1, "limit": 1}

    project.write_files({"again.py": source.replace("line: str", "line: str\n    is_call = False")})
    assert wait_for_result(start_program(*command)) == ("finished passed\n", 0)
