"""Detects a server that silently drops input to fit its context window, as Ollama does.

The request is sent again with padding. If the server read all of it both times, its count of input
tokens grows by at least the padding. This needs no tokenizer, and nothing from the model.
"""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from pydantic_ai.messages import ModelMessage, ModelRequest

from relook.adapters.providers.api_worker.client import ModelClient
from relook.adapters.providers.api_worker.errors import ContextWindowExceeded, PromptTruncated
from relook.adapters.providers.api_worker.transcript import Transcript
from relook.engine.failures import Failure, Kind

PADDING = " 7 q" * 16
MIN_PADDING_TOKEN_COUNT = 24  # Its 32 words, less a margin for tokens that merge at its start.
PROBE_OUTPUT_TOKENS = 16  # The smallest limit that every API accepts.


async def verify_prompt_was_read(client: ModelClient, transcript: Transcript) -> None:
    """Raise `Failure` unless the server read all of the last request of a finished `transcript`."""
    if not transcript.input_token_count:
        raise Failure(
            Kind.BLOCKED,
            "the server reports no token counts, so it may have truncated the prompt; if it never"
            " does, set `check_truncation = false` in the provider's table",
        )
    messages, padding_count = _pad_messages(transcript.messages[:-1])
    try:
        response = await client.request_response(
            messages, has_tools=transcript.has_tools, max_tokens=PROBE_OUTPUT_TOKENS
        )
    except ContextWindowExceeded:
        return  # This server rejects a request that does not fit.
    added_token_count = response.usage.input_tokens - transcript.input_token_count
    if added_token_count < padding_count * MIN_PADDING_TOKEN_COUNT:
        raise PromptTruncated(transcript.input_token_count)


def _pad_messages(messages: Sequence[ModelMessage]) -> tuple[list[ModelMessage], int]:
    """Pad the prompt and the first tool result, since servers drop one of those two first."""
    padded_messages = deepcopy(list(messages))
    requests = [message for message in padded_messages if isinstance(message, ModelRequest)][:2]
    for request in requests:
        part: Any = request.parts[-1]  # A prompt or a tool result, both of which are text here.
        part.content += PADDING
    return padded_messages, len(requests)
