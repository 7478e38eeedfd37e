import subprocess

import pytest

from relook.application.check_commands import prepend_directory_change
from tests.workflows.modes.fix.common import FIX


@pytest.mark.parametrize("command", ["test -f x", "false || test -f x", "true; test -f x # note"])
def test_command_runs_in_subdirectory_and_fails_when_it_is_absent(tmp_path, command):
    bound_command = prepend_directory_change(command, "-a b")
    assert prepend_directory_change(bound_command, "-a b") == bound_command
    (tmp_path / "x").touch()
    assert subprocess.call(bound_command, shell=True, cwd=tmp_path) != 0
    (tmp_path / "-a b").mkdir()
    (tmp_path / "x").rename(tmp_path / "-a b/x")
    assert subprocess.call(bound_command, shell=True, cwd=tmp_path) == 0


def test_check_runs_in_directory_in_which_it_was_typed(project):
    project.create_change({"api/app.py": "x = 1\n"})
    project.root /= "api"
    project.run_relook(*FIX, "--check", "test -f app.py", expect=0)
    project.root /= "untracked"
    project.root.mkdir()
    result = project.run_relook(*FIX, "--check", "true")
    assert result.error_code == "check-directory-missing"
