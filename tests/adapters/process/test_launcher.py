"""Tests of `LocalLauncher` and the supervisor, with real worker processes."""

import fcntl
import os
import signal
import subprocess
import sys
import textwrap
import time
from types import SimpleNamespace

import pytest

from relook.adapters.process import launcher, supervisor
from relook.adapters.process.attempt_directory import read_tail
from relook.adapters.process.launcher import LocalLauncher
from relook.adapters.process.orphans import is_abandoned_session
from relook.engine.ports import Command, ExitReason
from tests.support.project import is_alive, wait_until

# One child ignores SIGTERM, one has its own session, and one also has an empty environment.
SPAWN_CHILDREN_SOURCE = """
    import os, subprocess, sys
    def spawn_child(script, **options):
        child = subprocess.Popen(["/bin/sh", "-c", f"{script}; echo; exec sleep 100"],
                                 stdout=subprocess.PIPE, **options)
        child.stdout.readline()
        return child.pid
    pids = [spawn_child("trap '' TERM"), spawn_child(":", start_new_session=True)]
    if sys.platform == "linux":
        pids.append(spawn_child(":", start_new_session=True, env={}))
    print(os.getpid(), *pids, flush=True)
"""


class Worker:
    """One attempt with a random id, and the launcher that runs it."""

    def __init__(self, run_directory):
        self.run_directory = run_directory
        self.attempt_id = os.urandom(8).hex()
        self.launcher = LocalLauncher(run_directory)
        self.directory = self.launcher.folder(self.attempt_id)

    def start_command(self, *argv, timeout_seconds=60, **options):
        env = {"PATH": os.environ["PATH"]}
        command = Command(argv, self.run_directory, env, timeout_seconds, **options)
        self.launcher.start_process(self.attempt_id, command)

    def start_shell(self, script, **options):
        self.start_command("sh", "-c", script, **options)

    def start_python(self, *sources, **options):
        source = "\n".join(map(textwrap.dedent, sources))
        self.start_command(sys.executable, "-I", "-S", "-c", source, **options)

    def cancel_process(self):
        self.launcher.cancel_process(self.attempt_id)

    def wait_for_exit(self):
        return self.launcher.poll_process(self.attempt_id, 60)

    def wait_for_pids(self):
        """Return the PIDs that the worker prints."""
        stdout = wait_until(lambda: read_tail(self.directory.stdout, 99))
        return [int(pid) for pid in stdout.split()]


@pytest.fixture
def worker(tmp_path):
    worker = Worker(tmp_path)
    yield worker
    worker.cancel_process()
    worker.wait_for_exit()  # Reaps the supervisor.


@pytest.fixture
def patch_supervisor(worker, monkeypatch):
    """Return a function that makes the supervisor run `statement` first.

    The statement can call `get_size(name)` for the size of the worker's "stdout" or "stderr".
    """

    def patch_supervisor(statement):
        source = f"""
import itertools, os, runpy, time
def get_size(name):
    return os.path.getsize(os.path.join({str(worker.directory.path)!r}, name))
{statement}
runpy.run_path({supervisor.__file__!r})["main"]()
"""
        monkeypatch.setattr(launcher, "SUPERVISOR_ARGV", [sys.executable, "-c", source])

    return patch_supervisor


def test_supervisor_records_exit_code_stdout_and_stderr(worker):
    worker.start_shell("echo out; echo err >&2; exit 3")
    process_exit = worker.wait_for_exit()
    assert (process_exit.reason, process_exit.code) == (ExitReason.EXITED, 3)
    assert worker.directory.stdout.read_text() == "out\n"
    assert worker.directory.stderr.read_text() == "err\n"


def test_supervisor_survives_when_worker_kills_its_process_group(worker):
    worker.start_shell("kill -9 0")
    assert worker.wait_for_exit().code == -signal.SIGKILL


def test_launcher_adopts_worker_of_another_launcher(worker, tmp_path):
    second_launcher = LocalLauncher(tmp_path)
    assert not second_launcher.has_started(worker.attempt_id)
    worker.start_shell("until [ -e go ]; do sleep 0.01; done")
    assert second_launcher.has_started(worker.attempt_id)
    assert second_launcher.poll_process(worker.attempt_id, 0.05) is None
    (tmp_path / "go").touch()
    assert second_launcher.poll_process(worker.attempt_id, 60).code == 0
    assert second_launcher.has_started(worker.attempt_id)


@pytest.mark.parametrize(
    "reason", [ExitReason.EXITED, ExitReason.TIMEOUT, ExitReason.CANCELLED, ExitReason.LOST]
)
def test_launcher_kills_every_descendant(worker, patch_supervisor, reason):
    if reason is ExitReason.TIMEOUT:  # The timeout expires once the worker has printed the PIDs.
        patch_supervisor(
            "time.monotonic = lambda now=time.monotonic: now() + 99 * get_size('stdout')"
        )
    last_statement = "" if reason is ExitReason.EXITED else "import time; time.sleep(100)"
    worker.start_python(SPAWN_CHILDREN_SOURCE, last_statement)
    pids = worker.wait_for_pids()
    if reason is ExitReason.CANCELLED:
        worker.cancel_process()
    if reason is ExitReason.LOST:
        supervisor_pid = int((worker.directory.path / "began").read_text())
        os.kill(supervisor_pid, signal.SIGKILL)
    assert worker.wait_for_exit().reason == reason
    assert not any(map(is_alive, pids))


