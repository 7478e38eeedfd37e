"""Git hooks: how they are installed, and what they review when real git commands run them."""

import os
import shutil
import signal
import subprocess

import pytest
import yaml

from relook.adapters.git.hooks import Hook
from relook.adapters.git.pushes import RefUpdate, find_pushed_change
from relook.adapters.git.repository import Repository
from relook.engine.errors import InvalidRequestError
from tests.support.project import wait_until
from tests.workflows.modes.panel.common import ADD, SOUND

RECORD_INPUT = "cat > relook.out"
EXISTING_HOOKS = {
    "shell": '#!/usr/bin/env bash\nset -eu\n{ basename "$0"; cat; } > existing.out\n',
    "python": (
        "#!/usr/bin/env python3\nimport os, sys\n"
        "open('existing.out', 'w').write(f'{os.path.basename(sys.argv[0])}\\n{sys.stdin.read()}')\n"
    ),
}


def run_git_with_hooks(project, *arguments):
    command = ["git", *arguments]
    return subprocess.run(command, cwd=project.root, env=project.env, check=False).returncode


def add_remote(project):
    project.run_git("init", "-q", "--bare", project.directory / "remote")
    project.run_git("remote", "add", "origin", project.directory / "remote")


def snapshot_directory(directory):
    paths = (path for path in directory.rglob("*") if not path.is_dir())
    return {path: (path.read_bytes(), path.lstat().st_mode) for path in paths}


def write_hook(path, text, mode=0o755):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


def list_reviewed_files(project):
    return [call["task"]["files"] for call in project.list_calls("review")]


@pytest.mark.parametrize("kind", ["shell", "python", "symlink", "husky"])
def test_install_command_keeps_existing_hook_and_uninstall_restores_it(project, kind):
    project.commit_files({"a.py": SOUND})
    add_remote(project)
    directory = project.root / "my hooks"
    project.run_git("config", "core.hooksPath", "my hooks/_" if kind == "husky" else "my hooks")
    if kind == "husky":
        write_hook(directory / "_" / "h", 'sh -e "$(dirname "$0")/../$(basename "$0")" "$@"\n')
        write_hook(directory / "_" / "pre-push", '#!/bin/sh\n. "$(dirname "$0")/h"\n')
        write_hook(directory / "pre-push", '{ basename "$0"; cat; } > existing.out\n', 0o644)
    elif kind == "symlink":
        write_hook(directory / "dispatcher", EXISTING_HOOKS["shell"])
        (directory / "pre-push").symlink_to("dispatcher")
    else:
        write_hook(directory / "pre-push", EXISTING_HOOKS[kind])
    original_files = snapshot_directory(directory)

    Hook(project.root, "pre-push").install_command("false")
    assert run_git_with_hooks(project, "push", "-q", "origin", "main") == 1
    Hook(project.root, "pre-push").install_command(RECORD_INPUT)
    assert run_git_with_hooks(project, "push", "-q", "origin", "main") == 0
    hook_input = (project.root / "relook.out").read_text()
    assert hook_input.startswith(f"refs/heads/main {project.run_git('rev-parse', 'HEAD')} ")
    assert (project.root / "existing.out").read_text() == f"pre-push\n{hook_input}"

    assert Hook(project.root, "pre-push").uninstall_command()
    assert snapshot_directory(directory) == original_files


def test_moved_hook_finds_files_relative_to_its_own_path(project):
    directory = project.root / ".git/hooks"
    dispatcher = '#!/bin/sh\nfor part in "$0".d/*; do "$part" "$(dirname "$0")/../.."; done\n'
    write_hook(project.root / "scripts/dispatcher", dispatcher)
    directory.mkdir(exist_ok=True)
    (directory / "pre-commit").symlink_to("../../scripts/dispatcher")
    Hook(project.root, "pre-commit").install_command(RECORD_INPUT)
    write_hook(directory / "pre-commit.d/lint", '#!/bin/sh\ntouch "$1/lint.out"\n')

    assert run_git_with_hooks(project, "commit", "-q", "--allow-empty", "-mx") == 0
    assert sorted(path.name for path in project.root.glob("*.out")) == ["lint.out", "relook.out"]
    Hook(project.root, "pre-commit").uninstall_command()
    assert list(directory.parent.glob("hooks*")) == [directory]


def test_install_command_keeps_both_hooks_when_moved_hook_was_replaced(project):
    hook = Hook(project.root, "pre-push")
    write_hook(hook.path, EXISTING_HOOKS["python"])
    hook.install_command("false")
    write_hook(hook.path, "#!/usr/bin/env python3\n")
    original_files = snapshot_directory(project.root)

    with pytest.raises(InvalidRequestError) as raised:
        hook.install_command("false")
    assert raised.value.code == "hook-conflict"
    assert snapshot_directory(project.root) == original_files


@pytest.mark.parametrize(("mode", "exit_code"), [(0o755, 1), (0o644, 0)])
def test_hook_runs_command_only_when_existing_hook_passes_or_is_disabled(project, mode, exit_code):
    write_hook(project.root / ".git/hooks/pre-commit", "#!/bin/sh\nexit 1\n", mode)
    Hook(project.root, "pre-commit").install_command(RECORD_INPUT)
    assert run_git_with_hooks(project, "commit", "-q", "--allow-empty", "-mx") == exit_code
    assert (project.root / "relook.out").exists() == (exit_code == 0)


def test_hook_in_shared_directory_affects_only_repository_that_installed_it(project):
    project.create_change({"a.py": SOUND})
    clone = project.create_clone()
    for repository in (project, clone):
        repository.run_git("config", "core.hooksPath", project.directory / "hooks")
    Hook(project.root, "pre-commit").install_command("false")
    assert not Hook(clone.root, "pre-commit").uninstall_command()
    assert run_git_with_hooks(clone, "commit", "-q", "--allow-empty", "-mx") == 0
    assert run_git_with_hooks(project, "commit", "-q", "--allow-empty", "-mx") == 1


