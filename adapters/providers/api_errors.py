"""Classifies the errors of model APIs. Several CLIs can call the same API and relay its errors."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from relook.engine.failures import Kind

FAILURE_KINDS_BY_HTTP_STATUS = frozendict(
    {
        401: Kind.NO_LOGIN,
        402: Kind.NO_CREDIT,
        403: Kind.NO_LOGIN,
        404: Kind.UNKNOWN_MODEL,
        429: Kind.LIMIT,
        # The service is down or overloaded. 500 and 504 are omitted, because one request can cause
        # them every time.
        502: Kind.LIMIT,
        503: Kind.LIMIT,
        529: Kind.LIMIT,
    }
)
# Errors whose HTTP status is misleading (400 or 429), or absent because the stream had started.
MESSAGE_PATTERNS_BY_KIND = frozendict(
    {
        Kind.NO_CREDIT: (
            r"insufficient_quota|credit balance is too low"
            # Google uses the same sentence for a limit per minute.
            r"|exceeded your current quota.{0,200}platform\.openai\.com"
        ),
        Kind.REFUSAL: r"cyber_policy|content_filter|content management policy",
        Kind.LIMIT: r"reached your specified.{0,20} API usage limits|\boverloaded(_error)?\b",
    }
)
RESET_DATE_PATTERN = re.compile(r"regain access on (\d{4}-\d\d-\d\d) at (\d\d:\d\d) UTC")
RESET_DELAY_PATTERN = re.compile(
    r"(?:try again in|retry after|reset after) (?=\d)"
    r"(?:(\d{1,4})h)?(?:(\d{1,4})m(?!s))?(?:(\d{1,6}(?:\.\d+)?) ?s)?",
    re.IGNORECASE,
)


def classify_api_error(status: int | None, message: str = "") -> Kind:
    """Return the failure kind for an error's HTTP `status` and `message`, or else `CRASH`."""
    for kind, pattern in MESSAGE_PATTERNS_BY_KIND.items():
        if re.search(pattern, message, re.IGNORECASE):
            return kind
    return FAILURE_KINDS_BY_HTTP_STATUS.get(status or 0, Kind.CRASH)


def parse_reset_time(message: str, reported_at: float) -> float | None:
    """Return the epoch time at which a limit resets, if `message` states a date or a delay."""
    if date_match := RESET_DATE_PATTERN.search(message):
        with suppress(ValueError):
            reset_time = datetime.fromisoformat(f"{date_match[1]}T{date_match[2]}")
            return reset_time.replace(tzinfo=UTC).timestamp()
    for delay_match in RESET_DELAY_PATTERN.finditer(message):
        if any(delay_match.groups()):
            hours, minutes, seconds = map(float, delay_match.groups("0"))
            return reported_at + 3600 * hours + 60 * minutes + seconds
    return None
