"""Builds and enforces a Landlock ruleset. The constants are those of <linux/landlock.h>."""

import os
import stat
import struct
from collections.abc import Iterable

from relook.adapters.sandbox.landlock_launcher.syscalls import call_kernel

MIN_ABI = 4  # The first with rules for both truncation and TCP.
SCOPE_ABI = 6  # Restricts signals and abstract Unix sockets.
UNIX_SOCKET_ABI = 9  # Restricts connections to Unix sockets by path.

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_QUERY_VERSION = 1
_RULE_PATH = 1
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_TRUNCATE, _RESOLVE_UNIX = 1 << 14, 1 << 16
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _RESOLVE_UNIX
_BASE_RIGHTS = (1 << 15) - 1  # Every right on files up to and including truncation.
_CONNECT_TCP = 2
_SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS = 3


def query_abi() -> int:
    return call_kernel(_CREATE_RULESET, None, 0, _QUERY_VERSION)


def enforce_ruleset(grants: Iterable[tuple[str, str]], *, denies_tcp_connect: bool) -> None:
    """Limit this process to `grants`, each a path and `list`, `read` or `write`."""
    abi = query_abi()
    all_rights = _BASE_RIGHTS | (_RESOLVE_UNIX if abi >= UNIX_SOCKET_ABI else 0)
    rights = {"list": _READ_DIR, "read": _EXECUTE | _READ_FILE | _READ_DIR, "write": all_rights}
    scopes = _SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS if abi >= SCOPE_ABI else 0
    attributes = struct.pack("QQQ", all_rights, _CONNECT_TCP if denies_tcp_connect else 0, scopes)
    ruleset = call_kernel(_CREATE_RULESET, attributes, len(attributes), 0)
    for path, access in grants:
        _grant_path(ruleset, path, rights[access])
    call_kernel(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _grant_path(ruleset: int, path: str, rights: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH)
    except FileNotFoundError, PermissionError:
        return
    if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
        rights &= _FILE_RIGHTS
    if rights:
        call_kernel(_ADD_RULE, ruleset, _RULE_PATH, struct.pack("=Qi", rights, descriptor), 0)
    os.close(descriptor)
