"""Parses the event stream of Claude Code, and estimates the costs that it omits."""

import json
import re
from typing import override

from relook.adapters.process.attempt_directory import AttemptDirectory
from relook.adapters.providers.api_errors import classify_api_error, parse_reset_time
from relook.adapters.providers.event_stream import (
    EventStreamParser,
    sum_counts,
)
from relook.adapters.providers.families import get_model_family
from relook.adapters.providers.settings import Price
from relook.adapters.providers.untrusted_json import UntrustedJson
from relook.engine.failures import Kind
from relook.engine.ports import ProcessExit
from relook.engine.usage import Usage
from relook.engine.values import replace_fields

FAMILY = "anthropic"
FAILURE_KINDS_BY_ERROR = frozendict(
    authentication_failed=Kind.NO_LOGIN,
    model_not_found=Kind.UNKNOWN_MODEL,
    rate_limit=Kind.LIMIT,
    overloaded=Kind.LIMIT,
    billing_error=Kind.NO_CREDIT,
    max_output_tokens=Kind.BAD_REPLY,
    error_max_structured_output_retries=Kind.BAD_REPLY,
)
# The list prices of each tier's current model. They estimate the cost of an attempt that ends
# before the CLI reports it. Any other Claude model is estimated at the highest price.
PRICES_BY_TIER = frozendict(
    haiku=Price(input=0.5, cached=0.05, output=2.5),
    sonnet=Price(input=2, cached=0.1, output=10),
    opus=Price(input=4, cached=0.2, output=20),
)
HIGHEST_PRICE = Price(input=8, cached=0.2, output=40)
# Two spellings of the same token counts: uncached input, cache reads, cache writes, and output.
MESSAGE_USAGE_KEYS = (
    "input_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
    "output_tokens",
)
RESULT_USAGE_KEYS = (
    "inputTokens",
    "cacheReadInputTokens",
    "cacheCreationInputTokens",
    "outputTokens",
)


