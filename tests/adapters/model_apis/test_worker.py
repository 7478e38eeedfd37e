"""How the API worker handles each vendor's errors and limits, through the real SDKs."""

import json
import re
import time
from dataclasses import replace
from itertools import count

import pytest

from relook.adapters.providers.api.probe import probe_endpoint
from relook.adapters.providers.base import Access, FileRead
from relook.engine.failures import Kind
from tests.adapters.agent_clis import mock_responses
from tests.adapters.agent_clis.mock_model import MockResponse
from tests.adapters.model_apis.attempts import run_attempt
from tests.adapters.model_apis.mock_api import MODELS_BY_API
from tests.adapters.model_apis.scripted_model import (
    BROKEN_SOURCE,
    EDIT_CALL,
    FINDING,
    READ_CALL,
    build_reply,
)
from tests.adapters.providers.support import build_provider

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

KEY = "dummy-key-0123456789"
REPLY = build_reply(findings=[])
CLI_NAMES = frozendict(anthropic="claude", google="gemini")  # For `mock_responses`.
GOOGLE_BILLING_ERROR = {"code": 400, "status": "FAILED_PRECONDITION", "message": "Enable billing."}
FULL_CONTEXT_ERRORS = frozendict(
    anthropic={"type": "invalid_request_error", "message": "prompt is too long: 9 tokens > 8"},
    google={
        "code": 400,
        "status": "INVALID_ARGUMENT",
        "message": "The input token count (9) exceeds the maximum number of tokens allowed (8).",
    },
    openai={"code": "context_length_exceeded", "message": "Your input exceeds the context window"},
)


class WorkerRunner:
    """Runs one attempt at a time, in a tree that has `add.py`."""

    def __init__(self, directory, mock_api, worker_argv):
        self._directory, self._mock_api, self._worker_argv = directory, mock_api, worker_argv
        self._attempt_ids = count()
        self.tree = directory / "tree"
        self.tree.mkdir()
        (self.tree / "add.py").write_text(BROKEN_SOURCE + "# A comment.\n" * 50)

    def create_provider(self, api, **settings):
        model = MODELS_BY_API.get(api, "qwen3:8b")
        defaults = {"check_truncation": False, "api_key_env": "KEY", "env": {"KEY": KEY}}
        url = self._mock_api.base_url
        return build_provider("mine", api=api, base_url=url, model=model, **defaults | settings)

    def run_attempt(self, api, *responses, access=Access.READ, **settings):
        self._mock_api.set_responses(*responses)
        provider = self.create_provider(api, **settings)
        attempt_path = self._directory / str(next(self._attempt_ids))
        prompt = "Review it. " * 1000
        return run_attempt(provider, attempt_path, self.tree, prompt, access, self._worker_argv)


def test_worker_classifies_each_vendors_failures(tmp_path, mock_api, worker_argv):
    runner = WorkerRunner(tmp_path, mock_api, worker_argv)
    for api in MODELS_BY_API:
        cli = CLI_NAMES.get(api, "codex")
        rate_limit = mock_responses.build_rate_limit_error(cli, 120)
        no_credit = mock_responses.build_no_credit_error(cli)
        if api == "google":
            rate_limit = mock_responses.build_google_quota_error(120)
            no_credit = MockResponse(status=400, error=GOOGLE_BILLING_ERROR)
        error = FULL_CONTEXT_ERRORS[api.removesuffix("-responses")]
        full_context = MockResponse(status=400, error=error)
        for response, expected_kind in [
            (MockResponse(status=401, error={"message": f"Bad key {KEY}"}), Kind.NO_LOGIN),
            (mock_responses.build_unknown_model_error(cli), Kind.UNKNOWN_MODEL),
            (no_credit, Kind.NO_CREDIT),
            (mock_responses.build_overload_error(cli), Kind.LIMIT),
            (replace(REPLY, is_refusal=True), Kind.REFUSAL),
            (replace(REPLY, is_truncated=True), Kind.BAD_REPLY),
            (replace(REPLY, model="grok-4"), Kind.UNKNOWN_MODEL),
            (full_context, Kind.BLOCKED),
            (rate_limit, Kind.LIMIT),
        ]:
            failure = runner.run_attempt(api, response).failure
            assert failure, (api, response)
            assert (failure.kind, len(mock_api.requests)) == (expected_kind, 1), (api, failure)
            assert KEY not in failure.detail
        assert failure.retry_at == pytest.approx(time.time() + 120, abs=30), api

        output = runner.run_attempt(api, READ_CALL, READ_CALL, full_context, REPLY, effort="high")
        assert output.reply, (api, output.failure)
        assert [request.text.count("a - b") for request in mock_api.requests] == [0, 1, 2, 1]
        assert (output.usage.cached_tokens, output.usage.output_tokens) == (120, 60)
        body = json.dumps(mock_api.requests[0].body)
        assert ("cache_control" in body) == (api == "anthropic")
        assert re.search(r'budget_tokens|thinking_?budget|"high"', body, re.IGNORECASE), api


