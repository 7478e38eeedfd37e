"""Roll back a change to the user's checkout on an exception or a termination signal."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from relook.adapters.git.runner import GitError
from relook.engine.errors import InvalidRequestError

_TERMINATION_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_DEFAULT_HANDLERS = (signal.SIG_DFL, signal.default_int_handler)


@contextmanager
def roll_back_on_error(roll_back: Callable[[], str]) -> Iterator[None]:
    """Call `roll_back` on any exception or termination signal. It describes the resulting state.

    An expected exception is re-raised as `InvalidRequestError`. A signal takes its default action
    after the rollback, unless the program ignores it or has its own handler.
    """
    received_signals: list[int] = []
    is_interruptible = True

    def handle_signal(signal_number: int, _frame: FrameType | None) -> None:
        nonlocal is_interruptible
        received_signals.append(signal_number)
        if is_interruptible:
            is_interruptible = False
            raise SystemExit(128 + signal_number)

    is_main_thread = threading.current_thread() is threading.main_thread()
    previous_handlers = {
        signal_number: signal.signal(signal_number, handle_signal)
        for signal_number in _TERMINATION_SIGNALS
        if is_main_thread and signal.getsignal(signal_number) in _DEFAULT_HANDLERS
    }
    try:
        yield
        is_interruptible = False
    except BaseException as error:
        is_interruptible = False
        try:
            state = roll_back()
        except (GitError, OSError) as rollback_error:
            state = f"The rollback failed, so apply again to finish ({rollback_error})."
        if isinstance(error, InvalidRequestError | GitError | OSError):
            code = "file-write-failed" if isinstance(error, OSError) else error.code
            raise InvalidRequestError(f"{state} {error}", code=code) from None
        raise
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
        if received_signals:
            signal.raise_signal(received_signals[0])
