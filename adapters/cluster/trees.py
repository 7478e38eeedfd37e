"""What a driver and its hosts know about the working tree of a request."""

from relook.adapters.executors.messages import (
    CHECKOUT_TREE,
    AgentRequest,
    AttemptRequest,
    CheckRequest,
    get_tree_name,
)
from relook.adapters.git.conversion import list_attribute_files
from relook.adapters.git.lfs import FILTER_ATTRIBUTE
from relook.adapters.git.workspace import Workspace
from relook.adapters.providers.base import Access
from relook.engine.errors import InvalidRequestError


def find_setup_tree(request: AttemptRequest) -> str | None:
    """Return the tree whose earlier `setup` gives `request` its dependencies, if it needs any."""
    if isinstance(request, CheckRequest):  # A series has its own `setup`.
        return None
    if isinstance(request, AgentRequest) and request.access != Access.RUN:
        return CHECKOUT_TREE if request.access == Access.EDIT else None
    return get_tree_name(request)


def validate_self_contained(workspace: Workspace, commit: str) -> None:
    """Raise `InvalidRequestError` if a check of `commit` needs content that is in no bundle."""
    entries = workspace.list_files(commit)
    attributes = workspace.read_blobs(file.blob for file in list_attribute_files(entries))
    has_lfs_files = FILTER_ATTRIBUTE in b"\n".join(attributes)
    if has_lfs_files or any(entry.kind == "submodule" for entry in entries):
        raise InvalidRequestError(
            f"the repository uses {'Git LFS' if has_lfs_files else 'submodules'}, whose content"
            " hosts do not receive, so their checks would not test the real code; run without"
            " --cluster",
            code="cluster-linked-content",
        )
