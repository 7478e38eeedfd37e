"""The hash by which a repeated request finds its run, also after an upgrade."""

import json
from contextlib import suppress

from pydantic_core import to_jsonable_python

from relook.application.run_index import RunIndex
from relook.application.state_directory import StateDirectory, compute_digest
from relook.application.stored_run import open_run
from relook.engine.errors import InvalidRequestError
from relook.engine.run_directory import RunDirectory
from relook.workflows.core.mode import IDENTITY_VERSION, Mode
from relook.workflows.core.run_config import RunConfig
from relook.workflows.reporting.model import Report

_VERSION_PREFIX = f"v{IDENTITY_VERSION}-"


def compute_identity[ConfigT: RunConfig](mode: Mode[ConfigT, Report], config: ConfigT) -> str:
    """Return the identity of a run of `mode` with `config`, prefixed with its version."""
    values = to_jsonable_python(mode.get_identity_values(config))
    return _VERSION_PREFIX + compute_digest(json.dumps(values, sort_keys=True))


def read_stored_identity(run_directory: RunDirectory) -> str:
    """Return the identity of a stored run in the current version, whichever release wrote it."""
    with open_run(run_directory) as (mode, run):
        return compute_identity(mode, run.plan)


def refresh_identities(state_directory: StateDirectory, index: RunIndex, mode_name: str) -> None:
    """Recompute the identities in `index` that have another version. The caller holds its lock."""
    for entry in index.iterate_entries(mode_name):
        if not entry.identity.startswith(_VERSION_PREFIX):
            run_directory = state_directory.get_run_directory(entry.run_id)
            # A corrupt or newer store could not be resumed anyway.
            with suppress(InvalidRequestError):
                index.set_identity(entry, read_stored_identity(run_directory))
