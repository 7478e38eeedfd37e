import shutil

import pytest

from relook.engine.run_directory import RunDirectory
from relook.engine.store import open_store
from tests.support.project import is_alive
from tests.workflows.modes.fix.common import ADD, FIX, make_partition_files

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("method", ["resume", "same command"])
def test_copied_run_finishes_in_clone_without_repeating_calls(project, method):
    project.create_change({"add.py": ADD}).write_script(
        "if ROLE == 'verify': wait_for_signal('go')"
    )
    command = (*FIX, "--check", "grep 'a + b' add.py", "--rundir")
    driver = project.start_relook(*command, project.directory / "first/run")
    project.wait_for_calls(2)
    project.run_relook("drain")
    project.send_signal("go")
    assert driver.wait().exit_code == 3

    clone = project.create_clone()
    copy = shutil.copytree(project.directory / "first/run", clone.directory / "copy", symlinks=True)
    for name in ("first", "repo", "home"):
        shutil.rmtree(project.directory / name)
    clone.run_relook(*(("resume",) if method == "resume" else command), copy, expect=0)
    assert [call["role"] for call in clone.list_calls()] == ["fix", "review"]
    assert "a + b" in clone.run_git("show", f"{clone.get_status()['branch']}:add.py")


def test_copied_run_does_not_affect_workers_of_original(project):
    project.create_change(make_partition_files(1)).write_script(
        "if get_call_number() == 1: wait_for_signal('go')"
    )
    driver = project.start_relook(*FIX)
    (call,) = project.wait_for_calls(1)
    copy = shutil.copytree(project.get_status()["rundir"], project.directory / "copy")
    project.run_relook("resume", copy, expect=0)
    assert is_alive(call["pid"])
    project.send_signal("go")
    assert driver.wait().exit_code == 0


def test_relocation_recomputes_identity_when_stored_label_is_wrong(project):
    project.create_change({"add.py": ADD})
    command = (*FIX, "--rundir", project.directory / "first", "--budget", "calls=1", "--json")
    original = project.run_relook(*command, expect=3).json
    moved_path = (project.directory / "first").rename(project.directory / "second")
    run_directory = RunDirectory(moved_path)
    with run_directory.acquire_lock(), open_store(run_directory) as store:
        store.set_labels({"identity": "outdated"})
        store.commit_transaction()
    resumed = project.run_relook("resume", moved_path, "--json", expect=3).json
    assert resumed["identity"] == original["identity"]
    assert not list(project.directory.glob("home/repositories/*/*.outdated.*"))
