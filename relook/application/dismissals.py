"""The findings that the user has dismissed in a repository, which later runs do not raise."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from pydantic import ConfigDict, Field

from relook.adapters import filesystem
from relook.adapters.git.repository import Repository
from relook.adapters.git.runner import find_repository_root
from relook.application.shared_dismissals import SHARED_DISMISSALS_PATH, read_shared_dismissals
from relook.application.state_directory import StateDirectory, compute_digest
from relook.engine.errors import InvalidRequestError
from relook.engine.values import Value, replace_fields
from relook.workflows.core.input_files import parse_json, read_text
from relook.workflows.core.run_config import DismissedClaim, DismissedClaims

_COMMIT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


class Dismissal(Value):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    # These files are outside every store, so no migration can rename the key.
    location: str = Field(validation_alias="place", serialization_alias="place")
    consequence: str
    reason: str
    # Each finding that was dismissed under this fingerprint. A file of the first release has none.
    claims: tuple[DismissedClaim, ...] = ()
    is_shared: bool = Field(default=False, exclude=True)  # The checkout's shared file has it.

    @classmethod
    def from_shared_claims(cls, claims: tuple[DismissedClaim, ...]) -> Self:
        latest = claims[-1]
        return cls(
            location=":".join(str(part) for part in (latest.file, latest.line) if part),
            consequence=latest.description or "",
            reason=latest.reason,
            claims=claims,
            is_shared=True,
        )

    def list_claims(self) -> tuple[DismissedClaim, ...]:
        if self.claims:
            return self.claims
        return (DismissedClaim(reason=self.reason, description=self.consequence),)


class DismissalStore:
    """The user's dismissals for the checkout at `root`, one JSON file for each fingerprint.

    They are filed under a root commit, so every worktree and clone finds them, wherever it is
    moved. Those of a directory without a commit are filed under a digest of its path, and move
    when it has one.
    """

    def __init__(self, state_directory: StateDirectory, root: Path) -> None:
        self._path = state_directory.dismissals_path
        self._root = root
        self._repository = Repository(root) if find_repository_root(root) == root else None

    def read_dismissals(self) -> dict[str, Dismissal]:
        """Return the dismissals by fingerprint."""
        dismissals: dict[str, Dismissal] = {}
        for path in self._iterate_files():
            dismissals[path.stem] = _merge_dismissals(dismissals.get(path.stem), _read_file(path))
        return dismissals

    def read_claims(self) -> DismissedClaims:
        """Return what each dismissal covers, by fingerprint."""
        dismissals = self.read_dismissals().items()
        return {fingerprint: dismissal.list_claims() for fingerprint, dismissal in dismissals}

    def list_with_shared(self) -> dict[str, Dismissal]:
        """Return the user's dismissals and those in the checkout's shared file, by fingerprint."""
        shared_claims = read_shared_dismissals(self._root).items()
        shared = {key: Dismissal.from_shared_claims(claims) for key, claims in shared_claims}
        return self.read_dismissals() | shared

    def add_dismissals(self, dismissals: dict[str, Dismissal]) -> None:
        """Save `dismissals`, and keep the claims that their fingerprints already have."""
        directory = self._select_directory(self._find_commit_directories())
        for fingerprint, dismissal in dismissals.items():
            self._write_file(directory / f"{fingerprint}.json", dismissal)

    def remove_dismissal(self, fingerprint: str) -> None:
        paths = [path for path in self._iterate_files() if path.stem == fingerprint]
        if fingerprint in read_shared_dismissals(self._root):
            raise InvalidRequestError(
                f"{fingerprint} is shared; first delete its table from {SHARED_DISMISSALS_PATH}",
                code="dismissal-is-shared",
            )
        if not paths:
            raise InvalidRequestError(
                f"{fingerprint!r} is not dismissed in this repository; see `relook dismissals`",
                code="dismissal-not-found",
            )
        for path in paths:
            path.unlink()

    def _iterate_files(self) -> Iterator[Path]:
        self._migrate_path_directories()
        for directory in (*self._find_commit_directories(), self._get_path_directory(self._root)):
            yield from sorted(directory.glob("*.json"))

    def _find_commit_directories(self) -> list[Path]:
        """Return the directories that are named after a commit of the repository.

        Looking those names up is much faster than walking a long history to its root.
        """
        names = sorted(path.name for path in self._path.glob("*"))
        commit_ids = list(filter(_COMMIT_ID.fullmatch, names))
        if not (commit_ids and self._repository):
            return []
        return [self._path / name for name in self._repository.select_existing_commits(commit_ids)]

    def _select_directory(self, commit_directories: list[Path]) -> Path:
        if commit_directories:
            return commit_directories[0]
        if self._repository and (root_commit := self._repository.find_root_commit()):
            return self._path / root_commit
        return self._get_path_directory(self._root)

    def _get_path_directory(self, root: Path) -> Path:
        return self._path / compute_digest(str(root))

    def _migrate_path_directories(self) -> None:
        """Move the dismissals that are filed under the path of any worktree to the root commit."""
        names = (path.name for path in self._path.glob("*"))
        if not self._repository or all(map(_COMMIT_ID.fullmatch, names)):
            return
        roots = {self._root, *self._repository.list_worktree_roots()}
        sources = [path for path in map(self._get_path_directory, roots) if path.is_dir()]
        if not sources:
            return
        destination = self._select_directory(self._find_commit_directories())
        with filesystem.acquire_file_lock(self._path.with_suffix(".migration.lock")):
            for source in sorted({*sources} - {destination}):
                for path in source.glob("*.json"):
                    self._write_file(destination / path.name, _read_file(path))
                filesystem.remove_path(source)

    def _write_file(self, path: Path, dismissal: Dismissal) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with filesystem.acquire_file_lock(self._path.with_suffix(".lock")):
            merged = _merge_dismissals(_read_file(path) if path.exists() else None, dismissal)
            filesystem.write_atomically(path, merged.model_dump_json().encode())
        filesystem.sync_path(path.parent)


def _read_file(path: Path) -> Dismissal:
    return parse_json(Dismissal, read_text(path), str(path))


def _merge_dismissals(earlier: Dismissal | None, later: Dismissal) -> Dismissal:
    if earlier is None:
        return later
    claims = dict.fromkeys([*earlier.list_claims(), *later.list_claims()])
    return replace_fields(later, claims=tuple(claims))
