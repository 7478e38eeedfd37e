"""A loopback model server for real agent CLIs, whose responses each test scripts."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.adapters.agent_clis import api_formats


@dataclass(frozen=True)
class MockResponse:
    """One turn of the model: text, a tool call or an HTTP error."""

    text: str = ""
    tool_name: str = ""
    tool_input: dict | str = field(default_factory=dict)  # A string for a freeform tool.
    status: int = 200
    error: dict = field(default_factory=dict)
    headers: dict = field(default_factory=dict)
    is_truncated: bool = False  # The response stops at the output token limit.
    is_refusal: bool = False  # A safety filter stops the response.
    model: str = ""  # If set, reported instead of the requested model.


@dataclass(frozen=True)
class ModelRequest:
    """One API request from `cli`, with the whole conversation so far."""

    cli: str
    model: str
    body: dict

    @property
    def messages(self):
        return self.body.get("messages") or self.body.get("input") or self.body["contents"]

    @property
    def text(self):
        """All the text of the conversation: the prompt and the tool results."""
        return "\n".join(node for node in _walk_json(self.messages) if isinstance(node, str))

    @property
    def tool_call_count(self):
        """The number of completed tool calls in the conversation, so that scripts are stateless."""
        return sum(map(_is_tool_result, _walk_json(self.messages)))

    def select_response(self, responses):
        """Return the item of `responses` at index `tool_call_count`, or else the last one."""
        return responses[min(self.tool_call_count, len(responses) - 1)]


class MockModel(ThreadingHTTPServer):
    """The server. Set `responder` to a function from a `ModelRequest` to a `MockResponse`.

    The function runs in a thread for each request, and may block.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.requests = []
        self.upgrade_status = 426  # The response to a WebSocket upgrade.
        self.set_responses(MockResponse(text="The test set no response."))

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def get_base_url(self, cli):
        return f"http://127.0.0.1:{self.server_port}/{cli}"

    def set_responses(self, *responses):
        """Send `responses` to every conversation, one after each tool call. The last repeats."""
        self.responder = lambda request: request.select_response(responses)


class _RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):  # A cancelled CLI disconnects.
            super().handle()

    def do_GET(self):
        self._send_body(self.server.upgrade_status if "upgrade" in self.headers else 404, "{}")

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        path = self.path.partition("?")[0]
        encoder = _find_encoder(path)
        if encoder is None:
            self.do_GET()
            return
        model = body.get("model") or path.rpartition("/")[2].partition(":")[0]
        request = ModelRequest(path.split("/")[1], model, body)
        response = MockResponse(text="A title.")  # For auxiliary requests, which offer no tools.
        if body.get("tools") or encoder is api_formats.encode_openai_responses:
            self.server.requests.append(request)
            response = self.server.responder(request)
        if response.status != 200:
            error = json.dumps({"type": "error", "error": response.error})
            self._send_body(response.status, error, response.headers)
            return
        events = list(encoder(response, response.model or model, len(self.server.requests)))
        if path.endswith(":generateContent"):
            self._send_body(200, json.dumps(events[0]))
            return
        stream = "".join(map(format_server_sent_event, events))
        if encoder is api_formats.encode_openai_chat:
            stream += "data: [DONE]\n\n"
        self._send_body(200, stream, {"content-type": "text/event-stream", **response.headers})

    def _send_body(self, status, text, headers=()):
        data = text.encode()
        self.send_response(status)
        default_headers = {"content-type": "application/json", "content-length": len(data)}
        for name, value in (default_headers | {"connection": "close"} | dict(headers)).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)


def _find_encoder(path):
    encoders = api_formats.ENCODERS_BY_PATH_SUFFIX
    return next((encoders[suffix] for suffix in encoders if path.endswith(suffix)), None)


def format_server_sent_event(event):
    event_line = f"event: {event['type']}\n" if "type" in event else ""
    return f"{event_line}data: {json.dumps(event)}\n\n"


def _walk_json(node):
    yield node
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _walk_json(child)


def _is_tool_result(node):
    return isinstance(node, dict) and (
        node.get("type") in ("tool_result", "function_call_output", "custom_tool_call_output")
        or node.get("role") == "tool"
        or "functionResponse" in node
    )
