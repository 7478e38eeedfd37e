"""The directory in which relook keeps runs and everything else that outlasts a command.

runs/<id>/                 a run's directory, or a symlink to the one that `--rundir` named
repositories/<digest>/     the index of one repository's runs
dismissed/<root commit>/   one repository's dismissed findings
symbols/                   the index of source files, by blob id
staging/                   targets that are being pinned, and have no run yet
"""

import hashlib
import os
from pathlib import Path

import platformdirs

from relook.engine.run_directory import RunDirectory

STATE_DIRECTORY_VARIABLE = "RELOOK_HOME"


def compute_digest(text: str) -> str:
    """Return a hash of `text` that is short enough for a file name."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:20]


class StateDirectory:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        """`path` defaults to `RELOOK_HOME`, or else to the platform's state directory."""
        path = path or os.environ.get(STATE_DIRECTORY_VARIABLE)
        self.path = Path(path or platformdirs.user_state_dir("relook")).expanduser().resolve()
        self.runs_path = self.path / "runs"
        self.symbols_path = self.path / "symbols"
        self.staging_path = self.path / "staging"
        self.dismissals_path = self.path / "dismissed"

    def get_index_path(self, repository: Path) -> Path:
        return self.path / "repositories" / compute_digest(str(repository))

    def get_run_directory(self, run_id: str) -> RunDirectory:
        return RunDirectory((self.runs_path / run_id).resolve())

    def list_run_ids(self, prefix: str = "") -> list[str]:
        """Return the sorted ids that start with `prefix`, without testing that each run exists."""
        run_ids = (path.name for path in self.runs_path.glob("*"))
        return sorted(run_id for run_id in run_ids if run_id.startswith(prefix))

    def list_run_directories(self, prefix: str = "") -> list[RunDirectory]:
        """Return the runs of every repository whose id starts with `prefix`."""
        run_directories = map(self.get_run_directory, self.list_run_ids(prefix))
        return [run_directory for run_directory in run_directories if run_directory.exists()]
