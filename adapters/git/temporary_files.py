"""Recognize the backups, swap files, logs and scratch scripts that a worker leaves."""

import posixpath
import re
from collections.abc import Collection, Iterable

from relook.adapters.git.paths import encode_path
from relook.adapters.git.runner import Git

TEMPORARY_FILE = "temporary file"  # A skip reason. Runs store this string.

_TEMPORARY_NAME = re.compile(
    rb"""nohup\.out | .+~ | \#.+\# | \.\#.+ | \..*\.sw[g-p] | .+\.(swp|swo|kate-swp)
      | .+\.(bak|orig|rej|tmp)([.-]?\d+)? | .+_(BACKUP|BASE|LOCAL|REMOTE)_\d+(\..+)?
      | \.nfs[0-9a-f]{8,} | core\.\d+ | .+\.stackdump | .+\.log""",
    re.VERBOSE,
)
# Source files have such names too, so these are backups only if the original is tracked.
# `-e` and `''` come from running `sed -i` with the other platform's syntax.
_BACKUP_MARKER = re.compile(
    rb"""[._-](bak|backup|orig)(?=\.\w+$)
      | ([._-](bak|bk|bkp|backup|old|new|orig|original|save|copy|temp)(\.?\d+)?|-e|'')$""",
    re.VERBOSE | re.IGNORECASE,
)
_SCRATCH_SCRIPT_NAME = re.compile(
    rb"""(_?(try|tmp|scratch|repro)\d* | _(temp|debug)\d* | (_try|_?tmp|_?scratch)[_-]\w+)
      \.(py|[cm]?js|ts|sh|rb)""",
    re.VERBOSE,
)
_FIXTURE_DIRECTORY = re.compile(rb"(^|/)_*(fixtures?|test[-_]?data|snapshots)_*/")


def select_temporary_files(
    new_paths: Iterable[bytes], tracked_paths: Collection[bytes]
) -> set[bytes]:
    """Return the temporary files among `new_paths`.

    Test fixtures are exempt, as is a file whose directory has a tracked file of the same kind,
    unless it is named after a tracked file, like `a.py.bak`.
    """
    tracked_kinds = {_get_kind(path) for path in tracked_paths if _has_temporary_name(path)}
    temporary_paths = set()
    for path in new_paths:
        original_path = _BACKUP_MARKER.sub(b"", path.removesuffix(b"~"))
        is_backup = original_path != path and original_path in tracked_paths
        is_exempt = _get_kind(path) in tracked_kinds or _FIXTURE_DIRECTORY.search(path)
        if is_backup or (_has_temporary_name(path) and not is_exempt):
            temporary_paths.add(path)
    return temporary_paths


def select_scratch_scripts(git: Git, new_paths: Iterable[bytes]) -> set[bytes]:
    """Return the `new_paths` with a name like `_try.py` that no other file mentions."""
    scratch_paths = set()
    for path in new_paths:
        if match := _SCRATCH_SCRIPT_NAME.fullmatch(posixpath.basename(path)):
            options = ("-z", "-I", "--untracked", "--name-only", "--word-regexp", "--fixed-strings")
            output = git.try_read_text("grep", *options, "-e", match[1]) or ""
            if set(encode_path(output).split(b"\0")[:-1]) <= {path}:
                scratch_paths.add(path)
    return scratch_paths


def _has_temporary_name(path: bytes) -> bool:
    return bool(_TEMPORARY_NAME.fullmatch(posixpath.basename(path)))


def _get_kind(path: bytes) -> tuple[bytes, bytes]:
    """Return the directory and the extension of `path`."""
    return posixpath.dirname(path), posixpath.splitext(path)[1]
