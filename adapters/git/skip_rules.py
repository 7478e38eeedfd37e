"""The rules that exclude a file from a snapshot or a review, and the reasons that reports show."""

import codecs
import os
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from relook.adapters import filesystem
from relook.adapters.git.paths import format_path, is_utf8
from relook.adapters.secrets.variables import is_secret_name

MAX_FILE_SIZE_BYTES = 1 << 20

# Skip reasons. Runs store these strings.
BINARY = "binary"
TOO_LARGE = "over 1 MiB"
SYMLINK = "symlink"
SUBMODULE = "submodule"
NOT_UTF8 = "name is not UTF-8"
SECRET = "looks like a secret"
SECRET_SOURCE = "source that is withheld, since it may have a secret"
NESTED_REPOSITORY = "nested repository"
DEPENDENCIES = "installed dependencies"
UNREADABLE = "unreadable"

CACHE_PATTERNS = (
    "__pycache__",
    "*.py[co]",
    "*.egg-info",
    ".coverage",
    ".DS_Store",
    ".eslintcache",
    ".hypothesis",
    ".mypy_cache",
    ".nox",
    ".nyc_output",
    ".pytest_cache",
    ".ruff_cache",
    ".tox",
)

_SECRET_PATH = re.compile(
    rb"""(^|/)(
        \.env(rc|[.-][^/]*)? | [^/]*\.env
      | id_(rsa|dsa|ecdsa|ed25519)(_[^/.]*)?
      | [^/]*\.(pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|tfvars|tfstate(\.backup)?)
      | \.(netrc|npmrc|pypirc|pgpass|htpasswd|git-credentials)
      | \.?(credentials|secrets?)(\.(json|ya?ml|toml|ini|txt))?
      | (client_secret|service[-_]account)[^/]*\.json
      | \.(ssh|aws|gnupg)/.*
    )$""",
    re.VERBOSE | re.IGNORECASE,
)
_TEMPLATE_SUFFIXES = (b".example", b".sample", b".template", b".dist")
_SOURCE_PATH = re.compile(
    rb"\.([cm]?[jt]s|[jt]sx|pyi?|rb|go|rs|java|kts?|scala|swift|php|exs?|lua|dart|cs|[ch](pp)?)\Z"
)
# These names are source code if the content starts with a shebang.
_SCRIPT_PATH = re.compile(rb"((^|/)(credentials|secrets?)|\.(ba|z)?sh)\Z", re.IGNORECASE)
_SHEBANG = b"#!"
_MAX_CLASSIFIED_BYTES = 64 << 10
_COMMENT_LINE = re.compile(rb"\s*(#|//|$)")
_LITERAL_ASSIGNMENT = re.compile(rb"\s*(?:export +)?([\w-]+) *=(?!.*(?:\$\(|`|;|&&|\|))")


def is_secret_path(path: bytes) -> bool:
    """Return whether `path` is a conventional name for a file of credentials."""
    return bool(_SECRET_PATH.search(path)) and not path.endswith(_TEMPLATE_SUFFIXES)


def is_credentials_file(path: bytes, read_content: Callable[[], bytes]) -> bool:
    """Return whether `path` has the name of a file of credentials and is not source code.

    `read_content` returns at least the start of the file. It is called only for an ambiguous name.
    """
    if not is_secret_path(path) or _SOURCE_PATH.search(path):
        return False
    return not (_SCRIPT_PATH.search(path) and read_content().startswith(_SHEBANG))


def get_withholding_reason(path: bytes, read_content: Callable[[], bytes]) -> str:
    """Return `SECRET` for a withheld store of credentials, or `SECRET_SOURCE` if it is more.

    An `.envrc` is more if it runs commands, and a `.tfvars` file if it has other settings.
    """
    is_terraform = path.lower().endswith(b".tfvars")
    if not (is_terraform or path.lower().endswith(b".envrc")):
        return SECRET
    for line in read_content().removeprefix(codecs.BOM_UTF8).splitlines():
        if _COMMENT_LINE.match(line):
            continue
        assignment = _LITERAL_ASSIGNMENT.match(line)
        if not assignment or (is_terraform and not is_secret_name(assignment[1].decode())):
            return SECRET_SOURCE
    return SECRET


def is_dependency_directory(directory: Path) -> bool:
    """Return whether `directory` is a `node_modules` or a Python virtual environment."""
    return directory.name == "node_modules" or os.path.isfile(directory / "pyvenv.cfg")


def filter_untracked_paths(
    root: Path, untracked_paths: Iterable[bytes]
) -> tuple[list[bytes], dict[str, str]]:
    """Return the `untracked_paths` that may be stored, and a skip reason for each other path.

    Paths are relative to `root`. One that ends in a slash is a directory that was not traversed.
    """
    untracked_paths = list(untracked_paths)
    dependency_directories = {
        directory
        for directory in filesystem.collect_parents(untracked_paths)
        if is_dependency_directory(filesystem.join_path(root, directory))
    }
    accepted_paths, skip_reasons = [], {}
    for path in untracked_paths:
        if dependency_directories and (
            ancestors := dependency_directories.intersection(filesystem.iter_parents(path))
        ):
            skip_reasons[format_path(min(ancestors))] = DEPENDENCIES
        elif path.endswith(b"/"):
            skip_reasons[format_path(path[:-1])] = NESTED_REPOSITORY
        elif is_credentials_file(path, read_content := partial(_read_file_start, root, path)):
            skip_reasons[format_path(path)] = get_withholding_reason(path, read_content)
        elif not is_utf8(path):
            skip_reasons[format_path(path)] = NOT_UTF8
        else:
            accepted_paths.append(path)
    return accepted_paths, skip_reasons


def _read_file_start(root: Path, path: bytes) -> bytes:
    """Return the start of `path`, or nothing unless it is a readable file."""
    absolute_path = filesystem.join_path(root, path)
    if os.path.islink(absolute_path) or not os.path.isfile(absolute_path):
        return b""
    try:
        with open(absolute_path, "rb") as file:
            return file.read(_MAX_CLASSIFIED_BYTES)
    except OSError:
        return b""
