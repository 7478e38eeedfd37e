"""The callbacks and controls of a driver that runs in the caller's thread."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

lazy from relook.application.questions import PendingQuestion
lazy from relook.engine.driver import Driver
lazy from relook.engine.log import Listener


class DriverControl:
    """Stops a driver session. Its methods are safe in a signal handler and from any thread."""

    def __init__(self) -> None:
        self._driver: Driver | None = None
        self._is_drained_by_user = False
        self._is_drained_by_shutdown = False

    @property
    def is_shutdown(self) -> bool:
        """Whether a shutdown, and not the user, asked the session to stop."""
        return self._is_drained_by_shutdown and not self._is_drained_by_user

    def drain_workers(self, *, is_shutdown: bool = False) -> None:
        """Start no more workers, and let the running ones finish.

        With `is_shutdown`, `Client.resume_interrupted_runs` continues the run after a reboot.
        """
        if is_shutdown:
            self._is_drained_by_shutdown = True
        else:
            self._is_drained_by_user = True
        if self._driver:
            self._driver.drain_workers()

    def cancel_workers(self) -> None:
        """Start no more workers, and end the running ones."""
        self._is_drained_by_user = True
        if self._driver:
            self._driver.cancel_workers()

    def attach_driver(self, driver: Driver | None) -> None:
        """Forward requests to `driver`, or to none. An earlier request drains it."""
        self._driver = driver
        if driver and (self._is_drained_by_user or self._is_drained_by_shutdown):
            driver.drain_workers()


class ForegroundDriver:
    """Pass one as `foreground` to drive a run in the calling thread until the run stops.

    `on_event` receives each event of the run's log. `on_question` receives a question that the run
    waits on, and returns the answer, or None to leave the run waiting. Both are called in the
    driving thread while it holds the run's lock. An exception from either one propagates, and the
    run can then be resumed.
    """

    def __init__(
        self,
        on_event: Listener | None = None,
        on_question: Callable[[PendingQuestion], object] | None = None,
    ) -> None:
        self.on_event = on_event
        self.on_question = on_question

    def observe_session(
        self, run_path: Path, control: DriverControl
    ) -> AbstractContextManager[Listener | None]:
        """Return a context manager that encloses one driver session and gives its event listener.

        Override this to set up a progress display, or to connect `control` to signals.
        """
        return nullcontext(self.on_event)
