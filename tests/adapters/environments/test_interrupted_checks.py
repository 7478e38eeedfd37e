"""A killed check is retried, and gives the same result as an uninterrupted one."""

import os
import signal

import pytest

from relook.adapters.process.attempt_directory import read_tail
from tests.adapters.environments.test_setup import build_setup_config
from tests.support.project import alter_each_launch, wait_until
from tests.workflows.modes.fix.common import FIX, SOUND

pytestmark = pytest.mark.slow


def build_run_once_command(project, command="kill -KILL $$"):
    """Return a shell command that runs `command` only the first time."""
    return f"if mkdir {project.agent_directory}/once 2>/dev/null; then {command}; fi"


def get_check_statuses(project, *checks, expect):
    """Run `relook fix` with `checks`, and return the status of each check in the report."""
    project.run_relook(*FIX, *(f"--check={check}" for check in checks), expect=expect)
    return [check["status"] for check in project.get_report()["checks"]]


@pytest.mark.parametrize(
    ("exit_command", "expected_status"),
    [
        ("kill -KILL $$", "passed"),
        ("sh -c 'kill -TERM $$'; exit", "passed"),
        ("kill -SEGV $$", "failed"),
        ("git diff --no-such-flag; exit", "failed"),
    ],
)
def test_check_is_retried_only_when_killed(project, exit_command, expected_status):
    project.create_change({"sound.py": SOUND})
    assert get_check_statuses(
        project,
        build_run_once_command(project, exit_command),
        expect=int(expected_status == "failed"),
    ) == [expected_status]


def test_check_is_reported_as_killed_when_retries_are_exhausted(project):
    project.create_change({"sound.py": SOUND}).write_config("[budgets]\nretries = 1")
    killed_check = f"echo >> {project.agent_directory}/attempts; kill -KILL $$"
    assert get_check_statuses(project, killed_check, "true", expect=1) == ["killed", "passed"]
    assert (project.agent_directory / "attempts").read_text() == "\n\n"


@pytest.mark.parametrize("marker_path", ["stamp", "built/stamp", "node_modules/stamp"])
@pytest.mark.parametrize("kill_target", ["check", "supervisor"])
def test_check_retry_does_not_see_files_of_killed_attempt(project, kill_target, marker_path):
    project.create_change({"sound.py": SOUND}, build_setup_config("mkdir -p built node_modules"))
    wait_command = build_run_once_command(
        project, f"echo $$ > {project.agent_directory}/pid; sleep 100"
    )
    check = f"test -e {marker_path} && exit; touch {marker_path}; {wait_command}; exit 1"
    # In the sandbox's PID namespace, `$$` would name an unrelated process of this machine.
    driver = project.start_relook(*FIX, "--check", check, "--unconfined")
    shell_pid = int(wait_until(lambda: read_tail(project.agent_directory / "pid", 99)))
    os.kill(shell_pid if kill_target == "check" else os.getsid(shell_pid), signal.SIGKILL)
    assert driver.wait().exit_code == 1
    assert [check["status"] for check in project.get_report()["checks"]] == ["passed", "failed"]


def test_check_retry_sees_earlier_outputs_but_not_its_own_edits(project):
    project.create_change({"sound.py": SOUND}, build_setup_config("echo set up > 'the build'"))
    build_check = "echo 'and more' >> 'the build'; exit 0"
    kill_once = build_run_once_command(project)
    editing_check = f"echo >> sound.py; {kill_once}; git checkout -q sound.py; cat 'the build'"
    assert get_check_statuses(project, build_check, editing_check, expect=0) == ["passed"] * 3
    assert project.get_report()["checks"][-1]["output"] == "set up\nand more\n"


def test_check_retry_stops_run_while_prerequisite_fails(project):
    project.create_change({"sound.py": SOUND}).write_config("[budgets]\nretries = 1")
    checks = (
        f"mkdir {project.agent_directory}/flaky",
        "touch built",
        build_run_once_command(project),
        "cat built",
    )
    result = project.run_relook(*FIX, *(f"--check={check}" for check in checks), expect=3)
    assert f"`{checks[0]}` must pass again" in result.stdout
    (project.agent_directory / "flaky").rmdir()
    assert get_check_statuses(project, *checks, expect=0) == ["passed"] * 4


