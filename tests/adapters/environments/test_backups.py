import os
import shutil
import subprocess

import pytest

from relook.adapters.environments.backups import DependencyBackup
from relook.adapters.environments.environment import CandidateEnvironment
from relook.engine.errors import InfrastructureError
from tests.adapters.git.checkouts import read_files, write_files

DEPENDENCY_PATHS = ["node_modules", "src/api_pb2.py", ".venv"]


@pytest.fixture
def tree(tmp_path):
    write_files(tmp_path / "tree", {"node_modules/x/index.js": "first", "src/api_pb2.py": "first"})
    return tmp_path / "tree"


@pytest.fixture
def backup(tree, tmp_path):
    backup = DependencyBackup(tree, tmp_path / "backup")
    backup.create_backup(DEPENDENCY_PATHS)
    return backup


@pytest.mark.parametrize(
    "shell_command",
    [
        "cd node_modules/x; touch -r index.js ../t; echo other >index.js; touch -r ../t *; rm ../t",
        "rm -r node_modules/x/index.js src",
        "touch node_modules/new.js; echo more >> src/api_pb2.py; chmod -R a-w node_modules",
        "mkdir node_modules/empty",
        "chmod 644 node_modules/x",
        "mkfifo .venv",
        "mkdir .venv; touch .venv/pyvenv.cfg",
        "mv node_modules ../elsewhere; ln -s ../elsewhere node_modules",
    ],
)
def test_restore_reverts_any_modification(tree, backup, shell_command):
    original_state = (read_files(tree), sorted(tree.rglob("*")))
    subprocess.run(shell_command, shell=True, cwd=tree, check=True)
    backup.create_backup(DEPENDENCY_PATHS)  # This must not replace the first backup.
    backup.restore_backup(DEPENDENCY_PATHS)
    assert (read_files(tree), sorted(tree.rglob("*"))) == original_state


def test_restore_detects_immediate_write_when_clock_is_coarse(tree, tmp_path, monkeypatch):
    class CoarseStatResult:
        def __init__(self, status):
            self._status, self.st_ctime_ns = status, status.st_ctime_ns // 300_000_000

        def __getattr__(self, name):
            return getattr(self._status, name)

    for stat_function in (os.stat, os.lstat):
        monkeypatch.setattr(
            os,
            stat_function.__name__,
            lambda *arguments, stat_function=stat_function, **keywords: CoarseStatResult(
                stat_function(*arguments, **keywords)
            ),
        )
    backup = DependencyBackup(tree, tmp_path / "backup")
    backup.create_backup(DEPENDENCY_PATHS)
    for _ in range(2):
        write_files(tree, {"src/api_pb2.py": "modified"})
        backup.restore_backup(DEPENDENCY_PATHS)
        assert (tree / "src/api_pb2.py").read_text() == "first"


def test_restore_ignores_changes_in_cache_directory(tree, backup):
    write_files(tree, {"node_modules/.cache/compiled": ""})
    backup.restore_backup(DEPENDENCY_PATHS)
    assert (tree / "node_modules/.cache/compiled").exists()


def test_restore_does_not_follow_symlink(tree, backup, tmp_path):
    write_files(tmp_path / "outside", {"api_pb2.py": "outside"})
    shutil.rmtree(tree / "src")
    (tree / "src").symlink_to(tmp_path / "outside")
    backup.restore_backup(DEPENDENCY_PATHS)
    assert read_files(tmp_path / "outside") == {"api_pb2.py": b"outside"}


def test_restore_can_be_repeated_after_interruption(tree, backup, monkeypatch):
    original_state = read_files(tree)
    write_files(tree, {"node_modules/x/index.js": "modified"})

    def fail_during_copy(source, destination, **_):
        destination.mkdir()
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copytree", fail_during_copy)
        with pytest.raises(InfrastructureError, match=r"tree/node_modules: No space") as error:
            backup.restore_backup(DEPENDENCY_PATHS)
    assert error.value.code == "dependency-copy-failed"
    backup.restore_backup(DEPENDENCY_PATHS)
    assert read_files(tree) == original_state


def test_backup_is_recreated_when_run_is_moved(tmp_path):
    root = tmp_path / "project"
    write_files(root, {".venv/pyvenv.cfg": "", ".venv/bin/activate": f"{root}/.venv"})

    def prepare_tree(run_directory):
        (run_directory / "tree").mkdir(parents=True, exist_ok=True)
        environment = CandidateEnvironment(root, run_directory / "tree", run_directory / "state")
        environment.backup.restore_backup(DEPENDENCY_PATHS)
        environment.install_dependencies()
        environment.backup.create_backup(DEPENDENCY_PATHS)
        return (run_directory / "tree/.venv/bin/activate").read_text()

    prepare_tree(tmp_path / "old")
    new_directory = (tmp_path / "old").rename(tmp_path / "new")
    assert (
        prepare_tree(new_directory) == prepare_tree(new_directory) == f"{new_directory}/tree/.venv"
    )


def test_backup_skips_fifo(tree, tmp_path):
    os.mkfifo(tree / "node_modules/pipe")
    backup = DependencyBackup(tree, tmp_path / "backup")
    backup.create_backup(DEPENDENCY_PATHS)
    write_files(tree, {"node_modules/x/index.js": "modified"})
    backup.restore_backup(DEPENDENCY_PATHS)
    assert read_files(tree / "node_modules") == {"x/index.js": b"first"}
