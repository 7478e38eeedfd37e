"""Tests of how a name and its settings select a model API. None of them sends a request."""

import subprocess
import sys

import pytest
from pydantic import ValidationError

from relook.adapters.providers.api.endpoints import APIS, resolve_endpoint
from relook.adapters.providers.api.prices import compute_list_price
from relook.adapters.providers.registry import create_provider
from relook.adapters.providers.settings import ProviderSettings
from relook.engine.errors import InvalidRequestError
from relook.engine.usage import Usage
from relook.workflows.core.run_config import RoleAssignment

LOCAL_URL = "http://127.0.0.1:8135/v1"
CONFIGURED = frozendict(
    local=ProviderSettings(api="openai", base_url=LOCAL_URL, model="qwen3-coder"),
    anthropic=ProviderSettings(effort="high"),
    ollama=ProviderSettings(command=["my-wrapper"]),
    claude=ProviderSettings(base_url=LOCAL_URL),
    google=ProviderSettings(effort="extreme"),
)


@pytest.fixture(autouse=True)
def _remove_endpoint_variables(monkeypatch):
    for api in APIS.values():
        for name in (api.url_variable, *api.key_variables, "OLLAMA_HOST"):
            monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("openai:my-tuned-model", ("openai-responses", "my-tuned-model", "openai", None)),
        ("anthropic:claude-opus-4-1", ("anthropic", "claude-opus-4-1", "anthropic", "high")),
        ("ollama:qwen3:8b", ("ollama", "qwen3:8b", "alibaba", None)),
        ("local", ("openai", "qwen3-coder", "alibaba", None)),
        ("local:other", ("openai", "other", None, None)),
    ],
)
def test_create_provider_resolves_api_model_and_family(name, expected):
    provider = create_provider(name, None, CONFIGURED)
    actual = (provider.endpoint.api, provider.model, provider.family, provider.settings.effort)
    assert actual == expected
    assert str(RoleAssignment(provider=name, model=provider.model)).count(provider.model) == 1


@pytest.mark.parametrize(
    ("name", "model", "code"),
    [
        ("openai", None, "invalid-model-name"),
        ("openai:", None, "invalid-model-name"),
        ("openai:one", "two", "invalid-model-name"),
        ("opnai:one", None, "unknown-provider"),
        ("claude", None, "invalid-provider-settings"),
        ("google:gemini", None, "invalid-provider-settings"),
    ],
)
def test_create_provider_rejects_invalid_selection(name, model, code):
    with pytest.raises(InvalidRequestError) as raised:
        create_provider(name, model, CONFIGURED)
    assert raised.value.code == code


@pytest.mark.parametrize("module_name", ["pydantic_ai", "google"])
def test_create_provider_fails_when_extra_is_missing(monkeypatch, module_name):
    monkeypatch.delitem(sys.modules, "google.genai", raising=False)
    monkeypatch.setitem(sys.modules, module_name, None)
    with pytest.raises(InvalidRequestError) as raised:
        create_provider("openai:gpt-5", None, {})
    assert raised.value.code == "missing-extra"


@pytest.mark.parametrize(
    "url", ["host:1/v1", "http://a:key@host", "http://host?key=1", "http://h:x"]
)
def test_settings_reject_url_that_is_invalid_or_has_credentials(url):
    with pytest.raises(ValidationError):
        ProviderSettings(api="openai", base_url=url)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"api": "openai"}, ("https://api.openai.com/v1", "vendor-key")),
        ({"api": "openai", "base_url": LOCAL_URL}, (LOCAL_URL, None)),
        ({"api": "openai", "base_url": LOCAL_URL, "api_key_env": "MINE"}, (LOCAL_URL, "my-key")),
        ({"api": "ollama"}, ("http://localhost:11434/v1", None)),
    ],
)
def test_resolve_endpoint_sends_vendor_key_only_to_vendor(settings, expected):
    env = {"OPENAI_API_KEY": "vendor-key\n", "MINE": "my-key", "OLLAMA_HOST": "localhost"}
    endpoint = resolve_endpoint(ProviderSettings(**settings), env)
    assert (endpoint.base_url, endpoint.key) == expected


def test_compute_list_price_includes_cache_reads_and_writes():
    usage = Usage(input_tokens=7000, cached_tokens=2000, output_tokens=1000)
    options = {"model": "claude-sonnet-4-5", "cache_write_tokens": 4000, "base_url": LOCAL_URL}
    expected_usd = (1000 * 3 + 2000 * 0.3 + 4000 * 3.75 + 1000 * 15) / 1e6
    assert compute_list_price(usage, vendor="anthropic", **options) == pytest.approx(expected_usd)
    assert compute_list_price(usage, vendor=None, **options) is None


def test_driver_imports_no_sdk():
    source = (
        "import sys; from relook.adapters.providers.registry import create_provider;"
        " create_provider('ollama:qwen3', None, {}); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-P", "-c", source], text=True).split()
    assert {"pydantic_ai", "openai", "anthropic", "genai_prices"}.isdisjoint(modules)
