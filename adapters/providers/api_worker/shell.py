"""The tool that runs a model's command, under the confinement that the driver prepared."""

import os
import select
import signal
import subprocess
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import Field

from relook.adapters.process.exits import SHELL_SIGNAL_OFFSET
from relook.adapters.providers.api.worker_config import KEY_VARIABLE, SHELL_VARIABLE_PREFIX
from relook.adapters.providers.api_worker.events import write_event
from relook.adapters.providers.base import COMMAND_VARIABLE
from relook.adapters.providers.event_stream import MAX_COMMAND_OUTPUT_LENGTH
from relook.adapters.secrets.variables import list_secret_values
lazy from relook.adapters.secrets.output import OutputRedactor

MAX_OUTPUT_LENGTH = 16_000  # The tail that the model gets.
MAX_BUFFER_BYTES = 1 << 18  # A longer tail is redacted first, so that the cut splits no secret.
POLL_INTERVAL_SECONDS = 0.05


class Shell:
    def __init__(
        self, argv: Sequence[str], root: Path, passed_names: Collection[str], key: str
    ) -> None:
        self._argv = argv
        self._root = root
        self._env = {
            name.removeprefix(SHELL_VARIABLE_PREFIX): value
            for name, value in os.environ.items()
            if name.startswith(SHELL_VARIABLE_PREFIX)
        }
        # An unconfined command can print the key from a file, or from the worker's environment.
        self._secret_values = list_secret_values(self._env | {KEY_VARIABLE: key}, passed_names)

    def run_command(
        self, command: str, timeout_seconds: Annotated[int, Field(ge=1, le=1800)] = 300
    ) -> str:
        """Run a command with /bin/sh in the working directory, and return the end of its output.

        It may have no network. Its background processes end with it.
        """
        exit_code, raw_output = self._run_process(command, timeout_seconds)
        output = OutputRedactor(self._secret_values).redact_bytes(raw_output)
        # Without the tree's path, the conversation stays valid if the run is moved.
        text = output.decode(errors="replace").replace(str(self._root), ".")
        output_tail = text[-MAX_COMMAND_OUTPUT_LENGTH:]
        write_event("command", command=command, exit_code=exit_code, output=output_tail)
        if len(text) > MAX_OUTPUT_LENGTH:
            text = f"[Earlier output is omitted.]\n{text[-MAX_OUTPUT_LENGTH:]}"
        if exit_code is None:
            return f"{text}\n[Killed after {timeout_seconds} s.]"
        return f"{text}\n[Exit code {exit_code}.]"

    def _run_process(self, command: str, timeout_seconds: float) -> tuple[int | None, bytes]:
        """Return the exit code, which is None after a timeout, and the tail of the output."""
        with subprocess.Popen(
            self._argv,
            cwd=self._root,
            env=self._env | {COMMAND_VARIABLE: command},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            process_group=0,
        ) as process:
            try:
                output = _read_output(process, time.monotonic() + timeout_seconds)
                exit_code = process.poll()
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
        was_signalled = exit_code is not None and exit_code < 0
        return SHELL_SIGNAL_OFFSET + abs(exit_code or 0) if was_signalled else exit_code, output


def _read_output(process: subprocess.Popen[bytes], deadline: float) -> bytes:
    """Read until `process` exits, and not until end of file, which a background process delays."""
    assert process.stdout
    descriptor, output = process.stdout.fileno(), b""
    while (remaining_seconds := deadline - time.monotonic()) > 0:
        has_exited = process.poll() is not None
        if select.select([descriptor], [], [], 0 if has_exited else POLL_INTERVAL_SECONDS)[0]:
            if not (chunk := os.read(descriptor, MAX_BUFFER_BYTES)):
                with suppress(subprocess.TimeoutExpired):
                    process.wait(remaining_seconds)
                break
            output = (output + chunk)[-MAX_BUFFER_BYTES:]
        if has_exited:  # That read has emptied the pipe.
            break
    return output
