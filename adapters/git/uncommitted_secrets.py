"""Keeps the secrets of uncommitted files out of a snapshot, and out of a run's git objects."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from relook.adapters.git import objects, skip_rules, storage
from relook.adapters.git.index import set_index_entries
from relook.adapters.git.objects import FileVersion
from relook.adapters.git.paths import format_path
from relook.adapters.git.runner import Git, GitError, join_lines
lazy from relook.adapters.secrets.files import FileContent, FileSecrets, select_files_with_secrets

_PACK_PREFIX = "objects/pack/pack"


@dataclass(frozen=True)
class _IndexChange:
    path: bytes  # Relative to the repository's root.
    committed: FileVersion
    current: FileVersion


class _Redaction(NamedTuple):
    content: bytes
    line_numbers: tuple[int, ...]


@dataclass
class WithheldSecrets:
    """What `withhold_secrets` removed from an index. Paths are relative to `git.cwd`."""

    skip_reasons: dict[str, str] = field(default_factory=dict)  # Withheld whole, by path.
    redacted_lines: dict[str, tuple[int, ...]] = field(default_factory=dict)  # From 1, by path.
    blobs: list[str] = field(default_factory=list)  # The ids of the original contents.


def withhold_secrets(git: Git, head: str | None, prefix: bytes = b"") -> WithheldSecrets:
    """Remove the secrets that commit `head` does not have from the scratch index of `git`.

    A text file gets a marker for each secret. A file of credentials or a binary file reverts to its
    version in `head`. `prefix` is the path of `git.cwd` in its repository.
    """
    withheld, versions = WithheldSecrets(), {}
    for change, redaction in _find_secret_changes(git, head).items():
        path = format_path(change.path.removeprefix(prefix))
        withheld.blobs.append(change.current.blob)
        if redaction is None:
            versions[change.path] = change.committed
            read_content = partial(git, "cat-file", "blob", change.current.blob)
            withheld.skip_reasons[path] = skip_rules.get_withholding_reason(
                change.path, read_content
            )
            continue
        content, withheld.redacted_lines[path] = redaction
        blob = git.read_text("hash-object", "-w", "--no-filters", "--stdin", stdin=content)
        versions[change.path] = FileVersion(change.current.mode, blob)
    if versions:
        set_index_entries(git, versions)
    return withheld


def has_stored_secrets(user_git: Git, head: str | None, withheld_blobs: Collection[str]) -> bool:
    """Return whether the user's git objects have a staged secret, or any of `withheld_blobs`."""
    user_git = user_git.add_config(GIT_NO_LAZY_FETCH="1")  # A partial clone would ask its remote.
    if withheld_blobs:
        lines = user_git.read_text("cat-file", "--batch-check", stdin=join_lines(withheld_blobs))
        if not all(line.endswith(" missing") for line in lines.splitlines()):
            return True
    return bool(_find_secret_changes(user_git, head))


def prune_own_objects(git: Git, commits: Collection[str], user_head: str | None) -> None:
    """Delete the objects that `commits` do not need from the private repository of `git`."""
    _replace_objects(git, [*commits, *([f"^{user_head}"] if user_head else [])])


def detach_from_user_objects(git: Git, commits: Collection[str], user_git: Git) -> None:
    """Copy the user's history to the private repository of `git`, and stop borrowing objects.

    This takes as long as a clone, but it omits the blobs that only the user's index refers to.
    """
    namespaces = ("refs/heads", "refs/remotes", "refs/tags")
    tips = user_git.read_text("for-each-ref", "--format=%(objectname)", *namespaces).split()
    _replace_objects(git, [*commits, *tips])
    (user_directory,) = storage.locate_git_paths(user_git, "objects")
    alternates_path = git.cwd / storage.ALTERNATES_PATH
    lines = alternates_path.read_bytes().splitlines(keepends=True)
    alternates_path.write_bytes(
        b"".join(line for line in lines if line[:-1] != bytes(user_directory))
    )


def _replace_objects(git: Git, revisions: Iterable[str]) -> None:
    """Replace the repository's own object files with one pack of the history of `revisions`."""
    old_paths = [*git.cwd.glob("objects/??/*"), *git.cwd.glob("objects/pack/*")]
    options = ("--quiet", "--revs", "--delta-base-offset", "--window=0", "--missing=allow-any")
    pack_id = git.read_text("pack-objects", *options, _PACK_PREFIX, stdin=join_lines(revisions))
    for path in old_paths:
        if path.stem != f"pack-{pack_id}":
            path.unlink()


def _find_secret_changes(git: Git, head: str | None) -> dict[_IndexChange, _Redaction | None]:
    """Map each indexed change with a new secret to its redaction, or to None to omit it."""
    results: dict[_IndexChange, _Redaction | None] = {}
    changes = []
    for change in _list_index_changes(git, head):
        read_content = partial(git, "cat-file", "blob", change.current.blob)
        if skip_rules.is_credentials_file(change.path, read_content):
            results[change] = None
        else:
            changes.append(change)
    contents = zip(changes, _read_contents(git, changes), strict=True)
    changes = list(select_files_with_secrets(contents))
    files = [FileSecrets(FileContent(content)) for content in _read_contents(git, changes)]
    all_secrets = {secret for secrets in files for secret in secrets.markers_by_secret}
    committed_secrets = _select_committed_secrets(git, head, all_secrets)
    for change, secrets in zip(changes, files, strict=True):
        file, text = secrets.file, secrets.redact_text(committed_secrets)
        if file.is_key_file or (file.is_binary and text != file.text):
            results[change] = None
        elif text != file.text:
            line_pairs = enumerate(zip(file.text.split(b"\n"), text.split(b"\n"), strict=True), 1)
            line_numbers = tuple(number for number, (old, new) in line_pairs if old != new)
            results[change] = _Redaction(file.encode_text(text), line_numbers)
    return results


def _read_contents(git: Git, changes: Iterable[_IndexChange]) -> Iterable[bytes]:
    return objects.read_blobs(git, (change.current.blob for change in changes))


def _list_index_changes(git: Git, head: str | None) -> list[_IndexChange]:
    """List the regular files below `git.cwd` whose indexed content is not that of `head`."""
    base = head or git.read_text("hash-object", "-t", "tree", "--stdin")
    options = ("--cached", "-z", "--raw", "--no-renames", "--ita-invisible-in-index")
    records = git.read_records("diff-index", *options, base, "--", ".")
    changes = []
    for metadata, path in zip(records[::2], records[1::2], strict=True):
        old_mode, new_mode, old_blob, new_blob, _ = metadata.decode().removeprefix(":").split()
        current = FileVersion(new_mode, new_blob)
        if current.exists and current.kind == "file" and new_blob != old_blob:
            changes.append(_IndexChange(path, FileVersion(old_mode, old_blob), current))
    return changes


def _select_committed_secrets(git: Git, head: str | None, secrets: set[bytes]) -> set[bytes]:
    """Return the `secrets` that are in `head`, such as test fixtures, and so are not private."""
    if not (head and secrets):
        return set()
    options = ("-h", "--only-matching", "--no-line-number", "--no-column", "--no-color", "--text")
    try:
        output = git("grep", *options, "-wF", "-f", "-", head, stdin=b"\n".join(secrets))
    except GitError:  # Exit code 1 means no match. After any other error, withholding is safe.
        return set()
    return secrets.intersection(output.split(b"\n"))
