"""Converts the errors of pydantic-ai to relook's failure kinds."""

import re
import time
from http import HTTPStatus

from pydantic_ai import exceptions

from relook.adapters.providers.api_errors import classify_api_error, parse_reset_time
from relook.engine.failures import Failure, Kind

# The wording of llama.cpp, vLLM and Ollama, which have no error code for these conditions.
_FULL_CONTEXT = re.compile(r"exceed_context_size|context size has been exceeded|maximum context l")
_NO_TOOLS = re.compile(r"does not support tools|tools param requires|tool choice requires")
_CONTEXT_ADVICE = "give the model a larger context window, or choose another model"

_KINDS_BY_ERROR_TYPE = frozendict(
    {
        exceptions.ContentFilterError: Kind.REFUSAL,
        exceptions.ModelQuotaExceededError: Kind.NO_CREDIT,
        exceptions.ModelRateLimitError: Kind.LIMIT,
        exceptions.ModelUnavailableError: Kind.LIMIT,
        exceptions.ModelAuthenticationError: Kind.NO_LOGIN,
        exceptions.ModelNotFoundError: Kind.UNKNOWN_MODEL,
    }
)


class ContextWindowExceeded(Failure):
    def __init__(self, detail: str) -> None:
        super().__init__(Kind.BLOCKED, f"{detail}; {_CONTEXT_ADVICE}")


class PromptTruncated(Failure):
    """Removing old results is no recovery: the model may have got only part of a recorded read."""

    def __init__(self, token_count: int) -> None:
        detail = f"the server silently truncated the prompt to {token_count} tokens"
        super().__init__(Kind.BLOCKED, f"{detail}; {_CONTEXT_ADVICE}")


class ToolsUnsupported(Failure):
    def __init__(self, detail: str) -> None:
        super().__init__(Kind.BLOCKED, f"{detail}; to edit files, choose a model that calls tools")


def is_transient_error(error: BaseException) -> bool:
    """Return whether the same request may succeed at once: a server error or a lost connection."""
    if isinstance(error, exceptions.ModelTimeoutError) or getattr(error, "retry_after", None):
        return False
    transient_types = (
        exceptions.ModelServerError,
        exceptions.ModelConnectionError,
        exceptions.ModelEmptyResponseError,
    )
    return isinstance(error, transient_types) and type(convert_error(error)) is Failure


def convert_error(error: Exception) -> Failure:
    """Return the failure for an `error` of a model request."""
    message = str(error)
    is_full = isinstance(error, exceptions.ModelContextWindowExceededError)
    if is_full or _FULL_CONTEXT.search(message.lower()):
        return ContextWindowExceeded(f"the request exceeds the context window ({message})")
    if _NO_TOOLS.search(message):
        return ToolsUnsupported(message)
    now = time.time()
    delay_seconds = getattr(error, "retry_after", None)
    retry_at = parse_reset_time(message, now) if delay_seconds is None else now + delay_seconds
    kind = _classify_error(error)
    is_quota_with_reset = kind is Kind.NO_CREDIT and retry_at
    is_scheduled_outage = isinstance(error, exceptions.ModelServerError) and delay_seconds
    if is_quota_with_reset or is_scheduled_outage:
        kind = Kind.LIMIT
    return Failure(kind, message, retry_at)


def _classify_error(error: Exception) -> Kind:
    for error_type, kind in _KINDS_BY_ERROR_TYPE.items():
        if isinstance(error, error_type):
            return kind
    if isinstance(error, exceptions.ModelConnectionError):
        if error.phase == "connect":  # The service is down, which is no fault of this request.
            return Kind.LIMIT
        return Kind.STALL if isinstance(error, exceptions.ModelTimeoutError) else Kind.CRASH
    status: HTTPStatus | None = getattr(error, "status_code", None)
    return classify_api_error(status, str(error))
