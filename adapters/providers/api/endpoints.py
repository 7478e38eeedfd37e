"""The model APIs that relook can call, and the URL and key that a provider's settings select."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from relook.adapters.providers.settings import ApiName, ProviderSettings, validate_base_url
from relook.engine.errors import InvalidRequestError

OLLAMA_PORT = 11434


@dataclass(frozen=True)
class Api:
    default_url: str
    url_variable: str
    key_variables: tuple[str, ...]
    vendor: str | None  # Who serves `default_url`: a model family, and a key of the price data.


_OPENAI = Api("https://api.openai.com/v1", "OPENAI_BASE_URL", ("OPENAI_API_KEY",), "openai")
APIS: Mapping[str, Api] = frozendict(
    {
        "openai": _OPENAI,
        "openai-responses": _OPENAI,
        "anthropic": Api(
            "https://api.anthropic.com", "ANTHROPIC_BASE_URL", ("ANTHROPIC_API_KEY",), "anthropic"
        ),
        "google": Api(
            "https://generativelanguage.googleapis.com",
            "GOOGLE_GEMINI_BASE_URL",
            ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
            "google",
        ),
        "ollama": Api(
            f"http://127.0.0.1:{OLLAMA_PORT}/v1", "OLLAMA_BASE_URL", ("OLLAMA_API_KEY",), None
        ),
    }
)


@dataclass(frozen=True)
class Endpoint:
    """Where a provider sends its requests."""

    api: ApiName  # The wire format. `openai` is Chat Completions.
    base_url: str
    vendor: str | None  # None unless `base_url` is the vendor's own service.
    key_variable: str | None  # None if it needs no key.
    key: str | None = field(repr=False)  # None if `key_variable` is not set.


def resolve_endpoint(settings: ProviderSettings, env: Mapping[str, str]) -> Endpoint:
    """Return the endpoint of `settings`, which has an `api`.

    A `base_url` of the config gets only the key that `api_key_env` names, never the vendor's.
    """
    assert settings.api
    api = APIS[settings.api]
    base_url = (settings.base_url or _read_base_url(api, env)).rstrip("/")
    vendor = api.vendor if base_url == api.default_url else None
    key_variable = settings.api_key_env
    if not key_variable and (vendor or not settings.base_url):
        required_variable = api.key_variables[0] if vendor else None
        key_variable = next(filter(env.get, api.key_variables), required_variable)
    key = env.get(key_variable or "", "").strip() or None
    # OpenAI's reasoning models need its Responses API, which few compatible servers have.
    wire_format = "openai-responses" if vendor == "openai" else settings.api
    return Endpoint(wire_format, base_url, vendor, key_variable, key)


def list_apis_with_keys(env: Mapping[str, str]) -> list[str]:
    """Return the name of each vendor's API for which `env` has a key."""
    return [
        name
        for name, api in APIS.items()
        if name == api.vendor and any(map(env.get, api.key_variables))
    ]


def _read_base_url(api: Api, env: Mapping[str, str]) -> str:
    variable, value = api.url_variable, env.get(api.url_variable, "").strip()
    try:
        if not value and api is APIS["ollama"] and (host := env.get("OLLAMA_HOST", "").strip()):
            variable = "OLLAMA_HOST"
            value = _convert_ollama_host(host)
        return validate_base_url(value or api.default_url)
    except ValueError as error:
        raise InvalidRequestError(
            f"{variable} is invalid: {error}", code="invalid-provider-settings"
        ) from None


def _convert_ollama_host(host: str) -> str:
    """Return the URL for `OLLAMA_HOST`, in which the scheme and the port are optional."""
    if "://" not in host:
        has_port = urlsplit(f"//{host}").port is not None
        host = f"http://{host}" if has_port else f"http://{host}:{OLLAMA_PORT}"
    return f"{host.rstrip('/')}/v1"
