"""relook is replaced on disk while a driver, a supervisor and a worker are running."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import relook
from tests.support.project import is_alive
from tests.workflows.modes.fix.common import ADD, FIX

CHILD_PROCESS_SCRIPT = """
    def review(task):
        if get_call_number() == 1:
            import subprocess
            write_text(f"{AGENT_DIRECTORY}/child", str(subprocess.Popen(["sleep", "100"]).pid))
            send_signal("reviewing")
            wait_for_signal("upgraded")
        return find_bugs(task)
"""


def remove_package(package_directory):
    shutil.rmtree(package_directory)


def replace_package(package_directory):
    """Install modules and prompts that are incompatible with the running release."""
    for module in package_directory.glob("adapters/process/*.py"):
        module.write_text("raise SystemError('another release')\n")
    for prompt in package_directory.glob("workflows/**/prompts/*.md"):
        prompt.write_text("{{ variable_of_another_release }}")


@pytest.mark.slow
@pytest.mark.parametrize("upgrade", [remove_package, replace_package])
def test_driver_stores_result_and_stops_resumably_when_relook_is_reinstalled(project, upgrade):
    project.create_change({"add.py": ADD}).write_script(CHILD_PROCESS_SCRIPT)
    package_directory = shutil.copytree(
        Path(relook.__file__).parent, project.directory / "old" / "relook"
    )
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "relook", *FIX],
        cwd=project.root,
        env=project.env | {"PYTHONPATH": str(package_directory.parent)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as old_driver:
        project.wait_for_signal("reviewing")
        upgrade(package_directory)
        project.send_signal("upgraded")
        output, _ = old_driver.communicate()
    assert old_driver.returncode == 3, output
    assert "reinstalled" in output
    assert not is_alive(int((project.agent_directory / "child").read_text()))
    assert project.run_relook("resume", "--json", expect=0).json["spend"]["calls"] == 4
    assert [call["role"] for call in project.list_calls()] == ["review", "verify", "fix", "review"]
