"""`apply` under concurrent edits, signals and crashes."""

import signal
import subprocess
import sys

import pytest

from relook.adapters.git import user_files
from relook.adapters.git.apply import apply_commits
from relook.adapters.git.line_merge import merge_lines
from relook.engine.errors import InvalidRequestError
from tests.adapters.git.checkouts import (
    read_checkout_state,
    read_files,
    run_git,
    write_files,
    write_shell_script,
)
from tests.adapters.git.test_apply import BUGGY_LINES, FIXED_LINES, TWO_FIXES, create_fix_commits

APPLY_PROGRAM = """
import os, signal, sys
from pathlib import Path
from relook.adapters.git.apply import apply_commits
from relook.adapters.git.target import Target
from relook.adapters.git.workspace import Workspace

for signal_number in (signal.SIGHUP, signal.SIGTERM):
    signal.signal(signal_number, signal.SIG_DFL)
os.environ["APPLY_PID"] = str(os.getpid())
apply_commits(Workspace(Path(sys.argv[1])), Target.model_validate_json(sys.argv[2]), sys.argv[3])
"""


def run_apply_process(workspace, target, head):
    arguments = [workspace.directory, target.model_dump_json(), head]
    return subprocess.run([sys.executable, "-c", APPLY_PROGRAM, *arguments], check=False).returncode


def install_second_commit_hook(root, script, hook_name="pre-commit"):
    """Run `script` for the second commit of `TWO_FIXES`, which deletes b.py."""
    return write_shell_script(root / ".git/hooks" / hook_name, f"test -e b.py && exit 0\n{script}")


def assert_apply_fails(arguments, expected_code):
    with pytest.raises(InvalidRequestError) as error:
        apply_commits(*arguments)
    assert error.value.code == expected_code
    return str(error.value)


@pytest.mark.parametrize(
    ("ours", "expected"),
    [
        (b"a\nfix\nuser\n", b"a\nbug\nuser\n"),
        (b"user\nfix\n", b"user\nbug\n"),
        (b"a\nbug\n", b"a\nbug\n"),
        (b"a\nuser\n", None),
        (b"a\nfix\n\0", None),
    ],
)
def test_merge_lines_conflicts_only_on_overlap(ours, expected):
    assert merge_lines(b"a\nfix\n", ours, b"a\nbug\n") == expected


def test_rollback_preserves_edits_made_during_hook(root, pin_target):
    arguments = create_fix_commits(*pin_target(root), *TWO_FIXES)
    original_head = run_git(root, "rev-parse", "HEAD")
    install_second_commit_hook(root, "echo user | tee -a a.py b.py new/?c?.py; exit 1")
    assert "b.py, new/[c].py" in assert_apply_fails(arguments, "commit-failed")
    assert (root / "a.py").read_text() == BUGGY_LINES + "user\n"
    assert (root / "b.py").read_text() == "user\n"
    assert (root / "new/[c].py").read_text() == "c\nuser\n"
    assert run_git(root, "rev-parse", "HEAD") == original_head
    assert run_git(root, "diff", "--cached") == ""


@pytest.mark.slow
def test_apply_preserves_edit_to_file_of_later_commit(root, pin_target):
    arguments = create_fix_commits(*pin_target(root), *TWO_FIXES)
    original_files = read_files(root)
    write_shell_script(root / ".git/hooks/pre-commit", "echo user >> b.py")
    assert_apply_fails(arguments, "uncommitted-changes")
    assert read_files(root) == original_files | {"b.py": b"b\nuser\n"}


@pytest.mark.slow
def test_rollback_preserves_commit_that_user_made_meanwhile(root, pin_target):
    arguments = create_fix_commits(*pin_target(root), *TWO_FIXES)
    commit_command = "git -c core.hooksPath=/dev/null commit -q --allow-empty -m user"
    write_shell_script(
        root / ".git/hooks/post-commit", f"unset GIT_REFLOG_ACTION; {commit_command}"
    )
    hook = install_second_commit_hook(root, "exit 1")
    assert_apply_fails(arguments, "commit-failed")
    assert run_git(root, "log", "-2", "--format=%s").split("\n") == ["user", "Fix 1"]
    assert run_git(root, "status", "--porcelain") == ""
    hook.unlink()
    assert apply_commits(*arguments) == "Made 1 commit on feature."


@pytest.mark.parametrize("dirty", [pytest.param(False, marks=pytest.mark.slow), True])
def test_apply_preserves_edit_made_just_before_write(root, pin_target, monkeypatch, dirty):
    arguments = create_fix_commits(*pin_target(root, dirty=dirty), TWO_FIXES[1])
    original_files = read_files(root)
    create_file = user_files._create_file

    def edit_and_create_file(*arguments):
        write_files(root, {"a.py": "user\n"})
        create_file(*arguments)

    monkeypatch.setattr(user_files, "_create_file", edit_and_create_file)
    assert_apply_fails(arguments, "concurrent-edit")
    assert read_files(root) == original_files | {"a.py": b"user\n"}


@pytest.mark.slow
@pytest.mark.parametrize("signal_number", [signal.SIGHUP, signal.SIGTERM])
def test_apply_rolls_back_on_signal(root, pin_target, signal_number):
    arguments = create_fix_commits(*pin_target(root), *TWO_FIXES)
    original_state = read_checkout_state(root)
    install_second_commit_hook(root, f"kill -{signal_number.value} $APPLY_PID; sleep 30")
    assert run_apply_process(*arguments) == -signal_number
    assert read_checkout_state(root) == original_state
    assert not list((root / ".git").glob("*.lock"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hook_name", "script"),
    [
        ("pre-commit", "kill -9 $APPLY_PID; sleep 1; exit 1"),
        ("pre-commit", "kill -9 $APPLY_PID; sleep 1"),
        ("pre-commit", "kill -9 $APPLY_PID $PPID"),  # Git dies too, and leaves its locks.
        ("post-commit", "kill -9 $APPLY_PID"),
    ],
)
def test_second_apply_finishes_after_crash(root, pin_target, hook_name, script):
    arguments = create_fix_commits(*pin_target(root), *TWO_FIXES)
    hook = install_second_commit_hook(root, script, hook_name)
    assert run_apply_process(*arguments) == -signal.SIGKILL
    hook.unlink()
    apply_commits(*arguments)
    assert run_git(root, "log", "-3", "--format=%s").split("\n") == ["Fix 2", "Fix 1", "change"]
    assert (root / "a.py").read_text() == FIXED_LINES
    assert run_git(root, "status", "--porcelain") == ""


@pytest.mark.slow
def test_second_apply_skips_commit_that_hook_reformatted(root, pin_target):
    arguments = create_fix_commits(*pin_target(root), {"b.py": "fixed\n"})
    write_shell_script(root / ".git/hooks/pre-commit", "echo FIXED > b.py; git add b.py")
    apply_commits(*arguments)
    assert "already" in apply_commits(*arguments)
