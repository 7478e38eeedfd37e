"""Checks an endpoint, its key and a model by reading the model's metadata, which is free."""

from functools import cache
from http import HTTPStatus
from urllib.parse import quote

lazy import httpx2

from relook.adapters.providers.api.endpoints import Endpoint
from relook.adapters.providers.base import Installation, Preflight

PROBE_TIMEOUT_SECONDS = 15
ANTHROPIC_VERSION = "2023-06-01"


@cache
def probe_endpoint(endpoint: Endpoint, model: str | None) -> Preflight:
    """Return the errors and notes for `endpoint`. Without a `model`, check only the key."""
    key_variable = endpoint.key_variable
    if key_variable and not (
        endpoint.key and endpoint.key.isascii() and endpoint.key.isprintable()
    ):
        error = f"set {key_variable} to your API key, which has only printable ASCII characters"
        return Preflight([error], installation=Installation(logged_in=False))
    api_keys = [key_variable] if key_variable else []
    try:
        response = httpx2.get(
            _build_url(endpoint, model),
            headers=_build_headers(endpoint),
            timeout=PROBE_TIMEOUT_SECONDS,
        )
    except httpx2.RequestError as request_error:
        error = (
            f"cannot reach {endpoint.base_url} ({str(request_error) or 'timeout'});"
            " start the server, or correct its URL"
        )
        return Preflight([error], installation=Installation(api_keys=api_keys))
    except (ImportError, ValueError, httpx2.InvalidURL) as proxy_error:
        error = f"cannot use {endpoint.base_url} with the proxy variables that are set"
        return Preflight([f"{error}: {proxy_error}"], installation=Installation(api_keys=api_keys))
    status = response.status_code
    # Google responds with 400. A 403 may mean only that the key cannot list models.
    if status == HTTPStatus.UNAUTHORIZED or "API_KEY_INVALID" in response.text:
        fix = f"correct {key_variable}" if key_variable else "name its key in `api_key_env`"
        error = f"{endpoint.base_url} rejected the credentials; {fix}"
        return Preflight([error], installation=Installation(logged_in=False, api_keys=api_keys))
    installation = Installation(logged_in=response.is_success or None, api_keys=api_keys)
    if status == HTTPStatus.NOT_FOUND and model and _has_model_lookup(endpoint):
        fix = f"run `ollama pull {model}`" if endpoint.api == "ollama" else "correct its name"
        return Preflight([f"{endpoint.base_url} has no model {model}; {fix}"], [], installation)
    notes = [] if response.is_success else [f"the key and model are unchecked (HTTP {status})"]
    return Preflight([], notes, installation)


def _has_model_lookup(endpoint: Endpoint) -> bool:
    """Many compatible servers can list their models, but cannot look one up."""
    return endpoint.vendor is not None or endpoint.api == "ollama"


def _build_url(endpoint: Endpoint, model: str | None) -> str:
    version = {"anthropic": "/v1", "google": "/v1beta"}.get(endpoint.api, "")
    url = f"{endpoint.base_url}{version}/models"
    return f"{url}/{quote(model, safe='/:')}" if model and _has_model_lookup(endpoint) else url


def _build_headers(endpoint: Endpoint) -> dict[str, str]:
    key = endpoint.key
    match endpoint.api:
        case "anthropic":
            return {"anthropic-version": ANTHROPIC_VERSION} | ({"x-api-key": key} if key else {})
        case "google":
            return {"x-goog-api-key": key} if key else {}
    return {"authorization": f"Bearer {key}"} if key else {}
