"""The processes that a trial may kill: its own descendants, and nothing else on the machine."""

import ctypes
import os
import pickle
import signal
import tempfile
import traceback
from contextlib import suppress
from functools import partial

import psutil

from tests.support.fork_server import ForkedProcess

PR_SET_CHILD_SUBREAPER = 36


def call_in_subreaper(function, *arguments):
    """Call `function` in a new process, and return its result or raise its exception.

    That process adopts its orphaned descendants, and kills all descendants before it exits.
    """
    with tempfile.TemporaryFile() as result_file:
        process = ForkedProcess(partial(_run_subreaper, function, arguments), [result_file])
        try:
            exit_code = process.wait()
        except BaseException:  # On Ctrl-C or a test timeout, it must still kill its descendants.
            os.kill(process.pid, signal.SIGINT)
            process.wait()
            raise
        assert exit_code == 0, f"the subreaper's exit code is {exit_code}"
        result_file.seek(0)
        result, error = pickle.load(result_file)
    if error:
        raise error
    return result


def _run_subreaper(function, arguments, result_descriptor):
    assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    try:
        outcome = function(*arguments), None
    except Exception as error:
        error.add_note(traceback.format_exc())  # Pickling drops the traceback.
        outcome = None, error
    finally:
        kill_descendants()
    with os.fdopen(result_descriptor, "wb") as result_file:
        pickle.dump(outcome, result_file)


def find_descendants():
    """Return the command line of each live descendant, by its `psutil.Process`."""
    command_lines = {}
    for process in psutil.Process(os.getpid()).children(recursive=True):
        with suppress(psutil.Error):
            if process.status() != psutil.STATUS_ZOMBIE:
                command_lines[process] = process.cmdline()
    return command_lines


def kill_process(process):
    """Return whether `process` still existed. psutil first checks that its pid is not reused."""
    with suppress(psutil.NoSuchProcess):
        process.kill()
        return True
    return False


def kill_descendants():
    """Kill every descendant, and return their command lines.

    All are suspended first, so that none can react to the exit of another.
    """
    command_lines = {}
    while descendants := find_descendants():
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        # Read again, since one may have called exec. One that is exiting has an empty command line.
        latest = command_lines | find_descendants()
        command_lines = descendants | {process: argv for process, argv in latest.items() if argv}
        for process in descendants:
            kill_process(process)
    return list(command_lines.values())
