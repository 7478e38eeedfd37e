"""A user's repository, home directory and scripted providers, in which tests run `relook`."""

import json
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from typing import Self

import psutil

from relook.adapters.process.launcher import LocalLauncher
from relook.testing.script_controller import ScriptController
from tests.support.command import CommandProcess

MODEL_FAMILIES = frozendict(alpha="acme", beta="bolt")  # By the name of each scripted provider.
POLL_INTERVAL_SECONDS = 0.01


def wait_until(predicate, timeout_seconds=60):
    """Poll `predicate` until it returns a truthy value, and return that value."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"{predicate!r} was false for {timeout_seconds} s"
        time.sleep(POLL_INTERVAL_SECONDS)
    return result


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def alter_each_launch(alter_command):
    """Return a `before` hook that launches `alter_command(attempt_directory, command)` instead."""

    def install_hook():
        start_process = LocalLauncher.start_process

        def start_altered_process(launcher, attempt_id, command, *arguments):
            altered_command = alter_command(launcher.folder(attempt_id), command)
            start_process(launcher, attempt_id, altered_command, *arguments)

        LocalLauncher.start_process = start_altered_process

    return install_hook


class Project:
    """Creates everything under `directory`. The git repository is at `root`."""

    def __init__(self, directory):
        self.directory = directory
        self.root = directory / "repo"
        self.agent_directory = directory / "stage"
        self.config = directory / "config" / "relook" / "config.toml"
        for subdirectory in (self.root, self.config.parent):
            subdirectory.mkdir(parents=True)
        self.env = {
            "PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin",
            "HOME": str(directory),
            "XDG_CONFIG_HOME": str(directory / "config"),
            "RELOOK_HOME": str(directory / "home"),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_AUTHOR_DATE": "2024-01-01T00:00:00Z",
            "GIT_COMMITTER_DATE": "2024-01-01T00:00:00Z",
        }
        (directory / ".gitconfig").write_text("[user]\nname = A User\nemail = user@example.com\n")
        self._processes = []
        self._script_controller = ScriptController(self.agent_directory)
        self.write_config()
        self.run_git("init", "-q", "-b", "main")

    def __getstate__(self):
        """Let a `before` hook close over the project. Its processes stay with the original."""
        return vars(self) | {"_processes": []}

    def write_config(self, top="", each_provider="", *, widens_sandbox=True):
        """Write the user's config: `top`, then a table with `each_provider` for each provider.

        With `widens_sandbox`, a check can exchange files in `directory` with its test.
        """
        tables = [
            self._script_controller.format_provider_table(name, family, each_provider)
            for name, family in MODEL_FAMILIES.items()
        ]
        if widens_sandbox:
            tables.append(f"[sandbox]\nwrite = [{json.dumps(str(self.directory))}]\n")
        self.config.write_text("\n".join([textwrap.dedent(top), *tables]))

    def write_script(self, source):
        """Set the script of every provider. See `relook.testing.scripted_provider`."""
        self._script_controller.write_script(source)

    def run_git(self, *arguments):
        """Run git in the repository, and return its stripped stdout."""
        result = subprocess.run(
            ["git", *arguments], cwd=self.root, env=self.env, stdout=subprocess.PIPE, check=True
        )
        return result.stdout.decode(errors="replace").strip()

    def write_files(self, files):
        """Write `files`, which maps each relative path to text, bytes, or None to delete it."""
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            else:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def commit_files(self, files, message="Change things"):
        self.write_files(files)
        self.run_git("add", "-A")
        self.run_git("commit", "-q", "--allow-empty", "-m", message)

    def create_change(self, files, base=None) -> Self:
        """Commit the files `base` on `main`, then `files` on a new branch `feature`."""
        self.commit_files({"README.md": "A project.\n", **(base or {})}, "Begin")
        self.run_git("switch", "-q", "-c", "feature")
        self.commit_files(files)
        return self

    def create_clone(self):
        """Return a clone with its own home, config and providers, as on another machine."""
        clone = Project(self.directory / "clone")
        (clone.root / ".git").rename(clone.directory / "unused")
        clone.run_git("clone", "-q", self.root.as_uri(), ".")
        clone.run_git("branch", "-q", "main", "origin/main")
        clone.run_git("remote", "set-head", "origin", "main")
        return clone

    def snapshot_checkout(self):
        """Return a comparable copy of the user's work: files, index, HEAD and stash."""
        files = {
            path: (path.read_bytes(), path.stat().st_mode)
            for path in self.root.rglob("*")
            if path.is_file() and ".git" not in path.relative_to(self.root).parts
        }
        index = (self.root / ".git" / "index").read_bytes()
        return files, index, self.run_git("rev-parse", "HEAD"), self.run_git("stash", "list")

    def start_relook(self, *arguments, before=None):
        """Start the command, and return its `CommandProcess`.

        The command's process calls the hook `before` first. Patch relook there: that process does
        not see the test's own monkeypatches.
        """
        process = CommandProcess(list(map(str, arguments)), self.root, self.env, before)
        self._processes.append(process)
        return process

    def run_relook(self, *arguments, expect=None, before=None):
        """Run the command, and return its `CommandResult`. `expect` is the required exit code."""
        result = self.start_relook(*arguments, before=before).wait()
        assert expect in (None, result.exit_code), (
            f"exit code {result.exit_code}, expected {expect}\n{result.stdout}\n{result.stderr}"
        )
        return result

    def get_status(self, *arguments):
        return self.run_relook("status", *arguments, "--json", expect=0).json

    def get_report(self, *arguments):
        return self.run_relook("report", *arguments, "--format", "json", expect=0).json

    def read_journal(self):
        return self._script_controller.read_journal()

    def list_calls(self, role=None):
        return self._script_controller.list_calls(role)

    def wait_for_calls(self, call_count, role=None):
        """Wait until at least `call_count` calls have started, and return all calls so far."""
        wait_until(lambda: len(self.list_calls(role)) >= call_count)
        return self.list_calls(role)

    def send_signal(self, name):
        self._script_controller.send_signal(name)

    def wait_for_signal(self, name):
        wait_until(lambda: self._script_controller.has_signal(name))

    def stop_processes(self):
        """Kill the commands, and cancel the attempts, that a test has left running."""
        for process in self._processes:
            if process.pid:
                process.kill()
        for attempt_directory in self.directory.glob("home/runs/*/attempts/*"):
            (attempt_directory / "cancel").touch()
