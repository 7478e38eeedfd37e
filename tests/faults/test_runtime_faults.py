"""Faults around an unattended run: kills, competing drivers, concurrent edits and platforms."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from relook.adapters.git.workspace import Workspace
from relook.adapters.process.launcher import LocalLauncher
from relook.adapters.providers import base
from relook.engine.errors import InfrastructureError
from relook.engine.failures import Failure, Kind
from relook.engine.ports import Command, ExitReason
from relook.testing.simulator import open_test_run
from relook.workflows.modes.panel.slots import load_adapter
from tests.adapters.providers.support import (
    build_exit,
    build_provider,
    load_recordings,
    write_events,
)
from tests.engine.test_driver import GRAPH, DriverHarness, ScriptedCall
from tests.support.project import is_alive, wait_until
from tests.workflows.modes.fix.common import ADD, FIX, SOUND, make_partition_files
from tests.workflows.modes.panel.common import write_adapter

pytestmark = pytest.mark.slow


def test_reports_list_unreviewed_files_when_call_budget_runs_out(project):
    project.create_change(make_partition_files(3))
    assert "1 not reviewed" in project.run_relook(*FIX, "--budget", "calls=2", expect=3).stdout
    (unreviewed_file,) = project.get_report()["unread"]
    assert f"| {unreviewed_file} | " in project.run_relook("report").stdout
    (run,) = project.run_relook("report", "--format", "sarif").json["runs"]
    assert unreviewed_file in json.dumps(run["invocations"])


def test_attempt_keeps_truncated_reply_verbatim(project):
    project.create_change({"sound.py": SOUND}).write_script(
        """def review(task): return '{"findings": [{"fi'"""
    )
    run = project.run_relook(*FIX, "--budget", "retries=0", "--json", expect=1).json
    (stdout_path,) = Path(run["rundir"]).glob("attempts/*/stdout")
    assert stdout_path.read_text() == '{"findings": [{"fi\n'


@pytest.mark.parametrize(
    ("cli", "case"),
    [
        ("claude", "usage-limit"),
        ("codex", "usage-limit"),
        ("copilot", "429-long"),
        ("opencode", "429"),
    ],
)
def test_provider_detects_rate_limit_when_exit_code_is_zero(tmp_path, cli, case):
    """Gemini is omitted, since it reports its status in its exit code."""
    directory = LocalLauncher(tmp_path).folder("1")
    output = load_recordings(cli)[case]
    write_events(directory, output["events"], output["stderr"])
    assert build_provider(cli).parse_output(directory, build_exit(0)).failure.kind is Kind.LIMIT


def test_resume_runs_once_and_leaves_no_orphan_when_two_start_after_kill(project):
    project.create_change(make_partition_files(4))
    project.write_script("""
        if get_call_number() == 3:
            import subprocess
            ignoring_child = subprocess.Popen(["sh", "-c", "trap '' TERM; exec sleep 100"])
            detached_child = subprocess.Popen(["sleep", "100"], start_new_session=True)
            write_text(f"{AGENT_DIRECTORY}/children", f"{ignoring_child.pid} {detached_child.pid}")
            send_signal("third")
            wait_for_signal("go")
    """)
    driver = project.start_relook(*FIX, "--workers", 1)
    project.wait_for_signal("third")
    driver.kill()
    assert project.get_status()["status"] == "interrupted"
    competing_drivers = [project.start_relook("resume") for _ in range(2)]
    wait_until(lambda: not all(is_alive(process.pid) for process in competing_drivers))
    project.send_signal("go")
    assert sorted(process.wait().exit_code for process in competing_drivers) == [0, 2]
    reviewed_files = sorted(call["task"]["files"] for call in project.list_calls())
    assert reviewed_files == [[name] for name in make_partition_files(4)]
    child_pids = (project.agent_directory / "children").read_text().split()
    assert not any(is_alive(int(pid)) for pid in child_pids)


def test_launcher_ignores_process_that_reuses_supervisor_pid(tmp_path):
    launcher = LocalLauncher(tmp_path)
    with subprocess.Popen(
        ["cat"], stdin=subprocess.PIPE, start_new_session=True
    ) as unrelated_process:
        (launcher.folder("1").path / "began").write_text(str(unrelated_process.pid))
        launcher.cancel_process("1")
        assert launcher.poll_process("1", 60).reason == ExitReason.LOST
        assert unrelated_process.poll() is None


def test_retry_backoffs_differ_when_workers_crash_together(tmp_path):
    harness = DriverHarness(tmp_path)
    harness.script = {word: [Failure(Kind.CRASH, "database is locked")] for word in "abcdef"}
    assert (
        harness.drive_run(*(ScriptedCall(word=word) for word in "abcdef")).reason.split()
        == ["done"] * 6
    )
    with open_test_run(harness.directory, GRAPH, harness.plan) as run:
        backoffs = [row.retry_at - row.ended_at for row in run.list_attempts() if row.retry_at]
    assert len({round(seconds, 3) for seconds in backoffs}) > 1


def test_status_and_driver_do_not_block_each_other(tmp_path):
    harness = DriverHarness(tmp_path)
    harness.script["a"] = [Failure(Kind.NO_LOGIN, "log in")]
    harness.drive_run(ScriptedCall(word="a"))
    with closing(sqlite3.connect(harness.run_directory.store, isolation_level=None)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        assert harness.get_status()["state"] == "work"
        connection.execute("ROLLBACK")
        connection.execute("BEGIN")
        connection.execute("SELECT * FROM status").fetchall()
        assert harness.drive_run().reason == "done"


def test_run_from_newer_release_accepts_drain_and_rejects_resume(project):
    project.create_change({"sound.py": SOUND})
    run = project.run_relook(*FIX, "--budget", "calls=0", "--json", expect=3).json
    store = Path(run["rundir"], "run.db")
    with closing(sqlite3.connect(store)) as database, database:
        database.execute("UPDATE alembic_version SET version_num = '9999'")
    original_bytes = store.read_bytes()
    assert project.run_relook("resume", expect=2).error_code == "store-too-new"
    project.run_relook("drain", expect=0)
    assert Path(run["drain_file"]).exists()
    assert store.read_bytes() == original_bytes


def test_fix_preserves_and_reports_edit_made_during_review(project):
    project.create_change({"sound.py": SOUND}).write_script("wait_for_signal('edited')")
    driver = project.start_relook(*FIX)
    project.wait_for_calls(1)
    project.write_files({"sound.py": ADD})
    project.send_signal("edited")
    result = driver.wait()
    assert (result.exit_code, (project.root / "sound.py").read_text()) == (0, ADD)
    assert not project.get_report()["findings"]
    assert "Your checkout differs from what was reviewed" in result.stdout


def test_resume_creates_no_duplicate_commit_when_driver_dies_after_fix_commit(project):
    def inject_crash_after_fix_commit():
        create_commit = Workspace.create_commit

        def commit_and_crash(workspace, tree, parent, message, timestamp):
            commit_id = create_commit(workspace, tree, parent, message, timestamp)
            if message.startswith("Fix"):
                os.kill(os.getpid(), signal.SIGKILL)
            return commit_id

        Workspace.create_commit = commit_and_crash

    project.create_change({"a.py": ADD}, {"b.py": SOUND}).write_files({"b.py": "staged\n"})
    project.run_git("add", "b.py")
    project.write_files({"b.py": "staged\nunstaged\n", "notes.txt": "untracked\n"})
    checkout = project.snapshot_checkout()
    project.run_relook(*FIX, before=inject_crash_after_fix_commit, expect=-signal.SIGKILL)
    branch = project.run_relook("resume", "--json", expect=0).json["branch"]
    assert project.run_git("rev-list", "--count", f"feature..{branch}") == "1"
    assert project.run_git("diff", "--name-only", "feature", branch) == "a.py"
    assert project.snapshot_checkout() == checkout


def test_fixer_prompt_contains_finding_longer_than_argument_limit(project):
    project.create_change({"add.py": ADD})
    project.write_script("""
        def review(task):
            reply = find_bugs(task)
            for finding in reply["findings"]:
                finding["failure"] = "wrong " * 50_000 + "sum"
            return reply
    """)
    project.run_relook(*FIX, expect=0)
    assert "wrong " * 50_000 + "sum" in project.list_calls("fix")[0]["prompt"]


def test_adapter_passes_long_prompt_by_file_path(tmp_path):
    slot, _ = load_adapter(write_adapter(tmp_path))[0].values()
    directory = LocalLauncher(tmp_path).folder("1")
    prompt = "a line\n" * 50_000
    directory.prompt.write_text(prompt)
    directory.schema.touch()
    request = base.ProviderRequest("read", base.Access.READ, tmp_path, directory, {})
    _, prompt_reference = slot.build_command(request).argv
    assert len(prompt_reference) < 500
    assert "\n" not in prompt_reference
    assert Path(prompt_reference.split()[1]).read_text().startswith(prompt)


def test_launcher_rejects_command_that_locale_cannot_encode(tmp_path):
    command = Command(["echo", "\ud800"], tmp_path, {}, 60)  # No locale can encode it.
    with pytest.raises(InfrastructureError, match="PYTHONUTF8=1"):
        LocalLauncher(tmp_path).start_process("1", command)


@pytest.mark.parametrize("command", ["doctor", "fix"])
def test_cli_rejects_windows(project, command):
    result = project.run_relook(command, before=lambda: setattr(sys, "platform", "win32"), expect=2)
    assert "inside WSL" in result.stderr
