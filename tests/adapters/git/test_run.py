import os
import subprocess
import sys

import pytest

from relook.adapters.git.runner import Git, find_repository_root, get_clean_environment
from relook.engine.errors import InfrastructureError, InvalidRequestError
from tests.adapters.git.checkouts import (
    commit_files,
    create_repository,
    write_files,
    write_shell_script,
)


def test_find_root_ignores_inherited_git_variables(root, tmp_path, monkeypatch):
    other_root = create_repository(tmp_path / "other", {"x": "x"})
    write_files(root, {"deep/file": ""})
    monkeypatch.setenv("GIT_DIR", str(other_root / ".git"))
    monkeypatch.setenv("GIT_WORK_TREE", str(other_root))
    monkeypatch.setenv("GIT_SSH_COMMAND", "ssh")
    assert find_repository_root(root / "deep/file") == root
    assert find_repository_root(tmp_path) is None
    assert "GIT_DIR" not in get_clean_environment()
    assert "GIT_SSH_COMMAND" in get_clean_environment()


def test_find_root_raises_when_git_is_not_installed(root, monkeypatch):
    monkeypatch.setenv("PATH", str(root))
    with pytest.raises(InvalidRequestError) as error:
        find_repository_root(root)
    assert error.value.code == "git-not-found"


@pytest.mark.skipif(os.getuid() != 0, reason="chown requires root")
def test_find_root_rejects_dubious_ownership_until_configured_safe(root, user_config, pin_target):
    os.chown(root, 12345, 12345)
    with pytest.raises(InvalidRequestError, match=r"safe\.directory") as error:
        find_repository_root(root)
    assert error.value.code == "repository-unusable"
    user_config.write_text(f"[safe]\ndirectory = {root}\n")
    assert pin_target(root)[1].root == str(root)


def test_git_error_has_exit_code_and_output_of_failed_command(root):
    with pytest.raises(InfrastructureError, match=r"cat-file.*no-such-object") as error:
        Git.from_checkout(root)("cat-file", "blob", "no-such-object")
    assert (error.value.code, error.value.exit_code) == ("git-failed", 128)


def test_workspace_ignores_user_config_and_hooks(
    root, tmp_path, user_config, pin_target, monkeypatch
):
    commit_files(root, {"é *.py": "new\n"})
    write_files(root, {"b.py": "dirty\n"})

    def read_workspace_state():
        workspace, target = pin_target(root, dirty=True)
        tree = workspace.reset_working_tree("work", target.head)
        return target, workspace.get_patches(target.base, target.head), (tree / "b.py").read_bytes()

    expected_state = read_workspace_state()
    failing_hook = write_shell_script(
        tmp_path / "hooks/post-index-change", f"touch {tmp_path}/ran; exit 1"
    )
    user_config.write_text(
        f"[core]\nhooksPath = {failing_hook.parent}\nfsmonitor = {failing_hook}\n"
        "autocrlf = true\nsplitIndex = true\n"
        f"[diff]\nexternal = {failing_hook}\nnoprefix = true\n"
        "[color]\nui = always\n"
        f"[commit]\ngpgSign = true\n[gpg]\nprogram = {failing_hook}\n"
        "[i18n]\ncommitEncoding = latin1\n"
    )
    monkeypatch.setenv("GIT_DIFF_OPTS", "-u0")
    monkeypatch.setenv("GIT_INDEX_FILE", str(tmp_path / "index"))
    assert read_workspace_state() == expected_state
    assert not (tmp_path / "ran").exists()


def test_run_module_imports_no_slow_library():
    source = "import sys, relook.adapters.git.runner; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", source], text=True).split()
    assert {"pydantic", "tenacity", "tempfile"}.isdisjoint(modules)
