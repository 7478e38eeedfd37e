"""The provider interface: build a command for a request, and parse the worker's output."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from relook.adapters.process.activity import stays_idle
from relook.adapters.process.attempt_directory import AttemptDirectory
from relook.adapters.providers.transcripts import TranscriptStore
from relook.adapters.sandbox.policy import SandboxPolicy
from relook.adapters.sandbox.settings import SandboxSettings
from relook.engine.failures import Failure
from relook.engine.ports import Command, ExitReason, ProcessExit
from relook.engine.usage import Usage

EXIT_GRACE_SECONDS = 5.0  # How long a worker may keep running after its final reply.
IDLE_CONFIRMATION_SECONDS = 2.0  # A CLI reports a reply shortly after its connection closes.
# The reasons for which relook itself terminates a worker. An earlier final reply remains valid.
TERMINATION_REASONS = (ExitReason.CANCELLED, ExitReason.TIMEOUT, ExitReason.STALL)
SCHEMA_INSTRUCTION = b"\n\nEnd your reply with one JSON object that fits this JSON Schema:\n\n"
COMMAND_VARIABLE = "RELOOK_COMMAND"


class Access(StrEnum):
    """What a worker may do in its working tree."""

    READ = "read"
    RUN = "run"  # May run commands, in a scratch copy.
    EDIT = "edit"


@dataclass(frozen=True)
class Conversation:
    """A conversation that the provider must save after each turn, so that it can be continued."""

    id: str  # A UUID, unless the provider reported another as `ProviderOutput.conversation_id`.
    store: TranscriptStore
    is_continued: bool = False  # If so, the prompt is the next message of the saved transcript.


@dataclass(frozen=True)
class ProviderRequest:
    """The input of one attempt. `directory` already contains the prompt, task and schema."""

    role: str
    access: Access
    cwd: Path
    directory: AttemptDirectory
    env: Mapping[str, str]  # The base environment: the driver's, adjusted for `cwd`.
    # A sandboxed shell must not write to these paths, except under `cwd`.
    protected_paths: Sequence[Path] = ()
    unconfined: bool = False
    sandbox_policy: SandboxPolicy | None = None  # The paths that it may read. None is all.
    passed_names: Sequence[str] = ()  # Patterns for further variables that its commands get.
    conversation: Conversation | None = None  # None if no transcript is needed.
    # Runs the command line in the variable `COMMAND_VARIABLE`, confined as a check is. It is set if
    # the provider has `needs_shell_command`, and a shell with this access.
    shell_command: Command | None = None
    max_cost_usd: float | None = None  # What remains of the run's usd budget, if it has one.

    def build_prompt_with_schema(self) -> bytes:
        """Return the prompt followed by the schema, for a worker that has no schema option."""
        return (
            self.directory.prompt.read_bytes()
            + SCHEMA_INSTRUCTION
            + self.directory.schema.read_bytes()
        )


@dataclass(frozen=True)
class ExecutedCommand:
    """A shell command that the provider's event stream shows the worker running."""

    command: str
    exit_code: int | None
    output: str  # The tail only.


@dataclass(frozen=True)
class FileRead:
    """The lines that one call of a read tool returned, which may be fewer than were requested."""

    path: str  # As the worker spelled it: absolute or relative.
    first_line: int = 1
    last_line: int | None = None  # None is the end of the file, and 0 means that none returned.


@dataclass(frozen=True)
class ProviderOutput:
    """The parsed output of an attempt. After the exit, either `reply` or `failure` is set."""

    reply: dict[str, Any] | None = None
    failure: Failure | None = None
    usage: Usage = field(default_factory=Usage)
    commands: Sequence[ExecutedCommand] | None = None  # None if there is no event stream.
    file_reads: Sequence[FileRead] | None = None  # None if the events do not report them.
    search_patterns: Sequence[str] = ()  # The regexes that it gave to a search tool.
    dependencies: Sequence[str] | None = None  # The paths that a program declares, if it does.
    # While the worker runs: the output is final if it writes nothing for this long.
    idle_timeout_seconds: float | None = None
    may_have_retried: bool = False  # If so, a silent worker may be waiting for the model.
    partial_reply: dict[str, Any] | None = None  # The complete findings of a malformed reply.
    has_model_output: bool = False  # If not, the attempt added nothing to its conversation.
    conversation_id: str | None = None  # Set by a provider that chooses the id itself.


