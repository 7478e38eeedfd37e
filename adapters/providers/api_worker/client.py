"""Sends one request at a time to the model, and accounts for what it costs."""

import json
from collections.abc import Sequence
from typing import Self

import tenacity
from pydantic_ai.direct import model_request_stream
from pydantic_ai.exceptions import AgentRunError, ModelEmptyResponseError, UserError
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from relook.adapters.providers.api.prices import compute_list_price
from relook.adapters.providers.api.worker_config import WorkerConfig
from relook.adapters.providers.api_worker.errors import convert_error, is_transient_error
from relook.adapters.providers.api_worker.events import write_event
from relook.adapters.providers.api_worker.models import build_model_settings, create_model
from relook.engine.failures import Failure, Kind
from relook.engine.usage import Usage

# For a transient error, after which a new attempt would start the conversation again. The driver
# waits for rate limits, on behalf of all workers.
MAX_SEND_COUNT = 3
BACKOFF_SECONDS = 1.0


class ModelClient:
    """An async context manager. `reply_schema` is JSON text."""

    def __init__(
        self, config: WorkerConfig, key: str, tools: list[ToolDefinition], reply_schema: str
    ) -> None:
        self._config = config
        self._model = create_model(config, key)
        self._tools = tools
        self._reply_schema = reply_schema
        self._cost_usd = 0.0

    async def __aenter__(self) -> Self:
        await self._model.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._model.__aexit__(None, None, None)

    def validate_budget(self) -> None:
        """Raise `Failure` if the usd budget is spent. A resume then continues the conversation."""
        limit = self._config.max_cost_usd
        if limit is not None and self._cost_usd >= limit:
            raise Failure(Kind.INTERRUPTED, "the usd budget is spent")

    async def request_response(
        self, messages: Sequence[ModelMessage], *, has_tools: bool, max_tokens: int | None = None
    ) -> ModelResponse:
        """Return the model's response to `messages`, or raise `Failure`."""
        settings = build_model_settings(self._config, max_tokens)
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(is_transient_error),
            stop=tenacity.stop_after_attempt(MAX_SEND_COUNT),
            wait=tenacity.wait_exponential(multiplier=BACKOFF_SECONDS),
            reraise=True,
        )
        try:
            return await retrying(self._send_request, messages, settings, has_tools)
        except (AgentRunError, UserError) as error:
            raise convert_error(error) from error
        except Exception as error:  # An SDK raises any type for a malformed response.
            raise Failure(Kind.CRASH, f"the response could not be read: {error!r}") from error

    async def _send_request(
        self, messages: Sequence[ModelMessage], settings: ModelSettings, has_tools: bool
    ) -> ModelResponse:
        # A stream keeps the connection alive during a long response.
        async with model_request_stream(
            self._model,
            messages,
            model_settings=settings,
            model_request_parameters=self._build_parameters(has_tools),
        ) as stream:
            try:
                async for _ in stream:
                    pass
            finally:  # A response that fails midway is billed too.
                self._report_usage(response := stream.get())
        if not _is_complete(response):
            raise ModelEmptyResponseError(self._config.model, "the response stream ended early")
        return response

    def _build_parameters(self, has_tools: bool) -> ModelRequestParameters:
        if has_tools:  # On many servers, a constrained response cannot contain a tool call.
            return ModelRequestParameters(function_tools=self._tools)
        if not self._model.profile.get("supports_json_schema_output"):
            return ModelRequestParameters()
        definition = OutputObjectDefinition(json.loads(self._reply_schema), name="reply")
        return ModelRequestParameters(output_mode="native", output_object=definition)

    def _report_usage(self, response: ModelResponse) -> None:
        config, counts = self._config, response.usage
        usage = Usage()  # Unknown, which is not zero.
        if counts.input_tokens:
            usage = Usage(
                input_tokens=counts.input_tokens,
                cached_tokens=counts.cache_read_tokens,
                output_tokens=counts.output_tokens,
            )
        if config.price:
            cost_usd = config.price.compute_cost(usage, counts.cache_write_tokens)
        else:
            cost_usd = compute_list_price(
                usage,
                counts.cache_write_tokens,
                model=config.model,
                vendor=config.vendor,
                base_url=config.base_url,
            )
        self._cost_usd += cost_usd or 0
        write_event(
            "usage",
            **usage.model_dump(exclude={"cost_usd"}),
            cache_write_tokens=counts.cache_write_tokens,
            cost_usd=cost_usd,
            model=response.model_name,
        )


def get_raw_finish_reason(response: ModelResponse) -> str | None:
    """Return the finish reason of `response` as the server named it."""
    return (response.provider_details or {}).get("finish_reason")


def _is_complete(response: ModelResponse) -> bool:
    """Return whether the server sent a finish reason, or else the final chunk with the usage."""
    if response.finish_reason == "stop":  # It is also pydantic-ai's default for Chat Completions.
        return bool(get_raw_finish_reason(response) or response.usage.input_tokens)
    return bool(response.finish_reason or get_raw_finish_reason(response))
