"""Creates the pydantic-ai model for an endpoint. Only that vendor's SDK is imported."""

from typing import Any, cast

from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings
lazy from pydantic_ai.models.anthropic import AnthropicModel
lazy from pydantic_ai.models.google import GoogleModel
lazy from pydantic_ai.models.ollama import OllamaModel
lazy from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
lazy from pydantic_ai.providers.anthropic import AnthropicProvider
lazy from pydantic_ai.providers.google import GoogleProvider
lazy from pydantic_ai.providers.ollama import OllamaProvider
lazy from pydantic_ai.providers.openai import OpenAIProvider

from relook.adapters.providers.api.worker_config import WorkerConfig

PLACEHOLDER_KEY = "none"  # The SDKs require a key, even for a server that has none.
ANTHROPIC_MAX_OUTPUT_TOKENS = 32_000  # That API requires a limit, and it includes thinking.
ANTHROPIC_MIN_THINKING_TOKENS = 1024  # It rejects a limit that does not exceed this.


def create_model(config: WorkerConfig, key: str) -> Model[Any]:
    name, url, key = config.model, config.base_url, key or PLACEHOLDER_KEY
    match config.api:
        case "anthropic":
            return AnthropicModel(name, provider=AnthropicProvider(base_url=url, api_key=key))
        case "google":
            return GoogleModel(name, provider=GoogleProvider(base_url=url, api_key=key))
        case "ollama":
            return OllamaModel(name, provider=OllamaProvider(base_url=url, api_key=key))
        case "openai-responses":
            return OpenAIResponsesModel(name, provider=OpenAIProvider(base_url=url, api_key=key))
        case "openai":
            return OpenAIChatModel(name, provider=OpenAIProvider(base_url=url, api_key=key))


def build_model_settings(config: WorkerConfig, max_tokens: int | None) -> ModelSettings:
    """Return the settings of one request. `max_tokens` overrides the configured limit."""
    settings = ModelSettings(max_retries=0, cache=True, timeout=config.idle_timeout_seconds)
    token_limit = max_tokens or config.max_output_tokens
    if config.api == "anthropic":
        token_limit = token_limit or ANTHROPIC_MAX_OUTPUT_TOKENS
        if config.effort not in (None, "none"):
            token_limit = max(token_limit, ANTHROPIC_MIN_THINKING_TOKENS + 1)
    if token_limit:
        settings["max_tokens"] = token_limit
    if config.effort:
        settings["thinking"] = False if config.effort == "none" else config.effort
    if config.api == "openai-responses":  # By default, the service keeps the conversation.
        settings |= cast(ModelSettings, {"openai_store": False})
    if config.api in ("openai", "ollama") and config.effort:
        # pydantic-ai drops `thinking` for a model that it does not know.
        settings |= cast(ModelSettings, {"openai_reasoning_effort": config.effort})
    return settings
