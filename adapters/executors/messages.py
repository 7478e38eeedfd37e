"""The requests and responses that jobs exchange with an executor.

They are plain data that survives a round trip through JSON. They name commits, providers and
working trees, and never a local path, so an executor can be on another machine.
"""

from typing import Any, Self

from relook.adapters.providers.base import Access, ExecutedCommand, FileRead
from relook.engine.failures import Failure, Kind
from relook.engine.ports import ProcessExit
from relook.engine.usage import Usage
from relook.engine.values import Value

CHECKOUT_TREE = "checkout"  # The working tree of the editor in slot 0.
SCRATCH_TREE_PREFIX = "scratch"  # With a slot number, a tree in which workers run commands.
# Builds depend on these, and build tools refresh them as they go.
LOCK_FILE_SUFFIXES = (".lock", ".lockb", "-lock.json", "-lock.yaml", "go.sum")


class AgentRequest(Value):
    """One call of a provider, in a working tree that holds `commit`."""

    role_name: str  # Two roles can configure the same provider differently.
    provider: str
    model: str | None
    task_type: str
    access: Access
    commit: str
    slot: int  # No other running request with the same access has it.
    prompt: str
    task: dict[str, Any]
    reply_schema: str
    is_unconfined: bool = False
    hidden_paths: tuple[str, ...] = ()  # Excluded from its tree.
    # Keep the location of the user's checkout from the worker, and fail if a shared snapshot has
    # been modified, instead of resetting it.
    is_blind: bool = False
    needs_private_tree: bool = False  # Other readers may run at the same time on other commits.
    is_fallback: bool = False  # `provider` is the role's fallback.
    # The attempt whose conversation it continues, in the tree as that left it. If the executor has
    # lost either, or the rest of the request differs, it starts a new conversation in a clean tree.
    interrupted_attempt_id: str | None = None
    max_cost_usd: float | None = None  # A provider that can stop between turns stops at this cost.


class CommandRequest(Value):
    """A shell command, in the editors' working tree after a reset to `commit`."""

    commit: str
    command: str
    timeout_seconds: float
    max_output_bytes: int
    variables: dict[str, str] = {}  # Added to its environment.


class CheckRequest(Value):
    """One command of a series of checks. The commands of a series share one working tree."""

    commit: str
    command: str
    timeout_seconds: float
    max_output_bytes: int
    tree_name: str
    is_first: bool  # It starts the series.
    is_repeat: bool  # An earlier attempt may have left partial output in the tree.
    follows_rewrite: bool  # The previous command changed tracked files.
    is_setup: bool  # The files that it creates are kept for the rest of the series.
    # Commands that must be shown to import the tree's code, and not the user's checkout.
    import_checked_commands: tuple[str, ...] = ()
    # Start from an empty tree, and back up the result, so that each later worker finds it intact.
    prepares_scratch_tree: bool = False
    files: dict[str, str] = {}  # Text to write after the tree's reset, by path in the tree.
    is_optional: bool = False  # If no sandbox starts, the attempt fails, and the run continues.


AttemptRequest = AgentRequest | CommandRequest | CheckRequest


def get_tree_name(request: AttemptRequest) -> str:
    """Return the name of the request's own working tree. No two open attempts of a run share it."""
    if isinstance(request, CheckRequest):
        return request.tree_name
    if not isinstance(request, AgentRequest):
        return CHECKOUT_TREE
    if request.access == Access.EDIT:
        return f"{CHECKOUT_TREE}-{request.slot}" if request.slot else CHECKOUT_TREE
    return f"{SCRATCH_TREE_PREFIX if request.access == Access.RUN else 'reader'}-{request.slot}"


class FailureReport(Value):
    """A `Failure` as data."""

    kind: Kind
    detail: str
    retry_at: float | None = None

    @classmethod
    def from_failure(cls, failure: Failure | None) -> Self | None:
        if failure is None:
            return None
        return cls(kind=failure.kind, detail=failure.detail, retry_at=failure.retry_at)

    def to_failure(self) -> Failure:
        return Failure(self.kind, self.detail, self.retry_at)


class Edits(Value):
    """What an editor changed in its working tree."""

    tree: str  # The id of a git tree.
    excluded_paths: dict[str, str]  # Path to the reason why its change is not in `tree`.


class AttemptResponse(Value):
    process_exit: ProcessExit
    usage: Usage = Usage()
    failure: FailureReport | None = None
    modified_paths: tuple[str, ...] = ()  # The files of the commit that it changed in its tree.


class AgentResponse(AttemptResponse):
    """It has a `reply` or a `failure`. The path of the working tree appears in it as `.`.

    `commands` and `file_reads` include those of `continued_attempt_ids`, but `usage` does not.
    """

    reply: dict[str, Any] | None = None
    commands: tuple[ExecutedCommand, ...] | None = None  # None if there is no event stream.
    file_reads: tuple[FileRead, ...] = ()
    has_all_reads: bool = False  # The worker has opened no file that `file_reads` omits.
    search_patterns: tuple[str, ...] = ()  # The regexes that it gave to a search tool.
    dependencies: tuple[str, ...] | None = None  # The paths that a program declares, if it does.
    edits: Edits | None = None  # For an editor that replied.
    continued_attempt_ids: tuple[str, ...] = ()  # The earlier attempts of its conversation.
    fallback_provider: str | None = None  # The fallback that replied, if one did.

    @property
    def files_read(self) -> list[str]:
        """The paths of the files that the worker opened with a read tool."""
        return [file_read.path for file_read in self.file_reads]


class CommandResponse(AttemptResponse):
    """`failure` is set unless the command exited with 0."""

    stdout: str = ""  # The last `max_output_bytes`, as is `stderr`.
    stderr: str = ""
    output_bytes: int = 0  # The size of all that it wrote.
    was_killed: bool = False  # By a signal from outside, as in a shutdown.
    # The id of a git tree that has a check's changes to `modified_paths`, and no new file.
    rewritten_tree: str | None = None
