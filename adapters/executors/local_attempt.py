"""The interface between the local executor and each type of request."""

from abc import ABC, abstractmethod

from relook.adapters.executors.messages import AttemptResponse
from relook.adapters.process.attempt_directory import AttemptDirectory
from relook.engine.ports import Command, ProcessExit


class LocalAttempt(ABC):
    """One request, bound to its attempt directory on this machine."""

    directory: AttemptDirectory

    @abstractmethod
    def prepare_command(self) -> Command:
        """Prepare the working tree and return the command. Never called after the launch."""

    @abstractmethod
    def build_response(self, process_exit: ProcessExit) -> AttemptResponse:
        """Read the results of the process. Repeated if the driver dies before it stores them."""

    def has_final_output(self) -> bool:
        """Return whether the running process has nothing more to write, and should be ended."""
        return False