def test_orphan_cleanup_does_not_kill_other_attempts(worker, tmp_path):
    other_worker = Worker(tmp_path)
    other_worker.start_shell("echo $$; exec sleep 100")
    worker.start_shell("sleep 100 &")
    worker.wait_for_exit()
    assert is_alive(*other_worker.wait_for_pids())
    other_worker.cancel_process()
    other_worker.wait_for_exit()


def test_supervisor_enforces_timeout_when_launcher_does_not_poll(worker):
    worker.start_command("sleep", "100", timeout_seconds=0.3)
    wait_until(worker.directory.exit.exists)
    assert worker.wait_for_exit().reason == ExitReason.TIMEOUT


def test_supervisor_reports_stall_when_output_stops(worker):
    worker.start_shell("echo; sleep 100", idle_timeout_seconds=0.3)
    assert worker.wait_for_exit().reason == ExitReason.STALL


def test_supervisor_resets_idle_timeout_on_output(worker, patch_supervisor):
    patch_supervisor("time.monotonic = lambda: get_size('stderr')")  # One second for each byte.
    source = f"""
        import os, time
        for size in range(1, 10):
            os.write(2, b".")
            while os.path.getsize({str(worker.directory.stderr)!r}) < size:
                time.sleep(0.01)
    """
    worker.start_python(source, idle_timeout_seconds=2)
    assert worker.wait_for_exit().code == 0


def test_supervisor_starts_no_worker_when_already_cancelled(worker, tmp_path):
    worker.cancel_process()
    worker.start_command("touch", "started")
    assert worker.wait_for_exit().reason == ExitReason.CANCELLED
    assert not (tmp_path / "started").exists()


def test_supervisor_names_missing_program(worker):
    worker.start_command("no-such-program")
    assert worker.wait_for_exit().reason == ExitReason.UNLAUNCHABLE
    assert "no-such-program" in worker.directory.stderr.read_text()


def test_supervisor_bounds_large_output_and_keeps_its_tail(worker, tmp_path):
    prompt_bytes = 2 << 20
    prompt_path = tmp_path / "prompt"
    prompt_path.write_bytes(b"p" * prompt_bytes)
    # The worker reads stdin only after it has written its output.
    worker.start_shell("head -c 50000000 /dev/zero; wc -c", stdin=prompt_path)
    assert worker.wait_for_exit().code == 0
    max_output_bytes = supervisor.MAX_HEAD_BYTES + supervisor.MAX_TAIL_BYTES + (1 << 17)
    assert worker.directory.get_output_size() < max_output_bytes
    assert read_tail(worker.directory.stdout, 8).strip() == str(prompt_bytes)


def test_supervisor_excludes_system_suspend_from_timeouts(worker, patch_supervisor):
    # A suspend advances the wall clock but not the monotonic clock.
    patch_supervisor("time.time = itertools.count(time.time(), 8 * 3600).__next__")
    worker.start_command("sleep", "0.5", idle_timeout_seconds=60)
    process_exit = worker.wait_for_exit()
    assert (process_exit.reason, process_exit.code) == (ExitReason.EXITED, 0)


@pytest.mark.parametrize("is_supervisor_killed", [False, True])
def test_launcher_kills_orphan_without_environment_or_subreaper(
    worker, patch_supervisor, is_supervisor_killed
):
    """macOS has no subreaper, and hides the environment of its system programs."""
    patch_supervisor(
        "import ctypes; ctypes.CDLL = lambda _: type('', (), {'prctl': lambda *_: -1})"
    )
    last_command = "exec env -i sleep 100" if is_supervisor_killed else "sleep 0.2"
    worker.start_shell(f"(env -i sh -c 'echo $$; exec sleep 100' &); {last_command}")
    (orphan_pid,) = worker.wait_for_pids()
    if is_supervisor_killed:
        os.kill(int(worker.directory.start_marker.read_text()), signal.SIGKILL)
    worker.wait_for_exit()
    assert not is_alive(orphan_pid)


def test_is_abandoned_session_rejects_live_leader_and_reused_id():
    with subprocess.Popen(
        ["sh", "-c", "sleep 100 & echo; read _"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as leader:
        leader.stdout.readline()
        try:
            assert not is_abandoned_session(leader.pid, time.time())
            leader.stdin.close()
            leader.wait()
            assert is_abandoned_session(leader.pid, time.time())
            assert not is_abandoned_session(leader.pid, time.time() - 60)
        finally:
            os.killpg(leader.pid, signal.SIGKILL)


def test_supervisor_prevents_idle_sleep_and_flushes_drive_on_macos(monkeypatch):
    calls = []
    monkeypatch.setattr(supervisor, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(supervisor, "CAFFEINATE_PATH", sys.executable)
    monkeypatch.setattr(os, "posix_spawn", lambda _path, argv, _env: calls.append(argv))
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda *arguments: calls.append(arguments))
    supervisor.prevent_idle_sleep()
    supervisor.sync_descriptor(7)
    assert calls == [["caffeinate", "-i", "-w", str(os.getpid())], (7, 51)]