class ClaudeStreamParser(EventStreamParser):
    """Parses the output of `claude --output-format=stream-json`."""

    def __init__(self, directory: AttemptDirectory, requested_model: str | None) -> None:
        super().__init__(directory, requested_model)
        # A message spans several events, each of which repeats its usage.
        self._counted_message_ids: set[str] = set()
        self._last_error = ""
        self._counted_output_tokens = 0  # Of the latest message, whose events have totals.
        self._limit_resets_at: float | None = None

    @override
    def handle_event(self, event: UntrustedJson) -> None:
        match event["type"].text, event["subtype"].text:
            case "system", subtype:
                self._handle_system_event(subtype, event)
            case "user", _ if event["refusal_retry"]:
                self.record_refusal()
            case "stream_event", _:
                self._handle_stream_event(event["event"])
            case "rate_limit_event", _:
                rate_limit = event["rate_limit_info"]
                is_rejected = rate_limit["status"].text == "rejected"
                self._limit_resets_at = rate_limit["resetsAt"].number if is_rejected else None
            case "assistant", _:
                self._last_error = event["error"].text
                self._handle_message(event["message"])
            case "user", _:
                for block in event["message"]["content"].children:
                    self._handle_tool_result(block, event["tool_use_result"])
            case "result", _:
                self._handle_result(event)

    @override
    def finalize_output(self, process_exit: ProcessExit | None) -> None:
        if any(get_model_family(model) != FAMILY for model in self.served_models):
            # The CLI applies a Claude model's price to a model that it does not know.
            self.usage = replace_fields(self.usage, cost_usd=None)
        elif self.usage.cost_usd is None and self.served_models:
            price = _get_list_price(min(self.served_models))
            cost = price.compute_cost(self.usage, self.cache_write_tokens)
            self.usage = replace_fields(self.usage, cost_usd=cost)

    def _handle_stream_event(self, event: UntrustedJson) -> None:
        match event["type"].text:
            case "message_start":
                self._handle_message(event["message"])
            case "message_delta":
                output_tokens = event["usage"]["output_tokens"].count or 0
                added_tokens = max(0, output_tokens - self._counted_output_tokens)
                self._counted_output_tokens += added_tokens
                self.add_usage(Usage(output_tokens=added_tokens))
                if event["delta"]["stop_reason"].text == "refusal":
                    self.record_refusal()

    def _handle_system_event(self, subtype: str, event: UntrustedJson) -> None:
        match subtype:
            case "init":
                self.requested_model = event["model"].text  # With any alias resolved.
            case "api_retry":
                self._handle_retry(event)
            case "thinking_tokens":
                self.record_model_output()
            case "model_fallback":
                self.record_model_substitution(
                    event["original_model"].text, event["fallback_model"].text
                )
            case _ if subtype.startswith("model_refusal"):
                self.record_refusal()

    def _handle_retry(self, event: UntrustedJson) -> None:
        status, error = event["error_status"].count, event["error"].text
        delay_seconds = (event["retry_delay_ms"].number or 0) / 1000
        kind = FAILURE_KINDS_BY_ERROR.get(error) or classify_api_error(status)
        self.record_retry_delay(kind, f"HTTP {status}, {error}", self.last_event_at, delay_seconds)

    def _handle_message(self, message: UntrustedJson) -> None:
        served_model = message["model"].text
        if served_model in ("", "<synthetic>"):  # An error report that the CLI generated.
            return
        self.record_model_output()
        self.served_models.add(served_model)
        requested_model = self.requested_model or ""
        if _normalize_model(requested_model) not in (None, _normalize_model(served_model)):
            self.record_model_substitution(requested_model, served_model)
        message_id = message["id"].text
        if message_id not in self._counted_message_ids:  # The only usage if no result arrives.
            self._counted_message_ids.add(message_id)
            self._counted_output_tokens = message["usage"]["output_tokens"].count or 0
            self._add_counts(message["usage"], MESSAGE_USAGE_KEYS)
        for block in message["content"].children:
            if block["name"].text in ("Bash", "Read"):
                self.pending_tool_calls[block["id"].text] = block["input"]
            elif block["name"].text == "Grep":
                self.record_search(block["input"])

    def _handle_tool_result(self, block: UntrustedJson, details: UntrustedJson) -> None:
        tool_input = self.pop_tool_call(block["tool_use_id"])
        command, output = tool_input["command"].text, block["content"].text
        if not block["is_error"]:
            self._handle_file_read(tool_input["file_path"].text, details["file"])
            if command:
                # Success does not imply exit code 0: the command may still be running, or be a
                # grep without a match.
                is_code_unknown = details["backgroundTaskId"] or details["returnCodeInterpretation"]
                self.record_command(command, None if is_code_unknown else 0, output)
        elif command and (code_match := re.match(r"Exit code (\d{1,3})", output)):
            # Any other error means that the command was denied and did not run.
            self.record_command(command, int(code_match[1]), output)

    def _handle_file_read(self, path: str, file: UntrustedJson) -> None:
        first_line, line_count = file["startLine"].count or 1, file["numLines"].count
        last_line = None if line_count is None else first_line + line_count - 1
        self.record_file_read(path, first_line, last_line)

    def _handle_result(self, event: UntrustedJson) -> None:
        self._handle_totals(event)
        if event["safety_stops"] or event["stop_reason"].text == "refusal":
            self.record_refusal()
        if event["is_error"]:  # `subtype` can be "success" even for an error.
            self._handle_error_result(event)
            return
        self.record_model_output()
        self.is_finished = True
        if structured_output := event["structured_output"].value:
            self.reply_text = json.dumps(structured_output, ensure_ascii=False)
        else:
            self.reply_text = event["result"].text

    def _handle_totals(self, result: UntrustedJson) -> None:
        """Replace the usage that the messages reported with the totals of `result`.

        The totals of a continued conversation include each earlier attempt that exited cleanly. So
        a continuation keeps its messages' counts, and takes their share of the total cost.
        """
        own_usage, own_cache_write_tokens = self.usage, self.cache_write_tokens
        self.usage = Usage(cost_usd=result["total_cost_usd"].number)
        self.cache_write_tokens = 0
        for model_usage in result["modelUsage"].children:  # `usage` can omit the last request.
            self._add_counts(model_usage, RESULT_USAGE_KEYS)
        if not self.directory.continuation_marker.exists():
            return
        price = _get_list_price(min(self.served_models, default=""))
        own_estimate = price.compute_cost(own_usage, own_cache_write_tokens)
        total_estimate = price.compute_cost(self.usage, self.cache_write_tokens)
        cost = None
        if own_estimate and total_estimate and self.usage.cost_usd is not None:
            cost = self.usage.cost_usd * own_estimate / total_estimate
        self.usage = replace_fields(own_usage, cost_usd=cost)
        self.cache_write_tokens = own_cache_write_tokens

    def _add_counts(self, counts: UntrustedJson, keys: tuple[str, ...]) -> None:
        uncached, cache_read, cache_write, output = (counts[key] for key in keys)
        self.cache_write_tokens += cache_write.count or 0
        self.add_usage(
            Usage(
                input_tokens=sum_counts(uncached, cache_read, cache_write),
                cached_tokens=cache_read.count,
                output_tokens=output.count,
            )
        )

    def _handle_error_result(self, event: UntrustedJson) -> None:
        detail = event["result"].text or "; ".join(error.text for error in event["errors"].children)
        kind = classify_api_error(event["api_error_status"].count, detail)
        is_limit_with_reset = kind is Kind.LIMIT and parse_reset_time(detail, self.now)
        if not is_limit_with_reset:  # A spend limit that resets is not a lack of credit.
            kind = FAILURE_KINDS_BY_ERROR.get(self._last_error or event["subtype"].text, kind)
        self.record_failure(kind, detail, self._limit_resets_at)


def _get_list_price(model: str) -> Price:
    return next((price for tier, price in PRICES_BY_TIER.items() if tier in model), HIGHEST_PRICE)


def _normalize_model(model: str) -> str | None:
    """Return a Claude model's name without cloud prefix, date or version. None for other models."""
    name_match = re.search(r"claude-[a-z0-9-]+", model.replace(".", "-"))
    return re.sub(r"(-0)?(-\d{8})?(-v\d+|-latest)?$", "", name_match[0]) if name_match else None
