# ruff: noqa: F821
"""Appended to each provider script: records the other live workers, and pauses for a fault.

This runs in the namespace of `relook.testing.scripted_provider`, and is never imported.
"""

import fcntl
import os
import time

ATTEMPT_ID = os.path.basename(os.path.dirname(os.environ["RELOOK_TASK"]))
EDITING_ROLES = ("fix", "build", "evals", "implement", "tweak")


def is_locked(lock_path):
    with open(lock_path) as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def record_live_attempts():
    """Journal the other live attempts. One is live while its worker, or a child, holds its lock."""
    lock_directory = f"{AGENT_DIRECTORY}/locks"
    os.makedirs(lock_directory, exist_ok=True)
    live_attempt_ids = [
        name for name in os.listdir(lock_directory) if is_locked(f"{lock_directory}/{name}")
    ]
    lock_descriptor = os.open(f"{lock_directory}/{ATTEMPT_ID}", os.O_CREAT | os.O_WRONLY)
    fcntl.flock(lock_descriptor, fcntl.LOCK_EX)
    append_journal_entry(
        "listed-workers", attempt_id=ATTEMPT_ID, live_attempt_ids=live_attempt_ids, cwd=os.getcwd()
    )


def start_daemon():
    if not os.fork():
        os.setsid()
        time.sleep(100)
        os._exit(0)


def simulate_partial_edit():
    """Pause in the middle of an edit. If the worker is killed here, no commit may contain it."""
    partial_file = f"partial-{ATTEMPT_ID}.txt"
    if ROLE in EDITING_ROLES:
        write_text(partial_file, "half an ed")
    # Waiting for the trial lets a fault hit the worker here, whatever the machine's load.
    if os.path.exists(f"{AGENT_DIRECTORY}/paused"):
        write_text(f"{AGENT_DIRECTORY}/paused/{ATTEMPT_ID}", "")
        wait_for_signal(ATTEMPT_ID)
    time.sleep(0.05)
    if ROLE in EDITING_ROLES:
        os.remove(partial_file)


record_live_attempts()
if ATTEMPT_ID[0] in "01":  # The id is random hexadecimal, so this is one worker in eight.
    start_daemon()
if os.path.basename(os.getcwd()).startswith("scratch"):
    assert os.path.exists("built/last"), "the setup command did not run in this working tree"
simulate_partial_edit()
report_usage(input_tokens=7, output_tokens=3, cost_usd=0.01)