def test_worker_handles_limits_of_local_servers(tmp_path, mock_api, worker_argv):
    runner = WorkerRunner(tmp_path, mock_api, worker_argv)
    assert runner.run_attempt("ollama", READ_CALL, REPLY, check_truncation=None).reply
    token_count = runner.run_attempt("ollama", REPLY).usage.input_tokens
    mock_api.max_input_tokens = token_count - 10
    for responses in ([REPLY], [READ_CALL, REPLY]):
        output = runner.run_attempt("ollama", *responses, check_truncation=None)
        assert (output.reply, output.failure.kind) == (None, Kind.BLOCKED)

    no_tools = MockResponse(status=400, error={"message": "qwen3:8b does not support tools"})
    output = runner.run_attempt("ollama", no_tools, REPLY)
    assert (output.failure, output.file_reads) == (None, [FileRead("add.py")])
    assert "2\t    return a - b" in mock_api.requests[1].text
    assert mock_api.requests[1].body["response_format"]["type"] == "json_schema"
    assert runner.run_attempt("ollama", no_tools, access=Access.EDIT).failure.kind == Kind.BLOCKED

    server_error = MockResponse(status=500, error={"message": "Internal error"})
    assert runner.run_attempt("openai", server_error, None, REPLY).reply

    truncated_call = replace(EDIT_CALL, is_truncated=True)
    assert runner.run_attempt("openai", truncated_call, REPLY, access=Access.EDIT).reply
    assert "a - b" in (runner.tree / "add.py").read_text()

    truncated_text = build_reply(findings=[dict(FINDING), dict(FINDING)]).text[:-40]
    output = runner.run_attempt("openai", MockResponse(text=truncated_text, is_truncated=True))
    assert dict(FINDING) in output.partial_reply["findings"]

    for status, has_error in [(200, False), (401, True), (403, False), (404, True)]:
        mock_api.metadata_status, mock_api.requests = status, []
        probe_endpoint.cache_clear()
        preflight = runner.create_provider("ollama").run_preflight(Access.READ, unconfined=False)
        assert (bool(preflight.errors), mock_api.requests) == (has_error, [])


def remove_finish_events(events):
    pattern = r'message_(delta|stop)|response.completed|"finish_reason": "'
    for event in events:
        for candidate in event.get("candidates", ()):
            del candidate["finishReason"]
        if not re.search(pattern, json.dumps(event)):
            yield event


def replace_finish_reason(reason):
    def rewrite_events(events):
        return json.loads(re.sub('"stop"|"STOP"', f'"{reason}"', json.dumps(list(events))))

    return rewrite_events


def test_worker_accepts_no_incomplete_exchange(tmp_path, mock_api, worker_argv):
    runner = WorkerRunner(tmp_path, mock_api, worker_argv)
    for api in MODELS_BY_API:
        mock_api.rewrite_events = remove_finish_events
        # The second response ends the attempt, which saves the backoff before a third request.
        output = runner.run_attempt(api, REPLY, MockResponse(status=401))
        assert (output.reply, len(mock_api.requests)) == (None, 2), api
    for api, reason in [("google", "OTHER"), ("openai", "guardrail_intervened"), ("openai", "eos")]:
        mock_api.rewrite_events = replace_finish_reason(reason)
        assert bool(runner.run_attempt(api, REPLY).reply) == (reason == "eos"), reason
    mock_api.rewrite_events = lambda _: [
        {"candidates": KEY, "choices": KEY, "type": "message_delta"}
    ]
    for api in MODELS_BY_API:
        assert KEY not in runner.run_attempt(api, REPLY, MockResponse(status=401)).failure.detail
    mock_api.rewrite_events = list

    # The prompt fits, but the file does not. Without the file's text, the request would fit again.
    (runner.tree / "add.py").write_text("pass\n" * 1000)
    mock_api.max_input_tokens = runner.run_attempt("ollama", REPLY).usage.input_tokens + 500
    list_call = MockResponse(tool_name="list_files")
    output = runner.run_attempt("ollama", READ_CALL, list_call, REPLY, check_truncation=None)
    assert (output.reply, output.failure.kind) == (None, Kind.BLOCKED)


def test_worker_sends_only_valid_requests_without_inherited_credentials(
    tmp_path, mock_api, worker_argv, monkeypatch
):
    runner = WorkerRunner(tmp_path, mock_api, worker_argv)
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "x-gateway-key: inherited-value")
    monkeypatch.setenv("OPENAI_ORG_ID", "inherited-value")
    redirect = MockResponse(status=307, headers={"location": f"{mock_api.base_url}/other"})
    for api in MODELS_BY_API:
        assert runner.run_attempt(api, redirect).failure
        (request,) = mock_api.requests
        assert "inherited-value" not in request.headers, api

    assert runner.run_attempt("anthropic", REPLY, effort="high", check_truncation=None).reply
    body = mock_api.requests[-1].body
    assert body["max_tokens"] > body["thinking"]["budget_tokens"]

    outage = MockResponse(status=500, headers={"retry-after": "120"})
    failure = runner.run_attempt("openai", outage).failure
    assert (failure.kind, len(mock_api.requests)) == (Kind.LIMIT, 1)
    assert failure.retry_at == pytest.approx(time.time() + 120, abs=30)

    monkeypatch.setenv("all_proxy", "unknown://127.0.0.1")
    assert runner.create_provider("ollama").run_preflight(Access.READ, unconfined=False).errors
