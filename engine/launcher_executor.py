"""The executor of `Process` jobs: it runs a local command through a `Launcher`."""

from collections.abc import Callable
from dataclasses import dataclass, field

from relook.engine.ports import Command, Launcher, ProcessExit
from relook.engine.usage import Usage

# A `Process` may change files while it builds its command, so that happens only before a launch.
CommandFactory = Callable[[], Command]


@dataclass(frozen=True)
class ProcessResponse:
    process_exit: ProcessExit
    usage: Usage = field(default_factory=Usage)


class LauncherExecutor:
    """An `AttemptExecutor` whose request builds a `Command`, and whose response is its exit."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher

    def submit_attempt(self, attempt_id: str, request: CommandFactory) -> None:
        if not self._launcher.has_started(attempt_id):
            self._launcher.start_process(attempt_id, request())

    def poll_attempt(self, attempt_id: str, timeout_seconds: float) -> ProcessResponse | None:
        process_exit = self._launcher.poll_process(attempt_id, timeout_seconds)
        return ProcessResponse(process_exit) if process_exit else None

    def cancel_attempt(self, attempt_id: str) -> None:
        self._launcher.cancel_process(attempt_id)