@dataclass(frozen=True)
class Installation:
    """The state of a provider's program on this machine. None means unknown."""

    installed: bool = True
    version: str | None = None
    tested_version: str | None = None
    logged_in: bool | None = None
    api_keys: Sequence[str] = ()  # Names of the API key variables that it receives and may bill.
    sandbox_works: bool | None = None


@dataclass(frozen=True)
class Preflight:
    """The result of checking a provider without calling a model."""

    errors: Sequence[str] = ()  # Each prevents a run, and names its fix.
    notes: Sequence[str] = ()  # Printed in the banner.
    installation: Installation = Installation()


class Provider(ABC):
    """A program that performs tasks: an agent CLI, a user's command, or a static analyzer."""

    name: str
    model: str | None
    family: str | None  # None means unknown, which never counts as different from another family.
    confines_readers: bool  # With READ access it cannot write, so readers can share a snapshot.
    reports_cost: bool  # In its output, or through a price in the config.
    # The usage of an attempt that continues a conversation includes that of the earlier attempts.
    reports_cumulative_usage: bool = False
    has_effort_option: bool = False  # It applies the `effort` setting.
    is_agent: bool = True  # False for static analysis.
    restricts_reads: bool = False  # It applies `ProviderRequest.sandbox_policy`.
    needs_shell_command: bool = False  # It has no sandbox of its own.
    reports_all_reads: bool = False  # Only a command can read a file that its events omit.
    uses_relative_paths: bool = False  # Its conversations can continue in a tree that has moved.
    hidden_paths: tuple[str, ...] = ()  # Excluded from its tree, because it would execute them.
    # Gitignore patterns for the files that the program itself creates in its tree.
    generated_file_patterns: tuple[str, ...] = ()

    @abstractmethod
    def build_command(self, request: ProviderRequest) -> Command:
        """Return the command that runs `request`. May write files to `request.directory`."""

    @abstractmethod
    def parse_output(
        self, directory: AttemptDirectory, process_exit: ProcessExit | None
    ) -> ProviderOutput:
        """Parse the worker's output so far. `process_exit` is None while the worker runs.

        Malformed output is returned as `ProviderOutput.failure`, never raised.
        """

    @abstractmethod
    def run_preflight(self, access: Access, unconfined: bool) -> Preflight:
        """Check whether the provider can run with `access`, without calling a model."""

    def get_transcript_store(self, private_directory: Path) -> TranscriptStore | None:
        """Return where it saves a new conversation, or None if it cannot continue one.

        `private_directory` is for a `PrivateStore`, which the executor creates.
        """
        return None

    def has_final_output(self, directory: AttemptDirectory, output: ProviderOutput) -> bool:
        """Return whether a running worker's `output` is final, so that it can be terminated."""
        if (
            output.idle_timeout_seconds is None
            or directory.get_idle_seconds() < output.idle_timeout_seconds
        ):
            return False
        return not output.may_have_retried or stays_idle(directory, IDLE_CONFIRMATION_SECONDS)

    def has_shell(self, access: Access, unconfined: bool) -> bool:
        """Return whether a worker with `access` can run commands."""
        return access is not Access.READ  # A user-defined command runs without a sandbox.

    def isolates_network(self, sandbox: SandboxSettings | None) -> bool:
        """Return whether the commands of concurrent workers cannot compete for a port.

        `sandbox` has the settings of relook's own sandbox, and is None in an unconfined run.
        """
        return False

    def can_write_outside_tree(self) -> bool:
        """Return whether the user's settings may allow writes outside the working tree.

        `ProviderRequest.protected_paths` is not writable in either case.
        """
        return False

    def get_skip_reason(self, path: str) -> str | None:
        """Return why this provider cannot review `path`, or None if it can."""
        return None
