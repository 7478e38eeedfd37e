"""Parses the event stream of the worker protocol, which API workers and users' programs write."""

from typing import override

from relook.adapters.providers.event_stream import EventStreamParser
from relook.adapters.providers.untrusted_json import UntrustedJson
from relook.engine.failures import Kind
from relook.engine.usage import Usage

# The kinds that an `error` event can name. Any other counts as a crash.
REPORTABLE_KINDS = frozenset(
    {
        Kind.BAD_REPLY,
        Kind.BLOCKED,
        Kind.INTERRUPTED,
        Kind.LIMIT,
        Kind.NO_CREDIT,
        Kind.NO_LOGIN,
        Kind.REFUSAL,
        Kind.STALL,
        Kind.UNKNOWN_MODEL,
    }
)


class WorkerEventParser(EventStreamParser):
    """Ignores each line that is not an event, so a program may also log to stdout."""

    @override
    def handle_event(self, event: UntrustedJson) -> None:
        match event["type"].text:
            case "command":
                exit_code = event["exit_code"].count
                self.record_command(event["command"].text, exit_code, event["output"].text)
            case "read":
                first_line, last_line = event["first_line"].count, event["last_line"].count
                self.record_file_read(event["path"].text, first_line, last_line)
            case "search":
                self.record_search(event)
            case "usage":
                self._handle_usage(event)
            case "reply":
                self.reply_text = event["text"].text
                self.is_finished = True
            case "error":
                self._handle_error(event)

    def _handle_usage(self, event: UntrustedJson) -> None:
        self.record_model_output()
        self.add_usage(parse_usage(event))
        self.cache_write_tokens += event["cache_write_tokens"].count or 0
        if model := event["model"].text:
            self.served_models.add(model)

    def _handle_error(self, event: UntrustedJson) -> None:
        kind = Kind(event["kind"].text) if event["kind"].text in REPORTABLE_KINDS else Kind.CRASH
        delay_seconds = event["retry_after"].number
        retry_at = None if delay_seconds is None else self.now + delay_seconds
        self.record_failure(kind, event["message"].text or "the worker gave no message", retry_at)
        self.fatal_failure = self.fatal_failure or self.failure  # No later event withdraws it.


def parse_usage(report: UntrustedJson) -> Usage:
    """Return the usage in a `usage` event or in a program's usage file."""
    return Usage(
        input_tokens=report["input_tokens"].count,
        cached_tokens=report["cached_tokens"].count,
        output_tokens=report["output_tokens"].count,
        cost_usd=report["cost_usd"].number,
    )
