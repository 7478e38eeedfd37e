"""Runs the `relook` command in a forked process, and captures its output."""

import json
import os
import re
import signal
import sys
import tempfile
from dataclasses import dataclass
from functools import partial

from tests.support.fork_server import UNCAUGHT_EXCEPTION_EXIT_CODE, ForkedProcess
lazy from relook.cli.main import main

ERROR_CODE_PATTERN = re.compile(r" \[([a-z0-9-]+)\]$", re.MULTILINE)


@dataclass
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def error_code(self):
        """Return the code of the last error that the command printed, or None."""
        codes = ERROR_CODE_PATTERN.findall(f"{self.stdout}\n{self.stderr}")
        return codes[-1] if codes else None


class CommandProcess:
    """A running command, in a session of its own. `pid` is None once it has been waited for."""

    def __init__(self, arguments, cwd, env, before):
        self._stdout = tempfile.TemporaryFile("a+", encoding="utf-8")  # noqa: SIM115
        self._stderr = tempfile.TemporaryFile("a+", encoding="utf-8")  # noqa: SIM115
        run_cli = partial(_run_cli_in_child, arguments, cwd, env, before)
        self._process = ForkedProcess(run_cli, [self._stdout, self._stderr])
        self.pid = self._process.pid

    def wait(self):
        """Return the `CommandResult`. Fails the test if the command ended in a traceback."""
        exit_code = self._process.wait()
        self.pid = None
        with self._stdout, self._stderr:
            self._stdout.seek(0)
            self._stderr.seek(0)
            result = CommandResult(exit_code, self._stdout.read(), self._stderr.read())
        assert exit_code != UNCAUGHT_EXCEPTION_EXIT_CODE, result.stderr
        return result

    def kill(self, *, group=False):
        """Send SIGKILL to the process, or with `group` to its process group, and wait for it."""
        send_signal = os.killpg if group else os.kill
        send_signal(self.pid, signal.SIGKILL)
        return self.wait()


def _run_cli_in_child(arguments, cwd, env, before, stdout_descriptor, stderr_descriptor):
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(stdout_descriptor, 1)
    os.dup2(stderr_descriptor, 2)
    sys.stdout = stdout = os.fdopen(stdout_descriptor, "a", encoding="utf-8")
    sys.stderr = stderr = os.fdopen(stderr_descriptor, "a", encoding="utf-8")
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    try:
        if before:
            before()
        main(arguments, prog_name="relook")
    except SystemExit as exit_request:
        return int(exit_request.code or 0)
    finally:
        stdout.flush()
        stderr.flush()
