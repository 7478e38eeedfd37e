"""The write-ahead record of the commit that `apply` is creating, for recovery after a crash."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from relook.adapters import filesystem
from relook.adapters.filesystem import File
from relook.adapters.git.user_files import FileWrite

JOURNAL_DIRECTORY_NAME = "relook-apply"  # In the checkout's git directory.
_ENCODING = "latin-1"  # It maps each byte to one character, so JSON can store any content.


class CommitStep(NamedTuple):
    """The changes to the checkout that recreate the run's commit `source` on top of `parent`."""

    source: str
    parent: str
    blobs: list[str]  # The ids of the blobs that it stages.
    writes: list[FileWrite]

    @property
    def paths(self) -> set[bytes]:
        return {write.path for write in self.writes}


class ApplyJournal:
    """Stores at most one `CommitStep` in `directory`."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / "step.json"

    def save_step(self, step: CommitStep) -> None:
        self._path.parent.mkdir(mode=0o700, exist_ok=True)  # It has copies of the user's files.
        text = json.dumps(step, default=lambda content: content.decode(_ENCODING))
        filesystem.write_atomically(self._path, text.encode())
        filesystem.sync_path(self._path.parent)

    def load_step(self) -> CommitStep | None:
        if not self._path.exists():
            return None
        source, parent, blobs, stored_writes = json.loads(self._path.read_bytes())
        writes = [
            FileWrite(path.encode(_ENCODING), _decode_file(old), _decode_file(new))
            for path, old, new in stored_writes
        ]
        return CommitStep(source, parent, blobs, writes)

    def clear_step(self) -> None:
        filesystem.remove_path(self._path.parent)


def _decode_file(fields: list[Any] | None) -> File | None:
    if fields is None:
        return None
    content, mode = fields
    return File(content.encode(_ENCODING), mode)
