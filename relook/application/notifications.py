"""Runs the user's `notify` command when a run has finished, has stopped or is waiting."""

import json
import subprocess
import tempfile
from collections.abc import Mapping
from typing import Any

from relook.application.client_context import ClientContext
from relook.engine.log import EventType, RunLog

NOTIFY_TIMEOUT_SECONDS = 60
MAX_STDERR_BYTES = 4096


def send_notification(
    context: ClientContext, command: str, status: Mapping[str, Any], log: RunLog
) -> None:
    """Run the shell `command` with `status` as JSON on its stdin, and send its stderr as a note.

    A failure is logged, and does not affect the run.
    """
    # With a pipe, a background process that the command starts would delay the return.
    with tempfile.TemporaryFile() as stderr_file:
        try:
            subprocess.run(
                command,
                shell=True,
                cwd=context.working_directory,
                input=f"{json.dumps(status)}\n".encode(),
                stdout=subprocess.DEVNULL,
                stderr=stderr_file,
                timeout=NOTIFY_TIMEOUT_SECONDS,
                check=True,
            )
        except (subprocess.SubprocessError, OSError) as error:
            log.write_event(EventType.NOTIFICATION_FAILED, detail=str(error))
        stderr_file.seek(0)
        if stderr := stderr_file.read(MAX_STDERR_BYTES).decode(errors="replace").strip():
            context.send_note(stderr)
