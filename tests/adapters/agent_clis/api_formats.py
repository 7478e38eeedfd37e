"""Encodes one mock response as the event stream of each vendor's API."""

import json

# The usage that every response reports.
UNCACHED_TOKENS = 100
CACHED_TOKENS = 40
OUTPUT_TOKENS = 20
INPUT_TOKENS = UNCACHED_TOKENS + CACHED_TOKENS


def encode_anthropic_messages(response, model, request_number):
    usage = {
        "input_tokens": UNCACHED_TOKENS,
        "cache_read_input_tokens": CACHED_TOKENS,
        "output_tokens": 1,
    }
    yield {
        "type": "message_start",
        "message": {
            "id": f"msg_{request_number}",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [],
            "stop_reason": None,
            "usage": usage,
        },
    }
    block = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": response.text}
    if response.tool_name:
        block = {
            "type": "tool_use",
            "id": f"toolu_{request_number}",
            "name": response.tool_name,
            "input": {},
        }
        delta = {"type": "input_json_delta", "partial_json": json.dumps(response.tool_input)}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    stop_reason = (
        "max_tokens" if response.is_truncated else "tool_use" if response.tool_name else "end_turn"
    )
    if response.is_refusal:
        stop_reason = "refusal"
    yield {"type": "content_block_stop", "index": 0}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": stop_reason},
        "usage": {"output_tokens": OUTPUT_TOKENS},
    }
    yield {"type": "message_stop"}


def encode_openai_responses(response, model, request_number):
    metadata = {"id": f"resp_{request_number}", "model": model}
    item = {
        "id": f"item_{request_number}",
        "call_id": f"call_{request_number}",
        "name": response.tool_name,
    }
    if not response.tool_name:
        item = {
            "id": f"item_{request_number}",
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": response.text}],
        }
    elif isinstance(response.tool_input, str):
        item |= {"type": "custom_tool_call", "input": response.tool_input}
    else:
        item |= {"type": "function_call", "arguments": json.dumps(response.tool_input)}
    yield {"type": "response.created", "response": metadata}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    if response.is_truncated or response.is_refusal:
        reason = "content_filter" if response.is_refusal else "max_output_tokens"
        yield {
            "type": "response.incomplete",
            "response": metadata | {"incomplete_details": {"reason": reason}},
        }
    else:
        yield {
            "type": "response.completed",
            "response": metadata
            | {
                "output": [item],
                "usage": {
                    "input_tokens": INPUT_TOKENS,
                    "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
                    "output_tokens": OUTPUT_TOKENS,
                    "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
                },
            },
        }


def encode_openai_chat(response, model, request_number):
    metadata = {
        "id": f"chat_{request_number}",
        "object": "chat.completion.chunk",
        "created": 0,
        "model": model,
    }
    delta = {"role": "assistant", "content": response.text}
    if response.tool_name:
        delta["tool_calls"] = [
            {
                "index": 0,
                "id": f"call_{request_number}",
                "type": "function",
                "function": {
                    "name": response.tool_name,
                    "arguments": json.dumps(response.tool_input),
                },
            }
        ]
    yield metadata | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    stop_reason = (
        "length" if response.is_truncated else "tool_calls" if response.tool_name else "stop"
    )
    if response.is_refusal:
        stop_reason = "content_filter"
    yield metadata | {
        "choices": [{"index": 0, "delta": {}, "finish_reason": stop_reason}],
        "usage": {
            "prompt_tokens": INPUT_TOKENS,
            "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    }


def encode_gemini(response, model, request_number):
    part = (
        {"functionCall": {"name": response.tool_name, "args": response.tool_input}}
        if response.tool_name
        else {"text": response.text}
    )
    candidate = {"index": 0, "content": {"role": "model", "parts": [part]}}
    candidate["finishReason"] = "MAX_TOKENS" if response.is_truncated else "STOP"
    if response.is_refusal:
        candidate["finishReason"] = "SAFETY"
    yield {
        "responseId": f"r{request_number}",
        "modelVersion": model,
        "candidates": [candidate],
        "usageMetadata": {
            "promptTokenCount": INPUT_TOKENS,
            "cachedContentTokenCount": CACHED_TOKENS,
            "candidatesTokenCount": OUTPUT_TOKENS,
            "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    }


ENCODERS_BY_PATH_SUFFIX = {
    "/messages": encode_anthropic_messages,
    "/responses": encode_openai_responses,
    "/chat/completions": encode_openai_chat,
    ":streamGenerateContent": encode_gemini,
    ":generateContent": encode_gemini,
}