def test_find_pushed_change_excludes_published_commits_after_merge_and_rebase(project):
    def find_base(remote_ref="refs/heads/feature"):
        head = project.run_git("rev-parse", "HEAD")
        update = RefUpdate("HEAD", head, remote_ref, pushed_tip)
        change = find_pushed_change(Repository(project.root), update)
        return change and (change.ref, change.base)

    project.create_change({"a.py": SOUND})
    add_remote(project)
    project.run_git("switch", "-q", "main")
    project.commit_files({"colleague.py": ADD})
    project.run_git("push", "-q", "origin", "main", "feature")
    project.run_git("switch", "-q", "feature")
    main_tip, pushed_tip = project.run_git("rev-parse", "main", "feature").split()
    assert find_base() is None
    project.commit_files({"b.py": SOUND})
    assert find_base() == find_base("refs/for/main") == ("feature", pushed_tip)
    project.run_git("merge", "-q", "--no-edit", "main")
    assert find_base() == ("feature", main_tip)
    project.run_git("rebase", "-q", "main")
    assert find_base() == ("feature", main_tip)


@pytest.mark.slow
def test_pre_push_hook_reviews_exactly_the_pushed_commits(project):
    project.commit_files({"first.py": SOUND})
    add_remote(project)
    project.run_relook("hook", "install", "pre-push", "--reviewer", "alpha", expect=0)
    project.write_files({"untracked.py": ADD})
    assert run_git_with_hooks(project, "push", "-q", "origin", "main") == 0

    (project.root / "untracked.py").unlink()
    project.run_git("switch", "-q", "-c", "feature")
    project.commit_files({"second.py": SOUND})
    project.commit_files({"add.py": ADD})
    project.run_git("tag", "v1")
    assert run_git_with_hooks(project, "push", "-q", "origin", "HEAD~:refs/heads/feature") == 0
    project.run_git("switch", "-q", "main")
    assert run_git_with_hooks(project, "push", "-q", "origin", "feature") == 1
    assert run_git_with_hooks(project, "push", "-q", "origin", "v1", ":feature") == 0
    assert list_reviewed_files(project) == [["first.py"], ["second.py"], ["add.py"]]

    project.run_relook("hook", "uninstall", "pre-push", expect=0)
    assert not (project.root / ".git/hooks/pre-push").exists()


@pytest.mark.slow
def test_pre_commit_hook_reviews_what_git_commits(project):
    arguments = ("--reviewer", "alpha", "--fail-on", "minor", "--budget", "calls=9")
    project.run_relook("hook", "install", "pre-commit", *arguments, expect=0)
    project.write_files({"add.py": SOUND})
    project.run_git("add", "add.py")
    project.write_files({"add.py": ADD, "untracked.py": ADD})
    assert run_git_with_hooks(project, "commit", "-q", "-mFirst") == 0
    assert run_git_with_hooks(project, "commit", "-q", "-a", "-mSecond") == 1
    assert list_reviewed_files(project) == [["add.py"], ["add.py"]]
    assert project.get_status()["budgets"]["calls"]["limit"] == 9


@pytest.mark.slow
def test_hook_cancels_workers_on_first_interrupt_in_linked_worktree(project):
    project.commit_files({"add.py": SOUND})
    project.run_relook("hook", "install", "pre-commit", "--reviewer", "alpha", expect=0)
    project.run_git("worktree", "add", "-q", project.directory / "worktree")
    project.root = project.directory / "worktree"
    project.write_files({"add.py": ADD})
    project.write_script("def review(task): wait_for_signal('never')")
    command = ["git", "commit", "-q", "-a", "-mAdd"]

    with subprocess.Popen(command, cwd=project.root, env=project.env, process_group=0) as git:
        project.wait_for_calls(1)
        os.killpg(git.pid, signal.SIGINT)

    wait_until(lambda: project.get_status()["status"] == "stopped", timeout_seconds=30)
    assert list_reviewed_files(project) == [["add.py"]]


@pytest.mark.slow
def test_pre_commit_framework_runs_both_hooks_of_manifest(project, request):
    manifest_path = request.config.rootpath / ".pre-commit-hooks.yaml"
    pre_commit = shutil.which("pre-commit", path=project.env["PATH"])
    subprocess.run([pre_commit, "validate-manifest", manifest_path], check=True, env=project.env)
    # The installed relook stands in for the environment that the framework would build.
    hooks = [
        hook | {"language": "system", "language_version": "default", "args": ["--reviewer=alpha"]}
        for hook in yaml.safe_load(manifest_path.read_text())
    ]
    config = yaml.safe_dump({"repos": [{"repo": "local", "hooks": hooks}]})
    project.commit_files({".pre-commit-config.yaml": config})
    add_remote(project)
    project.run_git("push", "-q", "origin", "main")
    install_command = [pre_commit, "install", "-t", "pre-push", "-t", "pre-commit"]
    subprocess.run(install_command, check=True, cwd=project.root, env=project.env)

    project.write_files({"add.py": ADD})
    project.run_git("add", "add.py")
    assert run_git_with_hooks(project, "commit", "-q", "-mAdd") == 1
    project.run_git("commit", "-q", "-mAdd", "--no-verify")
    assert run_git_with_hooks(project, "push", "-q", "origin", "main") == 1
    statuses = project.run_relook("list", "--json", expect=0).json
    assert {status["open_findings"] for status in statuses} == {1}
    assert not any("staged" in status["target"] for status in statuses[:-1])
