import subprocess

import pytest

from relook.adapters.environments.command import build_check_command
from relook.adapters.environments.environment import CandidateEnvironment
from relook.adapters.git.target import pin_head
from relook.adapters.git.workspace import Workspace
from relook.adapters.sandbox import unconfined
from relook.adapters.sandbox.confinement import CommandScope
from tests.adapters.git.conftest import user_config  # noqa: F401


class Candidate:
    """A working tree of the user's HEAD with its dependencies installed, as in a run."""

    def __init__(self, root, run_directory):
        self.root, self.run_directory = root, run_directory
        self.head = pin_head(run_directory.with_name("staging"), root).head
        self.workspace = Workspace(run_directory.with_name("staging")).create_standalone_copy(
            run_directory
        )
        self.tree = self.workspace.get_tree_path("work")
        self.environment = CandidateEnvironment(root, self.tree, run_directory / "environment")
        self.reset_tree()

    def reset_tree(self):
        self.workspace.reset_working_tree(
            "work", self.head, keep=self.environment.list_dependency_paths()
        )
        self.environment.install_dependencies()

    def confine_command(self, check_command):
        confinement = unconfined.Unconfined([self.root, self.run_directory])
        return confinement.confine_command(check_command, CommandScope("", self.tree))

    def verify_imports(self, command_lines):
        self.environment.verify_imports(command_lines, self.confine_command)

    def build_command(self, command_line):
        return self.confine_command(build_check_command(command_line, self.environment, 60))

    def run_check(self, command_line):
        check_command = self.build_command(command_line)
        return subprocess.run(
            check_command.argv,
            cwd=check_command.cwd,
            env=check_command.env,
            capture_output=True,
            text=True,
            check=False,
        )

    def read_check_output(self, command_line):
        return self.run_check(command_line).stdout.strip()


@pytest.fixture
def create_candidate(tmp_path, monkeypatch):
    """Return a factory for a `Candidate`. The default run directory has a space in its name."""
    for name in ("PYTHONPATH", "VIRTUAL_ENV"):
        monkeypatch.delenv(name, raising=False)
    return lambda root, name="Application Support": Candidate(root, tmp_path / name)


@pytest.fixture(params=["bubblewrap", "none"])
def sandbox_mode(request, monkeypatch):
    """Run the test with and without bubblewrap."""
    if request.param == "none":
        monkeypatch.setattr(unconfined, "find_bubblewrap", lambda: None)
    elif not unconfined.find_bubblewrap():
        pytest.skip("bubblewrap does not work here")
    return request.param
