import stat

from tests.workflows.modes.fix.common import ADD, FIX, SOUND


def get_error_code(project, *arguments):
    return project.run_relook(*arguments, expect=2).error_code


def test_rundir_contains_exactly_one_run(project):
    project.create_change({"add.py": ADD})
    rundir = project.directory / "my run"
    command = (*FIX, "--rundir", rundir)
    status = project.run_relook(*command, "--budget", "calls=1", "--json", expect=3).json
    assert (status["rundir"], status["drain_file"]) == (str(rundir), f"{rundir}.drain")
    assert stat.S_IMODE(rundir.stat().st_mode) == 0o700
    for reference in (rundir, status["id"], status["id"][:3]):
        assert project.get_status(reference)["id"] == status["id"]
    assert get_error_code(project, *command, "--new") == "rundir-not-empty"
    project.commit_files({"sound.py": SOUND})
    assert get_error_code(project, *command) == "target-changed"
    assert get_error_code(project, *FIX, "--rundir", project.agent_directory) == "rundir-not-empty"
    assert get_error_code(project, *FIX, "--rundir", "runs") == "rundir-in-repository"


def test_command_is_rejected_when_run_does_not_exist(project):
    assert get_error_code(project, "status") == "no-runs"
    assert get_error_code(project, "resume", "abc") == "run-not-found"


def test_command_is_rejected_and_creates_nothing_when_argument_is_invalid(project):
    project.create_change({"sound.py": SOUND})
    assert get_error_code(project, *FIX, "--check", "echo \udcff") == "invalid-encoding"
    result = project.run_relook(*FIX, "--reviewer", "", expect=2)
    assert result.error_code == "invalid-value"
    assert "reviewer:" in result.stderr
    assert get_error_code(project, *FIX, "--rundir", "/dev/null/x") == "invalid-path"
    project.run_relook("status", "x" * 300, expect=2)
    project.env["RELOOK_HOME"] = str(project.root / ".relook")
    assert get_error_code(project, *FIX) == "rundir-in-repository"
    assert not (project.root / ".relook").exists()
