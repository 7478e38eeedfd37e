"""The schema of a `[providers.NAME]` table in the user's config."""

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, PositiveInt, StringConstraints, model_validator

from relook.engine.usage import Usage
from relook.engine.values import Value, replace_fields

Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Name = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f]+$")]
Argument = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]
Variable = Annotated[str, StringConstraints(pattern=r"^[^\x00=]+$")]
type ApiName = Literal["openai", "openai-responses", "anthropic", "google", "ollama"]

CACHE_WRITE_PRICE_RATIO = 1.25  # Anthropic's, for a cache entry that lasts five minutes.
# The keys of a provider's table that only an API provider has.
API_SETTING_NAMES = frozenset(
    {"base_url", "api_key_env", "tools", "max_output_tokens", "check_truncation"}
)


def validate_base_url(url: str) -> str:
    """Return `url`, or raise `ValueError`. It may hold no credentials, because runs store it."""
    parts = urlsplit(url)
    has_host = bool(parts.hostname) and parts.port != 0 and url.isprintable() and " " not in url
    if parts.scheme not in ("http", "https") or not has_host:
        raise ValueError("expected a URL such as http://127.0.0.1:8080/v1")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("the URL must have no login, query or fragment; see `api_key_env`")
    return url


class Price(Value):
    """Token prices, in US dollars per million tokens."""

    input: Dollars
    cached: Dollars | None = None  # Defaults to `input`.
    cache_write: Dollars | None = None  # Defaults to `CACHE_WRITE_PRICE_RATIO` times `input`.
    output: Dollars

    def compute_cost(self, usage: Usage, cache_write_tokens: int = 0) -> float | None:
        """Return the cost of `usage` in US dollars, or None if its token counts are unknown.

        `cache_write_tokens` is the part of `usage.input_tokens` that was written to a cache.
        """
        if usage.input_tokens is None or usage.output_tokens is None:
            return None
        cached_tokens = min(usage.cached_tokens or 0, usage.input_tokens)
        cached_price = self.input if self.cached is None else self.cached
        written_tokens = min(cache_write_tokens, usage.input_tokens - cached_tokens)
        default_write_price = CACHE_WRITE_PRICE_RATIO * self.input
        write_price = default_write_price if self.cache_write is None else self.cache_write
        return (
            (usage.input_tokens - cached_tokens - written_tokens) * self.input
            + written_tokens * write_price
            + cached_tokens * cached_price
            + usage.output_tokens * self.output
        ) / 1e6


class ProviderSettings(Value):
    """The settings of one provider. `timeout` and `stall` (the idle timeout) are in seconds."""

    command: tuple[Argument, ...] | None = None  # A program that implements the worker protocol.
    cli: Name | None = None  # The built-in provider that this one is a variant of.
    events: bool = False  # `command` writes an event stream to stdout.
    api: ApiName | None = None  # The model API that relook calls. The next five need it.
    base_url: Annotated[str, AfterValidator(validate_base_url)] | None = None
    api_key_env: Annotated[str, StringConstraints(pattern=r"^[A-Za-z_]\w*$")] | None = None
    tools: bool = True  # False for a model that cannot call tools.
    max_output_tokens: PositiveInt | None = None  # For each response.
    check_truncation: bool | None = None  # Defaults to true, except at a vendor's own URL.
    model: Name | None = None
    family: Name | None = None
    effort: Name | None = None  # The model's reasoning effort, in the provider's own terms.
    args: tuple[Argument, ...] = ()
    env: dict[Variable, Argument] = Field(default_factory=dict, repr=False)  # May hold secrets.
    timeout: Seconds = 1800
    stall: Seconds | None = None  # Defaults to 900 for an agent CLI, and no limit for a command.
    price: Price | None = None
    pass_api_key: bool = True  # A key in the environment is billed instead of a subscription.
    # Whether the commands of concurrent workers share no port. None lets the provider detect it.
    isolates_network: bool | None = None
    fallback: Name | None = None  # The provider that takes its calls during a long rate limit.
    fallback_after: Seconds = 600  # The shortest rate limit that is long.

    @model_validator(mode="after")
    def _validate_command(self) -> Self:
        if self.command is not None and self.cli is not None:
            raise ValueError("give `command` (your own program) or `cli` (a built-in), not both")
        if self.command is not None and not any(self.command[:1]):
            raise ValueError('`command` must name a program, as in ["python3", "agent.py"]')
        if self.api and (self.command or self.cli or self.args):
            raise ValueError("`api` cannot be combined with `command`, `cli` or `args`")
        if self.events and not self.command:
            raise ValueError("`events` applies only to a `command`")
        return self

    def apply_price(self, usage: Usage, cache_write_tokens: int = 0) -> Usage:
        """Return `usage` with its cost at `price`, if set. A CLI reports only the list price."""
        cost = self.price.compute_cost(usage, cache_write_tokens) if self.price else None
        return usage if cost is None else replace_fields(usage, cost_usd=cost)
