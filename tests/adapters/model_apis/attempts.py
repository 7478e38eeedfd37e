"""Runs one attempt of an API provider, without a driver."""

import json
import os
import subprocess
from dataclasses import replace

from relook.adapters.process.attempt_directory import AttemptDirectory
from relook.adapters.providers.api.provider import WORKER_ARGV
from relook.adapters.providers.base import Access, Conversation, ProviderRequest
from relook.engine.ports import ExitReason, ProcessExit

SCHEMA = frozendict(
    type="object",
    properties={"is_done": {"type": "boolean"}},
    required=["is_done"],
    additionalProperties=False,
)


def run_attempt(provider, attempt_path, tree, prompt, access=Access.READ, worker_argv=WORKER_ARGV):
    """Return the parsed output of a task about `add.py` in `tree`."""
    directory = AttemptDirectory(attempt_path)
    directory.path.mkdir()
    directory.task.write_text('{"files": ["add.py"]}')
    directory.schema.write_text(json.dumps(dict(SCHEMA)))
    (directory.path / "saved").mkdir()
    conversation = Conversation("id", provider.get_transcript_store(directory.path / "saved"))
    request = ProviderRequest("read", access, tree, directory, os.environ)
    command = provider.build_command(replace(request, conversation=conversation))
    with directory.stdout.open("w") as stdout, directory.stderr.open("w") as stderr:
        streams = {"input": prompt.encode(), "stdout": stdout, "stderr": stderr}
        argv = [*worker_argv, command.argv[-1]]
        result = subprocess.run(argv, cwd=tree, env=command.env, check=False, **streams)
    assert result.returncode == 0, directory.stderr.read_text()
    return provider.parse_output(directory, ProcessExit(ExitReason.EXITED, 0))
