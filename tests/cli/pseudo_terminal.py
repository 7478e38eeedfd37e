"""Runs the installed command on a pseudo-terminal of 24 rows and 80 columns."""

import os
import pty
import re
import subprocess
import sys
import termios
import threading
from contextlib import suppress

from tests.support.project import wait_until

ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
COLOR_SEQUENCE = re.compile(r"\x1b\[(?:\d+;)*(?:3\d|9\d)(?:;\d+)*m")


class PseudoTerminal:
    """A context manager that kills the command on exit. `variables` extend its environment."""

    def __init__(self, project, *arguments, **variables):
        self._master_descriptor, slave_descriptor = pty.openpty()
        termios.tcsetwinsize(slave_descriptor, (24, 80))
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "relook", *arguments],
            cwd=project.root,
            env=project.env | {"TERM": "xterm", "PYTHONUTF8": "1"} | variables,
            stdin=subprocess.DEVNULL,
            stdout=slave_descriptor,
            stderr=slave_descriptor,
        )
        os.close(slave_descriptor)
        self._output = b""
        self._reader_thread = threading.Thread(target=self._read_output, daemon=True)
        self._reader_thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.wait_for_exit()
        os.close(self._master_descriptor)

    @property
    def raw_text(self):
        return self._output.decode(errors="replace")

    @property
    def text(self):
        """The output so far, without escape sequences."""
        return ESCAPE_SEQUENCE.sub("", self.raw_text)

    def wait_for_text(self, pattern):
        """Wait until the regular expression `pattern` matches `text`, and return the match."""
        try:
            return wait_until(lambda: re.search(pattern, self.text), timeout_seconds=30)
        except AssertionError:
            raise AssertionError(f"{pattern} never appeared in\n{self.text[-3000:]}") from None

    def wait_for_exit(self):
        exit_code = self.process.wait()
        self._reader_thread.join()
        return exit_code

    def _read_output(self):
        with suppress(OSError):  # On Linux, this is how a closed slave end is reported.
            while chunk := os.read(self._master_descriptor, 1 << 16):
                self._output += chunk
