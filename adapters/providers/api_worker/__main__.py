"""Runs one attempt. The only argument is the path of a `WorkerConfig`."""

import sys
from pathlib import Path

from relook.adapters.providers.api_worker.worker import run_worker

run_worker(Path(sys.argv[1]))
