"""A ten-turn task for a real CLI, which a kill or a rate limit interrupts at its ninth turn."""

import threading
import time
from contextlib import suppress

import psutil

from tests.adapters.agent_clis import mock_responses as responses
from tests.adapters.agent_clis.mock_model import MockResponse

TURN_COUNT = 10
INTERRUPTED_TURN = 9
# Claude and Copilot save a transcript in batches, which only a model with no latency can outrun.
KILL_DELAY_SECONDS = 1.0
REPLY = {"summary": "Done.", "blocked": None}


class InterruptedTask:
    """A responder that plays `tool_calls` and then `reply`, and interrupts one request.

    `interrupt` is called for the first request of `INTERRUPTED_TURN`, and for each later one until
    `allow_progress` is called. It returns the response.
    """

    def __init__(self, tool_calls, reply, interrupt):
        assert len(tool_calls) == TURN_COUNT - 1
        self.was_interrupted = threading.Event()
        self.served_turns = []
        self._script = [*tool_calls, reply]
        self._interrupt = interrupt

    def __call__(self, request):
        turn = min(request.tool_call_count + 1, TURN_COUNT)
        if turn == INTERRUPTED_TURN and self._interrupt:
            response = self._interrupt(request)
            self.was_interrupted.set()
            return response
        self.served_turns.append(turn)
        return self._script[turn - 1]

    def allow_progress(self):
        self._interrupt = None

    def count_repeated_turns(self):
        """Return the number of requests beyond `TURN_COUNT`, including the interrupted one."""
        return len(self.served_turns) + self.was_interrupted.is_set() - TURN_COUNT


def kill_descendants(request):
    """Kill every process that this one has started, as a power cut would."""
    time.sleep(KILL_DELAY_SECONDS)
    processes = psutil.Process().children(recursive=True)
    for send_signal in (psutil.Process.suspend, psutil.Process.kill):  # So that none can react.
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                send_signal(process)
    return responses.build_overload_error(request.cli)


def build_usage_limit(request):
    """Return a limit that resets after a second, and that Claude does not retry."""
    error = {"type": "rate_limit_error", "message": "Usage limit reached. Try again in 1s."}
    return MockResponse(status=429, error=error, headers={"x-should-retry": "false"})


def build_long_limit(request):
    if request.cli == "gemini":
        return responses.build_google_quota_error(3600)
    return responses.build_rate_limit_error(request.cli, 3600)
