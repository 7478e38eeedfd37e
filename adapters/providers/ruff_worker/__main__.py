"""Reads the task that the worker protocol's variables name, and prints the reply."""

import json
import os
from pathlib import Path

from relook.adapters.providers.ruff_worker.roles import run_task

task = json.loads(Path(os.environ["RELOOK_TASK"]).read_bytes())
print(json.dumps(run_task(os.environ["RELOOK_ROLE"], task)))
