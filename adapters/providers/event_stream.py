"""Parses an agent CLI's stream of JSON events into one `ProviderOutput`.

Failure kinds come from the CLI's events, stderr and exit code. The model's text goes only into
`reply_text`, so a finding that quotes a rate limit message is not mistaken for a rate limit.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from relook.adapters.process.attempt_directory import AttemptDirectory, read_tail
from relook.adapters.process.exits import classify_exit
from relook.adapters.providers.api_errors import parse_reset_time
from relook.adapters.providers.base import (
    EXIT_GRACE_SECONDS,
    TERMINATION_REASONS,
    ExecutedCommand,
    FileRead,
    ProviderOutput,
)
from relook.adapters.providers.families import are_different_families, get_model_family
from relook.adapters.providers.replies import (
    MAX_REPLY_BYTES,
    append_stderr,
    parse_last_json_object,
    parse_partial_reply,
)
from relook.adapters.providers.untrusted_json import UntrustedJson
from relook.engine.failures import Failure, Kind
from relook.engine.ports import ProcessExit
from relook.engine.usage import Usage
from relook.engine.values import replace_fields

MAX_EVENT_BYTES = 3 * MAX_REPLY_BYTES  # An event may contain the reply twice, once escaped.
MAX_COMMAND_OUTPUT_LENGTH = 2000
MAX_LOG_BYTES = 1 << 14
# A CLI that is silent and idle for this long after a rate limit is sleeping until its retry. The
# driver can wait instead, for all of the provider's workers at once and across a restart.
RATE_LIMIT_IDLE_SECONDS = 60.0
LONG_RETRY_DELAY_SECONDS = 10.0  # A CLI that announces a shorter delay is allowed to retry.
# A proxy or a token refresh can cause one 401, 403 or 404. After this many in a row, the cause is
# taken to be permanent, although the CLI might retry for minutes.
MAX_REJECTION_COUNT = 3


class EventStreamParser(ABC):
    """A single-use parser of one attempt's output.

    A subclass implements `handle_event`, and reports each event through the `record_*` methods.
    """

    def __init__(self, directory: AttemptDirectory, requested_model: str | None) -> None:
        self.directory = directory
        self.requested_model = requested_model
        self.reply_text = ""
        self.conversation_id: str | None = None  # Set it if the CLI chooses the id.
        self.usage = Usage()
        self.cache_write_tokens = 0  # Included in `usage.input_tokens`.
        self.served_models: set[str] = set()  # Empty if the CLI's events do not name them.
        self.commands: list[ExecutedCommand] = []
        self.file_reads: list[FileRead] | None = []  # None if the events do not report them.
        self.search_patterns: list[str] = []
        self.pending_tool_calls: dict[str, UntrustedJson] = {}  # By call id.
        self.is_finished = False  # The terminal event has arrived.
        self.failure: Failure | None = None  # The latest one, unless the CLI has since recovered.
        self.fatal_failure: Failure | None = None  # It invalidates any reply that follows.
        self.now = time.time()  # The exit time, if the worker has exited.
        self._retry_idle_timeout_seconds: float | None = None
        self._rejection_count = 0
        self._is_in_long_retry_delay = False
        self._has_model_output = False

    @abstractmethod
    def handle_event(self, event: UntrustedJson) -> None:
        """Update the parser's state from one line of stdout."""

    def finalize_output(self, process_exit: ProcessExit | None) -> None:
        """Add what the CLI reports outside its event stream. Called after the last event so far."""

    def parse_output(
        self, process_exit: ProcessExit | None, expected_family: str | None = None
    ) -> ProviderOutput:
        """Parse all events so far. `process_exit` is None while the worker runs.

        The attempt fails if a model of a known family other than `expected_family` responded.
        """
        if process_exit and process_exit.ended_at:
            self.now = process_exit.ended_at
        for event in self._read_events():
            self._is_in_long_retry_delay = False
            self.handle_event(event)
        self.finalize_output(process_exit)
        self._validate_family(expected_family)
        output = ProviderOutput(
            usage=self.usage,
            commands=self.commands,
            file_reads=self.file_reads,
            search_patterns=self.search_patterns,
            has_model_output=self._has_model_output,
            conversation_id=self.conversation_id,
        )
        if process_exit is None:
            idle_timeout_seconds = self._get_idle_timeout_seconds()
            return replace(
                output,
                idle_timeout_seconds=idle_timeout_seconds,
                may_have_retried=idle_timeout_seconds == RATE_LIMIT_IDLE_SECONDS,
            )
        try:
            return replace(output, reply=self._parse_reply(process_exit))
        except Failure as failure:
            is_bad_reply = failure.kind is Kind.BAD_REPLY
            partial_reply = parse_partial_reply(self.reply_text) if is_bad_reply else None
            return replace(output, failure=failure, partial_reply=partial_reply)

    def record_failure(self, kind: Kind, detail: str, retry_at: float | None = None) -> None:
        """Record an error that the CLI will not retry. `retry_at` defaults to one in `detail`."""
        retry_at = retry_at or parse_reset_time(detail, self.last_event_at)
        self.failure = Failure(kind, detail, retry_at)
        self.is_finished = True

    def record_retry(
        self, failure: Failure, idle_timeout_seconds: float | None = RATE_LIMIT_IDLE_SECONDS
    ) -> None:
        """Record an error that the CLI will retry.

        The worker is terminated at once if a retry cannot succeed. After a rate limit, it is
        terminated after `idle_timeout_seconds`, unless that would discard model output.
        """
        is_rejection = failure.kind in (Kind.NO_LOGIN, Kind.UNKNOWN_MODEL)
        self._rejection_count = self._rejection_count + 1 if is_rejection else 0
        if failure.kind is Kind.NO_CREDIT or self._rejection_count >= MAX_REJECTION_COUNT:
            self.failure = failure
            self._retry_idle_timeout_seconds = 0
        elif failure.kind is Kind.LIMIT:
            self.failure = failure
            self._retry_idle_timeout_seconds = (
                None if self._has_unsaved_turns() else idle_timeout_seconds
            )
        else:  # The CLI may recover from this error, and has recovered from any earlier one.
            self._clear_failure()

    def record_retry_delay(
        self, kind: Kind, detail: str, started_at: float, delay_seconds: float
    ) -> None:
        """Record that the CLI will retry `delay_seconds` after the epoch time `started_at`."""
        retry_at = started_at + delay_seconds
        is_rate_limit = kind is Kind.LIMIT
        if is_rate_limit and self.now >= retry_at:  # It has retried without another rate limit.
            self._clear_failure()
            return
        self.record_retry(Failure(kind, detail, retry_at), idle_timeout_seconds=None)
        self._is_in_long_retry_delay = (
            is_rate_limit
            and delay_seconds >= LONG_RETRY_DELAY_SECONDS
            and not self._has_unsaved_turns()
        )

    def record_model_output(self) -> None:
        """Record that the model has responded, which clears any earlier error."""
        self._clear_failure()
        self._rejection_count = 0
        self._has_model_output = True

    def record_model_substitution(self, requested_model: str, served_model: str) -> None:
        """Record that another model responded. This fails the attempt, whatever follows."""
        detail = (
            f"model {served_model} responded instead of {requested_model},"
            " and relook accepts no substitute"
        )
        self.fatal_failure = Failure(Kind.UNKNOWN_MODEL, detail)

    def record_refusal(self) -> None:
        """Record that a safety filter withheld output. This fails the attempt, whatever follows.

        The withheld output may have been a finding, which a later reply would omit.
        """
        self.fatal_failure = Failure(Kind.REFUSAL, "a safety filter stopped the model's response")

    def record_command(self, command: str, exit_code: int | None, output: str) -> None:
        output_tail = output[-MAX_COMMAND_OUTPUT_LENGTH:]
        self.commands.append(ExecutedCommand(command, exit_code, output_tail))

    def record_file_read(self, path: str, first_line: int | None, last_line: int | None) -> None:
        """Record the lines of `path` that the model received. None is the file's start or end."""
        if path and self.file_reads is not None:
            self.file_reads.append(FileRead(path, first_line or 1, last_line))

    def record_search(self, tool_input: UntrustedJson) -> None:
        """Record a call of a tool that searches the content of files for its `pattern`."""
        self.search_patterns.append(tool_input["pattern"].text)

    def add_usage(self, usage: Usage) -> None:
        """Add `usage` to the total. A field that was never reported stays None."""
        totals = {
            name: (getattr(self.usage, name) or 0) + amount
            for name, amount in usage
            if amount is not None
        }
        self.usage = replace_fields(self.usage, **totals)

    def pop_tool_call(self, call_id: UntrustedJson) -> UntrustedJson:
        """Remove and return the pending tool call with `call_id`, or an empty value if unknown."""
        return self.pending_tool_calls.pop(call_id.text, UntrustedJson())

    def read_log(self) -> str:
        """Return the last `MAX_LOG_BYTES` of the CLI's stderr."""
        return read_tail(self.directory.stderr, MAX_LOG_BYTES)

    @property
    def last_event_at(self) -> float:
        return self.directory.stdout.stat().st_mtime

    @property
    def last_log_at(self) -> float:
        return self.directory.stderr.stat().st_mtime

    def _validate_family(self, expected_family: str | None) -> None:
        for model in sorted(self.served_models):
            family = get_model_family(model)
            if are_different_families(family, expected_family) and not self.fatal_failure:
                detail = (
                    f"model {model} of family {family} responded, but the run counts this provider"
                    f" as {expected_family}; set its `model` or `family`, and start a new run"
                )
                self.fatal_failure = Failure(Kind.UNKNOWN_MODEL, detail)

    def _has_unsaved_turns(self) -> bool:
        """Return whether terminating the worker would discard turns that have been billed."""
        return self._has_model_output and not self.directory.conversation.exists()

    def _clear_failure(self) -> None:
        self.failure = None
        self._retry_idle_timeout_seconds = None

    def _read_events(self) -> Iterator[UntrustedJson]:
        if self.directory.stdout.exists():
            with self.directory.stdout.open("rb") as stream:
                while line := stream.readline(MAX_EVENT_BYTES):
                    yield UntrustedJson.parse(line)

    def _get_idle_timeout_seconds(self) -> float | None:
        if self.fatal_failure or self._is_in_long_retry_delay:
            return 0
        return EXIT_GRACE_SECONDS if self.is_finished else self._retry_idle_timeout_seconds

    def _parse_reply(self, process_exit: ProcessExit) -> dict[str, Any]:
        if reported_failure := self.fatal_failure or self.failure:
            raise reported_failure
        exit_failure = classify_exit(process_exit, self.directory)
        if exit_failure and not (self.is_finished and process_exit.reason in TERMINATION_REASONS):
            raise exit_failure
        try:
            if not self.is_finished:
                raise Failure(Kind.BAD_REPLY, "the CLI exited before its final event")
            return parse_last_json_object(self.reply_text)
        except Failure as failure:
            raise append_stderr(failure, self.directory) from None


def sum_counts(*values: UntrustedJson) -> int | None:
    """Return the sum of those `values` that are counts, or None if none is."""
    counts = [value.count for value in values if value.count is not None]
    return sum(counts) if counts else None
