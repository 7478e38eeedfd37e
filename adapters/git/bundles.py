"""Writes and reads git bundles for commits that have no refs, which `git bundle` requires."""

import shutil
import struct
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path

from relook.adapters.git.runner import Git, find_repository_root, join_lines

_PACK_HEADER = struct.Struct(">4sII")  # The signature, the version and the object count.
_SHA256_ID_LENGTH = 64


def is_partial_clone(checkout_path: Path) -> bool:
    """Return whether the user's repository, if it has one, fetches objects only on demand."""
    if not find_repository_root(checkout_path):
        return False
    pattern = r"^(remote\..*\.promisor|extensions\.partialclone)$"
    return bool(Git.from_checkout(checkout_path).try_read_text("config", "--get-regexp", pattern))


def create_bundle(git: Git, path: Path, tips: Collection[str], known_tips: Iterable[str]) -> int:
    """Write what `tips` reach and `known_tips` do not to `path`, and return the object count.

    Both have object ids. Those of `known_tips` that the repository lacks are ignored.
    """
    prerequisites = _select_commits(git, known_tips)
    is_sha256 = any(len(tip) == _SHA256_ID_LENGTH for tip in tips)
    header_lines = [
        "# v3 git bundle",
        f"@object-format={'sha256' if is_sha256 else 'sha1'}",
        *(f"-{commit}" for commit in prerequisites),
        *(f"{tip} refs/relook/{tip}" for tip in tips),
        "",
    ]
    options = ("--quiet", "--revs", "--thin", "--delta-base-offset", "--missing=allow-any")
    with tempfile.TemporaryFile(dir=path.parent) as revisions, path.open("wb") as bundle:
        revisions.write(join_lines([*tips, *(f"^{commit}" for commit in prerequisites)]))
        revisions.seek(0)
        bundle.write(join_lines(header_lines))
        with git.open_stream("pack-objects", *options, "--stdout", stdin=revisions) as pack:
            bundle.write(pack_header := pack.read(_PACK_HEADER.size))
            shutil.copyfileobj(pack, bundle)
    object_count: int = _PACK_HEADER.unpack(pack_header)[2]
    return object_count


def import_bundle(git: Git, path: Path) -> list[Path]:
    """Add the objects of the bundle at `path`, and return the new pack file and its index."""
    with path.open("rb") as file:
        while file.readline().strip():
            pass
        pack_offset_bytes = file.tell()
    with path.open("rb", buffering=0) as file:  # Git reads from the descriptor's offset.
        file.seek(pack_offset_bytes)
        with git.open_stream("index-pack", "--stdin", "--fix-thin", stdin=file) as output:
            report = output.read().decode()
    pack_id = report.split()[-1]
    return [git.cwd / f"objects/pack/pack-{pack_id}.{suffix}" for suffix in ("pack", "idx")]


def _select_commits(git: Git, object_ids: Iterable[str]) -> list[str]:
    """Return the commit of each commit or tag in `object_ids` that the repository has."""
    names = join_lines(f"{object_id}^{{commit}}" for object_id in object_ids)
    lines = git.read_text("cat-file", "--batch-check=%(objectname)", stdin=names).splitlines()
    return sorted({line for line in lines if not line.endswith(" missing")})
