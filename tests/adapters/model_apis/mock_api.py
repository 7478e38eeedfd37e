"""A loopback server for the vendors' SDKs, which counts each request's tokens as its words."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.adapters.agent_clis import api_formats
from tests.adapters.agent_clis.mock_model import ModelRequest, format_server_sent_event

MODELS_BY_API = frozendict(
    {
        "openai": "gpt-4.1",
        "openai-responses": "gpt-5",
        "anthropic": "claude-sonnet-4-5",
        "google": "gemini-2.5-pro",
    }
)
INPUT_TOKEN_KEYS = ("input_tokens", "prompt_tokens", "promptTokenCount")


@dataclass(frozen=True)
class ApiRequest(ModelRequest):
    key: str
    headers: str


class MockApi(ThreadingHTTPServer):
    """`responder` maps an `ApiRequest` to a `MockResponse`, or to None to disconnect."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.requests = []
        self.responder = None
        self.metadata_status = 200  # The response to each GET.
        self.max_input_tokens = 1_000_000  # It silently truncates a request to this.
        self.rewrite_events = list  # It is applied to the events of each response.

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def base_url(self):
        return f"http://127.0.0.1:{self.server_port}"

    def set_responses(self, *responses):
        """Send `responses` in order, and then repeat the last. Forgets the earlier requests."""
        self.requests = []
        self.responder = lambda _: responses[min(len(self.requests), len(responses)) - 1]


class _RequestHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):  # A killed worker disconnects.
            super().handle()

    def do_GET(self):
        self._send_body(self.server.metadata_status, "{}")

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        path = self.path.partition("?")[0]
        model = body.get("model") or path.rpartition("/")[2].partition(":")[0]
        key = self.headers["x-api-key"] or self.headers["x-goog-api-key"]
        key = key or self.headers["authorization"].removeprefix("Bearer ")
        self.server.requests.append(request := ApiRequest("", model, body, key, str(self.headers)))
        if (response := self.server.responder(request)) is None:
            return
        if response.status != 200:
            error = json.dumps({"type": "error", "error": response.error})
            self._send_body(response.status, error, response.headers)
            return
        encode = next(item for suffix, item in _ENCODERS.items() if path.endswith(suffix))
        # Call ids are unique within a conversation, and the same when a request is repeated.
        events = encode(response, response.model or model, request.tool_call_count)
        events = self.server.rewrite_events(events)
        token_count = min(100 + len(request.text.split()), self.server.max_input_tokens)
        stream = "".join(
            format_server_sent_event(_replace_input_tokens(event, token_count)) for event in events
        )
        self._send_body(200, stream, {"content-type": "text/event-stream"})

    def _send_body(self, status, text, headers=()):
        self.send_response(status)
        for name, value in ({"content-type": "application/json"} | dict(headers)).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())


def _encode_responses_with_deltas(response, model, request_number):
    """The SDK builds a response from its deltas, which Codex does not need."""
    created, done, final = api_formats.encode_openai_responses(response, model, request_number)
    item = done["item"]
    location = {"output_index": 0, "item_id": item["id"], "content_index": 0}
    yield created
    if response.tool_name:
        yield {"type": "response.output_item.added", **location, "item": item | {"arguments": ""}}
        delta = item["arguments"]
        yield {"type": "response.function_call_arguments.delta", **location, "delta": delta}
    else:
        yield {"type": "response.output_item.added", **location, "item": item | {"content": []}}
        yield {"type": "response.output_text.delta", **location, "delta": response.text}
    yield done
    status = final["type"].removeprefix("response.")
    yield final | {"response": final["response"] | {"status": status, "output": [item]}}


def _replace_input_tokens(node, token_count):
    if not isinstance(node, dict):
        return node
    return {
        key: token_count if key in INPUT_TOKEN_KEYS else _replace_input_tokens(value, token_count)
        for key, value in node.items()
    }


_ENCODERS = api_formats.ENCODERS_BY_PATH_SUFFIX | {"/responses": _encode_responses_with_deltas}
