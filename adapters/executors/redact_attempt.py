"""The program with which a supervisor redacts its attempt's output, if the driver has exited.

It runs in the worker's environment, which has every secret variable that the worker could print.
"""

import os
import sys
from collections.abc import Collection
from pathlib import Path

from relook.adapters.process.attempt_directory import AttemptDirectory
from relook.adapters.secrets.output import OutputRedactor
from relook.adapters.secrets.variables import list_secret_values

_AGENT, _COMMAND = "agent", "command"


def build_redactor_argv(
    directory: AttemptDirectory, passed_names: Collection[str], *, is_agent: bool
) -> list[str]:
    kind = _AGENT if is_agent else _COMMAND
    return [sys.executable, "-I", "-m", __name__, kind, str(directory.path), *passed_names]


def main() -> None:
    kind, path, *passed_names = sys.argv[1:]
    directory = AttemptDirectory(Path(path))
    redactor = OutputRedactor(list_secret_values(os.environ, passed_names))
    redactor.redact_file(directory.stderr)
    if kind == _AGENT:  # Its reply is not parsed yet, and its quotes must match the source.
        redactor.redact_unparsed_file(directory.stdout)
    else:
        redactor.redact_file(directory.stdout)


if __name__ == "__main__":
    main()