@pytest.mark.parametrize(
    ("earlier_check", "expected_status"),
    [("test -e {marker}", "failed"), ("test ! -e {marker} || echo refreshed > uv.lock", "passed")],
)
def test_check_retry_tolerates_harmless_difference_in_earlier_check(
    project, earlier_check, expected_status
):
    project.create_change({"sound.py": SOUND}, {"uv.lock": ""})
    checks = (
        earlier_check.format(marker=project.agent_directory / "once"),
        f"{build_run_once_command(project)}; test ! -s uv.lock",
    )
    assert get_check_statuses(project, *checks, expect=int(expected_status == "failed")) == [
        expected_status,
        "passed",
    ]


def test_check_retry_does_not_restore_build_of_modified_source(project):
    command_line = "echo fine > sound.py; cp sound.py built; mkdir -p node_modules"
    project.create_change({"sound.py": SOUND}, build_setup_config(command_line))
    assertions = "test -d node_modules && test ! -e built && ! grep fine sound.py"
    check = f"{build_run_once_command(project)}; {assertions}"
    assert get_check_statuses(project, check, expect=0) == ["passed", "passed"]


@pytest.mark.parametrize(
    ("earlier_check", "check", "expected_statuses"),
    [
        ("touch data; exit 1", "cat data", ["failed", "passed"]),
        ("echo refreshed > uv.lock", "grep refreshed uv.lock", ["passed", "failed"]),
    ],
)
def test_check_retry_sees_same_tree_as_first_attempt(
    project, earlier_check, check, expected_statuses
):
    project.create_change({"sound.py": SOUND}, {"uv.lock": ""})
    assert (
        get_check_statuses(
            project, earlier_check, f"{build_run_once_command(project)}; {check}", expect=1
        )
        == expected_statuses
    )


def test_check_retry_has_same_timeout_as_first_attempt(project):
    @alter_each_launch
    def record_timeout(directory, command):
        (project.agent_directory / f"timeout-{directory.path.name}").write_text(
            str(int(command.timeout))
        )
        return command

    project.create_change({"sound.py": SOUND}).write_config("check_timeout = 77", "timeout = 99")
    checks = ("--check=true", f"--check={build_run_once_command(project)}")
    project.run_relook(*FIX, *checks, expect=0, before=record_timeout)
    timeouts = sorted(file.read_text() for file in project.agent_directory.glob("timeout-*"))
    assert timeouts == ["77"] * 4 + ["99"]  # Each check twice, and the review.


def test_check_retry_does_not_see_own_files_when_setup_modified_source(project):
    project.create_change(
        {"sound.py": SOUND}, build_setup_config("mkdir -p node_modules; echo >> README.md")
    )
    check = f"mkdir node_modules/stamp || exit 0; {build_run_once_command(project)}; exit 1"
    assert get_check_statuses(project, check, expect=1) == ["passed", "failed"]


def test_check_retry_resumes_after_prerequisites_when_driver_is_killed(project):
    project.create_change({"sound.py": SOUND})
    log_file, release_file = project.agent_directory / "log", project.agent_directory / "release"
    marker = project.agent_directory / "once"
    wait_command = f"test ! -e {marker} || until [ -e {release_file} ]; do sleep 0.01; done"
    command_lines = (
        f"echo a >> {log_file}",
        f"echo b >> {log_file}; {wait_command}",
        f"echo c >> {log_file}; {build_run_once_command(project)}",
    )
    driver = project.start_relook(
        *FIX, *(f"--check={command_line}" for command_line in command_lines)
    )
    wait_until(lambda: read_tail(log_file, 99).split() == [*"abcab"])
    driver.kill()
    release_file.touch()
    assert get_check_statuses(project, *command_lines, expect=0) == ["passed"] * 3
    assert log_file.read_text().split() == [*"abcabc"]


def test_setup_retry_starts_with_nothing_installed(project):
    kill_once = build_run_once_command(project)
    command_line = f"test -d .venv || {{ mkdir .venv; {kill_once}; touch .venv/complete; }}"
    project.create_change({"sound.py": SOUND}, build_setup_config(command_line))
    assert get_check_statuses(project, "test -e .venv/complete", expect=0) == ["passed", "passed"]
