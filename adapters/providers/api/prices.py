"""Prices requests with the data that is bundled in genai-prices. Nothing is downloaded."""

lazy import genai_prices

from relook.engine.usage import Usage


def compute_list_price(
    usage: Usage, cache_write_tokens: int, *, model: str, vendor: str | None, base_url: str
) -> float | None:
    """Return the cost of one request in US dollars, or None if its price or usage is unknown.

    Some prices depend on the size of the request, so `usage` must not be a sum. Without a `vendor`,
    the price is that of the service at `base_url`, if the data has it.
    """
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    token_counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        cache_read_tokens=usage.cached_tokens or 0,
        cache_write_tokens=cache_write_tokens,
        output_tokens=usage.output_tokens,
    )
    try:
        if vendor:
            price = genai_prices.calc_price(token_counts, model, provider_id=vendor)
        else:
            price = genai_prices.calc_price(token_counts, model, provider_api_url=base_url)
    except LookupError, ValueError:  # An unknown model, or counts that contradict each other.
        return None
    return float(price.total_price)
