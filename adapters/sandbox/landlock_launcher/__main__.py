"""The launcher's entry point. Its arguments are the policy, as JSON, and then the command."""

import json
import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
from typing import NoReturn

from relook.adapters.sandbox.landlock_launcher.broker import serve_requests
from relook.adapters.sandbox.landlock_launcher.namespace import (
    SHARED_MEMORY_PATH,
    can_create_namespaces,
    can_create_pid_namespace,
    enter_namespaces,
    enter_pid_namespace,
    get_exit_code,
)
from relook.adapters.sandbox.landlock_launcher.ruleset import (
    MIN_ABI,
    UNIX_SOCKET_ABI,
    enforce_ruleset,
    query_abi,
)
from relook.adapters.sandbox.landlock_launcher.syscall_filter import (
    ALLOW,
    ASK_PARENT,
    DENY,
    install_filter,
)
from relook.adapters.sandbox.landlock_launcher.syscalls import drop_privileges

_NOT_EXECUTABLE = 126


def main() -> NoReturn:
    """Run the command in a confined child, then remove its temporary directories."""
    policy, argv = json.loads(sys.argv[1]), sys.argv[2:]
    if (abi := query_abi()) < MIN_ABI:
        sys.exit(f"the kernel has Landlock ABI {abi}, and {MIN_ABI} is needed")
    # It is not in the run directory, because the path of a Unix socket in it must be short.
    temporary_directory = tempfile.mkdtemp(prefix="relook-", dir="/tmp")
    shared_memory_directory = tempfile.mkdtemp(prefix="relook-shm-", dir="/tmp")
    os.environ["TMPDIR"] = temporary_directory
    grants = [*policy["grants"], (temporary_directory, "write")]
    parent_channel, child_channel = socket.socketpair()
    if not (pid := os.fork()):
        try:
            _confine_process(grants, child_channel, **policy["options"])
            for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them.
                signal.signal(number, signal.SIG_DFL)
            os.execvp(argv[0], argv)
        except Exception as error:
            print(f"the sandbox did not start: {error!r}", file=sys.stderr, flush=True)
        finally:
            os._exit(_NOT_EXECUTABLE)

    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # The child gets it too, and this cleans up.
    child_channel.close()
    for listener in socket.recv_fds(parent_channel, 1, 1)[1]:
        arguments = [listener, shared_memory_directory]
        threading.Thread(target=serve_requests, args=arguments, daemon=True).start()
    exit_code = get_exit_code(os.waitpid(pid, 0)[1])
    for directory in (temporary_directory, shared_memory_directory):
        shutil.rmtree(directory, ignore_errors=True)
    os._exit(exit_code)


def _confine_process(
    grants: list[tuple[str, str]],
    channel: socket.socket,
    *,
    allows_network: bool,
    replaces_shared_memory: bool,
    can_mount_shared_memory: bool,
) -> None:
    """Use namespaces if possible, or else send `channel` the calls that the parent must answer."""
    has_namespaces = can_create_namespaces()
    mounts_shared_memory = has_namespaces and replaces_shared_memory and can_mount_shared_memory
    if has_namespaces:
        enter_namespaces(
            isolates_network=not allows_network, mounts_shared_memory=mounts_shared_memory
        )
        if can_create_pid_namespace():
            enter_pid_namespace()
    if mounts_shared_memory:
        grants = [*grants, (SHARED_MEMORY_PATH, "write")]
    ip_action = ALLOW if allows_network or has_namespaces else ASK_PARENT
    drop_privileges()
    # An older kernel would let it connect to any Unix socket, such as Docker's or an SSH agent's.
    unix_action = ALLOW if query_abi() >= UNIX_SOCKET_ABI else DENY
    enforce_ruleset(grants, denies_tcp_connect=ip_action == ASK_PARENT)
    listener = install_filter(
        {
            socket.AF_INET: ip_action,
            socket.AF_INET6: ip_action,
            socket.AF_UNIX: unix_action,
            socket.AF_NETLINK: ALLOW,
        },
        brokers_shared_memory=replaces_shared_memory and not mounts_shared_memory,
    )
    if listener is not None:
        socket.send_fds(channel, [b"."], [listener])


if __name__ == "__main__":
    main()
