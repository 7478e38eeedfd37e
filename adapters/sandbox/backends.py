"""Selects the first sandbox backend that starts on this machine."""

import os
import sys
from functools import cache
from pathlib import Path

from relook.adapters.process.probes import ProbeResult, run_probe
from relook.adapters.sandbox.bubblewrap import Bubblewrap
from relook.adapters.sandbox.landlock import Landlock
from relook.adapters.sandbox.policy import PathAccess, SandboxBackend
from relook.adapters.sandbox.policy_builder import PolicyBuilder
from relook.adapters.sandbox.seatbelt import Seatbelt
from relook.adapters.sandbox.settings import SandboxSettings
from relook.adapters.sandbox.toolchains import SYSTEM_PATHS
from relook.engine.errors import InfrastructureError

_PROBE_TIMEOUT_SECONDS = 60
_NETWORK_NAMESPACE_LINK = "/proc/self/ns/net"


@cache
def select_backend(name: str | None) -> SandboxBackend:
    """Return the backend `name`, or else the first of this platform that starts.

    Raises `InfrastructureError` if none starts.
    """
    backends = [Seatbelt()] if sys.platform == "darwin" else [Bubblewrap(), Landlock()]
    errors = []
    for backend in (backend for backend in backends if name in (None, backend.name)):
        if not (error := _find_start_error(backend)):
            return backend
        errors.append(f"{backend.name}: {error}; {backend.fix}")
    causes = ". ".join(errors) or f"it has no {name}"
    raise InfrastructureError(
        f"no sandbox for checks starts on this machine ({causes})."
        " To run checks without one, start a new run with --unconfined",
        code="sandbox-unavailable",
    )


def has_network_namespace(settings: SandboxSettings) -> bool:
    """Return whether each command that is sandboxed with `settings` gets a network namespace."""
    if settings.network or sys.platform != "linux":
        return False
    try:
        backend = select_backend(settings.backend)
    except InfrastructureError:
        return False
    # Landlock also starts where user namespaces are denied, so only a probe can tell.
    result = _run_sandboxed_probe(backend, f"readlink {_NETWORK_NAMESPACE_LINK}")
    return result.succeeded and result.stdout.strip() != os.readlink(_NETWORK_NAMESPACE_LINK)


def _find_start_error(backend: SandboxBackend) -> str | None:
    result = _run_sandboxed_probe(backend, ":")
    return None if result.succeeded else result.error_message


def _run_sandboxed_probe(backend: SandboxBackend, command: str) -> ProbeResult:
    builder = PolicyBuilder()
    builder.add_rules(SYSTEM_PATHS, PathAccess.READ)
    policy = builder.build_policy(Path("/usr"), Path("/nonexistent"), allows_network=False)
    argv = backend.wrap_argv(["/bin/sh", "-c", command], policy)
    return run_probe(argv, os.environ, _PROBE_TIMEOUT_SECONDS)
