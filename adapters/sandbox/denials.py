"""Explains a sandboxed command's failure, where its output shows that the sandbox caused it."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from relook.adapters.sandbox.policy import PathAccess, SandboxPolicy
from relook.adapters.sandbox.toolchains import find_absolute_paths

DENIAL_PREFIX = "relook: the sandbox denies"
MAX_DENIALS_SHOWN = 5
_WRITE_ERROR = re.compile(
    r"Read-only file system|EROFS|cannot (create|touch|remove)|mkdir|failed to (create|write)", re.I
)
_ACCESS_ERROR = re.compile(
    r"Permission denied|Operation not permitted|No such file|not found|nonexistent|EACCES|ENOENT"
    r"|Read-only file system|EROFS",
    re.I,
)
_NETWORK_ERROR = re.compile(
    r"Network is unreachable|name resolution|Could not resolve|Couldn't resolve|EAI_AGAIN|ENOTFOUND"
    r"|ENETUNREACH|Name or service not known|Connection refused|ECONNREFUSED|dial (tcp|udp)"
    r"|(?:connect|socket)[^\n]*(?:\n[^\n]*){0,2}(?:Permission denied|EACCES)",
    re.I,
)
_ALWAYS_ALLOWED_PATH = re.compile(r"/proc\b|/dev/(?!shm/)")


def describe_denials(
    command_line: str,
    output: str,
    policy: SandboxPolicy,
    withheld_names: Iterable[str],
    homes: tuple[Path, Path],
) -> list[str]:
    """Return a line for each likely denial, which names the `[sandbox]` setting that allows it.

    `withheld_names` are the variables that the command did not get, and `homes` are its own home
    directory and the user's.
    """
    words = set(re.findall(r"\w+", f"{command_line}\n{output}"))
    denials = [
        *_iter_path_denials(command_line, output, policy, *homes),
        *((f"the variable {n}", f'pass_env = ["{n}"]') for n in withheld_names if n in words),
    ]
    if not policy.allows_network and _NETWORK_ERROR.search(output):
        denials.insert(0, ("the network, including this machine's services", "network = true"))
    return [
        f"{DENIAL_PREFIX} {subject}. To allow it, set `{setting}` under [sandbox] in"
        " your config.toml."
        for subject, setting in list(dict.fromkeys(denials))[:MAX_DENIALS_SHOWN]
    ]


def _iter_path_denials(
    command_line: str, output: str, policy: SandboxPolicy, sandbox_home: Path, user_home: Path
) -> Iterator[tuple[str, str]]:
    error_lines = filter(_ACCESS_ERROR.search, output.splitlines())
    for line in (*error_lines, command_line):
        for named_path in find_absolute_paths(line):
            path = Path(str(named_path).rstrip(":,."))
            if path.is_relative_to(sandbox_home) and not os.path.lexists(path):
                path = user_home / path.relative_to(sandbox_home)
            real_path = Path(os.path.realpath(path))
            access = policy.get_access(real_path)
            if access == PathAccess.WRITE or _ALWAYS_ALLOWED_PATH.match(str(path)):
                continue
            if line is not command_line and _is_write_denial(line, path, access):
                yield f"writing to {path}", f'write = ["{_find_existing_ancestor(path)}"]'
            elif access == PathAccess.NONE and os.path.exists(path) and path != path.parent:
                yield f"reading {path}", f'read = ["{path}"]'


def _is_write_denial(line: str, path: Path, access: PathAccess) -> bool:
    if _WRITE_ERROR.search(line):
        return True
    # A readable file, or one that does not exist, can have been denied only for writing.
    is_denied = "permission denied" in line.lower()
    return is_denied and (access == PathAccess.READ or not os.path.lexists(path))


def _find_existing_ancestor(path: Path) -> Path:
    return next(candidate for candidate in (path, *path.parents) if os.path.exists(candidate))
