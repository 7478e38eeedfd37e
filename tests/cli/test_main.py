import re
import shlex
import subprocess

import click
import pytest
from click.shell_completion import ShellComplete

from relook.application.mode_registry import list_built_in_modes
from relook.cli.main import COMMANDS, main
from tests.workflows.modes.fix.common import FIX, SOUND


@pytest.mark.parametrize("name", COMMANDS)
def test_command_help_has_example_with_existing_options(name):
    command = main.get_command(None, name)
    example = re.search(rf"Example:.*relook {name}\b(.*)", command.help)
    assert example
    if not isinstance(command, click.Group):
        options = {flag for option in command.params for flag in option.opts}
        arguments = shlex.split(example[1].removesuffix(')"'))
        assert {argument for argument in arguments if argument.startswith("-")} <= options


def list_completions(project, line):
    """Return the completions that bash offers for `line`, with the script that relook prints."""
    script = """
        eval "$(relook completion bash)"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _relook_completion relook
        echo "${COMPREPLY[@]}"
    """
    argv = ["bash", "-c", script, "bash", *line.split(" ")]
    return subprocess.check_output(argv, cwd=project.root, env=project.env, text=True).split()


@pytest.mark.parametrize("line", ["panel --job", "panel --baseline", "gate --packet", "loop"])
def test_completion_requests_file_names_for_file_arguments(line):
    (completion,) = ShellComplete(main, {}, "relook", "").get_completions(line.split(), "")
    assert completion.type == "file"


@pytest.mark.slow
def test_completion_offers_commands_modes_providers_and_runs_in_bash(project):
    project.create_change({"calc.py": SOUND}).run_relook(*FIX, expect=0)
    run_id = project.get_status()["id"]
    assert list_completions(project, "relook sta") == ["status", "stats"]
    assert list_completions(project, "relook graph ") == list_built_in_modes()
    assert list_completions(project, "relook fix --reviewer al") == ["alpha"]
    assert list_completions(project, "relook status ") == [run_id]
    project.root = project.agent_directory  # Outside the repository.
    assert list_completions(project, f"relook logs {run_id[:2]}") == [run_id]
