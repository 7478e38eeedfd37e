"""The host's own settings, and the limits that they put on what a driver can request."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from relook.adapters.cluster.messages import IDENTIFIER_PATTERN, RunManifest, WorkOrder
from relook.adapters.cluster.trees import find_setup_tree
from relook.adapters.executors.messages import (
    AgentRequest,
    AttemptRequest,
    CommandRequest,
    get_tree_name,
)
from relook.adapters.git import storage
from relook.adapters.providers.settings import ProviderSettings
from relook.adapters.sandbox.settings import SandboxSettings
from relook.engine.errors import InfrastructureError

_OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_GIT_FILE_NAME = re.compile(
    r"config|info/(attributes|exclude)|packed-refs|shallow|refs/remotes/([^./][^/]*/)+HEAD"
)
# The sandbox's own process gets these too, so one like LD_PRELOAD would escape it.
_COMMAND_VARIABLE_PREFIX = "REVIEW_"


@dataclass(frozen=True)
class HostPolicy:
    providers: Mapping[str, ProviderSettings]
    sandbox: SandboxSettings
    allows_unconfined: bool
    withheld_tokens: Collection[str]  # Secrets in the host's environment that no attempt gets.

    def validate_order(self, order: WorkOrder, manifest: RunManifest) -> None:
        """Raise `InfrastructureError` if `order` needs what this host does not allow."""
        request = order.request
        is_unconfined = isinstance(request, AgentRequest) and request.is_unconfined
        if (is_unconfined or manifest.is_unconfined) and not self.allows_unconfined:
            raise InfrastructureError(
                "the run is --unconfined, and this host was not started with --allow-unconfined",
                code="host-forbids-unconfined",
            )
        _validate_request(request)
        if setup := order.setup:
            _validate_request(setup.request)
            if not setup.request.is_setup or setup.request.tree_name != find_setup_tree(request):
                raise make_order_error(f"a `setup` for the tree {get_tree_name(request)}")
        for commit in (manifest.target.base, manifest.target.head):
            _require_match(_OBJECT_ID, commit, "commit")
        for name in manifest.git_files:
            _require_match(_GIT_FILE_NAME, name, "git file")
        # Other settings, such as a filter, would make git run a command outside the sandbox.
        for line in manifest.git_files.get("config", "").splitlines():
            _require_match(storage.CONFIG_LINE, line, "git setting")


def _validate_request(request: AttemptRequest) -> None:
    _require_match(_OBJECT_ID, request.commit, "commit")
    _require_match(IDENTIFIER_PATTERN, get_tree_name(request), "tree name")
    if isinstance(request, AgentRequest) and request.interrupted_attempt_id:
        _require_match(IDENTIFIER_PATTERN, request.interrupted_attempt_id, "attempt id")
    if isinstance(request, CommandRequest):
        for name in request.variables:
            _require_match(rf"{_COMMAND_VARIABLE_PREFIX}\w+", name, "variable")


def _require_match(pattern: str | re.Pattern[str], value: str, description: str) -> None:
    if not re.fullmatch(pattern, value):
        raise make_order_error(f"the {description} {value!r}")


def make_order_error(subject: str) -> InfrastructureError:
    return InfrastructureError(f"this host does not accept {subject}", code="host-rejected-order")
