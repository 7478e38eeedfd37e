"""Maps a process's exit to a failure kind, independently of what it wrote to stdout."""

from signal import SIGINT, SIGKILL, SIGTERM

from relook.adapters.process.attempt_directory import AttemptDirectory
from relook.engine.failures import Failure, Kind
from relook.engine.ports import ExitReason, ProcessExit

FAILURES_BY_EXIT_REASON = frozendict(
    {
        ExitReason.TIMEOUT: (Kind.TIMEOUT, "the process exceeded its timeout"),
        ExitReason.STALL: (Kind.STALL, "the process wrote no output within its idle timeout"),
        ExitReason.CANCELLED: (Kind.INTERRUPTED, "the process was cancelled"),
        ExitReason.LOST: (Kind.INTERRUPTED, "the process was killed, or the machine restarted"),
        ExitReason.UNLAUNCHABLE: (
            Kind.MISSING_PROGRAM,
            "install the program or correct its command",
        ),
        ExitReason.STORAGE: (
            Kind.STORAGE,
            "the process's output could not be written; free some disk space",
        ),
    }
)
# Signals that another process sends. One that a program causes, such as SIGSEGV, is its result.
TERMINATION_SIGNALS = (SIGINT, SIGKILL, SIGTERM)
SHELL_SIGNAL_OFFSET = 128  # A shell exits with this plus the signal that killed its child.


def was_killed(process_exit: ProcessExit) -> bool:
    """Return whether the process was terminated externally, as by a shutdown or the OOM killer."""
    return any(
        process_exit.code in (-signal_number, SHELL_SIGNAL_OFFSET + signal_number)
        for signal_number in TERMINATION_SIGNALS
    )


def classify_exit(process_exit: ProcessExit, directory: AttemptDirectory) -> Failure | None:
    """Return the failure for `process_exit`, with the end of stderr, or None for exit code 0."""
    if process_exit.code == 0:
        return None
    crash = (Kind.CRASH, f"the process exited with {process_exit.code}")
    kind, message = FAILURES_BY_EXIT_REASON.get(process_exit.reason, crash)
    stderr = directory.read_stderr_tail()
    return Failure(kind, f"{message}: {stderr}" if stderr else message)
