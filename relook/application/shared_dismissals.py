"""The dismissals that a team commits, in a file that takes effect from the base of a change."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated

from pydantic import Field
lazy import tomli_w

from relook.adapters import filesystem
from relook.engine.errors import InvalidRequestError
from relook.engine.values import Text, Value
from relook.workflows.core.input_files import parse_toml, read_text, validate_file_size
from relook.workflows.core.run_config import DismissedClaim, DismissedClaims

SHARED_DISMISSALS_PATH = ".relook/dismissed.toml"
_FILE_HEADER = "# Findings that relook does not raise. To undo a dismissal, delete its table.\n"


class SharedDismissal(DismissedClaim):
    fingerprint: Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
    reason: Text

    def to_claim(self) -> DismissedClaim:
        return DismissedClaim(**self.model_dump(exclude={"fingerprint"}))


class _SharedFile(Value):
    dismissed: tuple[SharedDismissal, ...] = ()


def parse_shared_dismissals(text: str) -> DismissedClaims:
    """Return the claims in `text`, the content of the shared file, by fingerprint."""
    claims: DismissedClaims = {}
    for entry in parse_toml(_SharedFile, text, SHARED_DISMISSALS_PATH).dismissed:
        claims[entry.fingerprint] = (*claims.get(entry.fingerprint, ()), entry.to_claim())
    return claims


def read_shared_dismissals(repository: Path) -> DismissedClaims:
    """Return the claims in the working copy of the shared file, which may be uncommitted."""
    return parse_shared_dismissals(_read_working_copy(repository))


def append_shared_dismissals(repository: Path, claims: Mapping[str, DismissedClaim]) -> None:
    """Add those `claims`, by fingerprint, that the shared file lacks. Its other text is kept."""
    text = _read_working_copy(repository)
    existing_claims = parse_shared_dismissals(text)
    addition = "".join(
        _format_table(fingerprint, claim)
        for fingerprint, claim in claims.items()
        if claim not in existing_claims.get(fingerprint, ())
    )
    if not addition:
        return
    if not text:
        addition = _FILE_HEADER + addition
    validate_file_size(len((text + addition).encode()), SHARED_DISMISSALS_PATH)
    parse_shared_dismissals(text + addition)  # A table cannot extend an inline array.
    path = repository / SHARED_DISMISSALS_PATH
    path.parent.mkdir(exist_ok=True)
    # Unlike a rewrite, one append cannot lose an edit that was saved since the file was read.
    with path.open("a", encoding="utf-8") as stream:
        stream.write(addition)


def merge_claims(sources: Iterable[DismissedClaims]) -> DismissedClaims:
    """Return the distinct claims of all `sources` by fingerprint, in the order of `sources`."""
    merged: DismissedClaims = {}
    for source in sources:
        for fingerprint, claims in source.items():
            merged[fingerprint] = tuple(dict.fromkeys([*merged.get(fingerprint, ()), *claims]))
    return merged


def _format_table(fingerprint: str, claim: DismissedClaim) -> str:
    fields = {"fingerprint": fingerprint, **claim.model_dump(exclude_none=True)}
    return f"\n[[dismissed]]\n{tomli_w.dumps(fields)}"


def _read_working_copy(repository: Path) -> str:
    path = repository / SHARED_DISMISSALS_PATH
    is_parent_usable = filesystem.is_real_directory(path.parent) or not os.path.lexists(path.parent)
    if path.is_symlink() or not is_parent_usable:  # A write could leave the checkout.
        raise InvalidRequestError(
            f"{path} must be a regular file in a directory, without a symlink", code="not-a-file"
        )
    return read_text(path) if path.exists() else ""
