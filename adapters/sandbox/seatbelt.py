"""The macOS backend: a Seatbelt profile, run by `sandbox-exec`."""

import json
from collections.abc import Sequence
from typing import override

from relook.adapters.sandbox.policy import PathAccess, SandboxBackend, SandboxPolicy

# The last matching rule applies. The keychain's services are not among those allowed.
_BASE_PROFILE = """\
(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata pseudo-tty user-preference-read)
(allow signal process-info* (target same-sandbox))
(allow ipc-posix-sem ipc-posix-shm)
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.system.logger")
  (global-name "com.apple.bsd.dirhelper"))
(allow file-read* (literal "/") (subpath "/dev"))
(allow file-write* file-ioctl (regex #"^/dev/(null|zero|tty.*|ptmx|fd/.*|dtracehelper)$"))
(allow file-read* file-write* network* (subpath (param "TMPDIR")))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
"""
_NETWORK_PROFILE = """\
(allow system-socket)
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup
  (global-name "com.apple.trustd.agent")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration"))
"""
_OPERATIONS = frozendict(
    {
        PathAccess.NONE: "(deny file-read-data file-write* {0})",
        PathAccess.READ: "(deny file-write* {0})\n(allow file-read* file-read-data {0})",
        PathAccess.WRITE: "(allow file-read* file-read-data file-write* network* {0})",
    }
)
# `$1` is the profile, and the remaining arguments are the command.
_SCRIPT = """\
TMPDIR=$(mktemp -d /private/tmp/relook-XXXXXX) || exit 126
export TMPDIR
trap 'rm -rf "$TMPDIR"' EXIT
/usr/bin/sandbox-exec -D "TMPDIR=$TMPDIR" -p "$@"
"""


class Seatbelt(SandboxBackend):
    name = "sandbox-exec"
    fix = "run relook outside any other sandbox, since macOS does not nest them"

    @override
    def wrap_argv(self, argv: Sequence[str], policy: SandboxPolicy) -> list[str]:
        return ["/bin/sh", "-c", _SCRIPT, "sandbox", build_profile(policy), *argv]


def build_profile(policy: SandboxPolicy) -> str:
    lines = [_BASE_PROFILE, _NETWORK_PROFILE if policy.allows_network else ""]
    for path, access in policy.list_rules():
        path_filter = f"(subpath {json.dumps(str(path), ensure_ascii=False)})"
        lines.append(_OPERATIONS[access].format(path_filter))
    # Imports list the checkout's directories, and `getcwd` lists those above the tree.
    lines.append("(allow file-read-data (vnode-type DIRECTORY))")
    return "\n".join(lines)
