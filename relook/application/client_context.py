"""The values of a client that its operations use in place of process-wide state."""

from dataclasses import dataclass
from pathlib import Path

from relook.adapters.git.runner import find_repository_root
from relook.application.messages import Message, MessageKind, MessageListener
from relook.application.state_directory import StateDirectory
from relook.engine.errors import RelookError


@dataclass(frozen=True)
class ClientContext:
    working_directory: Path  # Absolute. Relative paths in options resolve against it.
    state_directory: StateDirectory
    config_path: Path | None  # None selects a stored run's file, or else the platform's default.
    on_message: MessageListener | None

    def find_repository(self) -> Path:
        """Return the root of the working directory's checkout, or else that directory itself."""
        return find_repository_root(self.working_directory) or self.working_directory

    def send_message(self, kind: MessageKind, text: str) -> None:
        if self.on_message:
            self.on_message(Message(kind, text))

    def send_note(self, text: str) -> None:
        self.send_message(MessageKind.NOTE, text)

    def send_warning(self, error: RelookError) -> None:
        self.send_message(MessageKind.WARNING, error.format_message())
