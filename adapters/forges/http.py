"""The HTTP client that every forge uses: retries, rate limits, paging and redirects."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from http import HTTPStatus
from itertools import count
from typing import Any

import httpx2
import tenacity
from pydantic import TypeAdapter, ValidationError

from relook.adapters.forges.settings import ForgeSettings
from relook.engine.errors import InfrastructureError, InvalidRequestError

MAX_ATTEMPT_COUNT = 4
BACKOFF_SECONDS = 1.0  # It doubles with each attempt.
DEFAULT_RATE_LIMIT_SECONDS = 60
MAX_RATE_LIMIT_SECONDS = 300
MAX_REDIRECT_COUNT = 3
MAX_PAGE_COUNT = 1000
_MAX_DETAIL_LENGTH = 300

_get_type_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class ForgeRejectionError(InvalidRequestError):
    """The forge refused a request with the HTTP status `status_code`, so it had no effect."""

    def __init__(self, message: str, *, code: str, status_code: int) -> None:
        super().__init__(message, code=code)
        self.status_code = status_code


class ForgeUnavailableError(InfrastructureError):
    """A request timed out or had a server error. It may or may not have taken effect."""


class UnconfirmedWriteError(ForgeUnavailableError):
    """A request that is not idempotent had no reply. Read the forge's state before a retry."""


def create_retrying(error_type: type[Exception]) -> tenacity.Retrying:
    """Return a callable that calls a function again, with backoff, after an `error_type`."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(error_type),
        stop=tenacity.stop_after_attempt(MAX_ATTEMPT_COUNT),
        wait=tenacity.wait_exponential(multiplier=BACKOFF_SECONDS),
        reraise=True,
    )


class ApiClient:
    """Sends requests to the origin of `base_url`, and to no other. Call `close` afterwards."""

    def __init__(
        self,
        base_url: str,
        settings: ForgeSettings,
        headers: Mapping[str, str],
        on_note: Callable[[str], None],
    ) -> None:
        self._settings = settings
        self._token = settings.read_token()
        self._on_note = on_note
        authorization = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        try:
            self._client = httpx2.Client(
                base_url=base_url,
                headers={"User-Agent": "relook", **headers, **authorization},
                timeout=settings.timeout,
                follow_redirects=False,
            )
        except (httpx2.InvalidURL, ValueError, ImportError) as error:  # SOCKS needs a package.
            raise InvalidRequestError(
                f"cannot use {base_url} with the proxy variables that are set: {error}",
                code="invalid-value",
            ) from None
        self._host = self._client.base_url.host

    def close(self) -> None:
        self._client.close()

    def send_request(
        self, method: str, path: str, payload: object = None, *, is_idempotent: bool = True
    ) -> httpx2.Response:
        """Send `payload` as JSON, and return the successful response.

        Raises `ForgeRejectionError` or `ForgeUnavailableError`. If `is_idempotent` is false, a
        request whose effect is unknown is not repeated, and raises `UnconfirmedWriteError`.
        """
        request = self._client.build_request(method, path, json=payload)
        if is_idempotent:
            return create_retrying(ForgeUnavailableError)(self._send_once, request)
        try:
            return self._send_once(request)
        except ForgeUnavailableError as error:
            raise UnconfirmedWriteError(str(error), code=error.code) from None

    def create_resource(self, path: str, payload: object) -> None:
        self.send_request("POST", path, payload, is_idempotent=False)

    def get_json[ResultT](self, path: str, result_type: type[ResultT]) -> ResultT:
        return self.parse_json(self.send_request("GET", path), result_type)

    def list_pages[ItemT](self, path: str, page_type: type[list[ItemT]]) -> list[ItemT]:
        """Return the items of every page. `path` has a query, which sets the page size."""
        items: list[ItemT] = []
        for page_number in range(1, MAX_PAGE_COUNT + 1):
            response = self.send_request("GET", f"{path}&page={page_number}")
            page = self.parse_json(response, page_type)
            items += page
            total_count = _parse_number(response.headers, "x-total-count") or 0
            has_next_page = "next" in response.links or response.headers.get("x-next-page")
            if not page or not (has_next_page or len(items) < total_count):
                return items
        raise self._make_response_error(response, f"more than {MAX_PAGE_COUNT:,} pages")

    def parse_json[ResultT](self, response: httpx2.Response, result_type: type[ResultT]) -> ResultT:
        try:
            adapter: TypeAdapter[ResultT] = _get_type_adapter(result_type)
            return adapter.validate_json(response.content)
        except ValidationError as error:
            first_error = error.errors()[0]
            key_path = ".".join(map(str, first_error["loc"])) or "the body"
            raise self._make_response_error(response, f"{key_path}: {first_error['msg']}") from None

    def _send_once(self, request: httpx2.Request) -> httpx2.Response:
        """A rate-limited request had no effect, so it is repeated whatever its method."""
        waited_seconds = 0.0
        while True:
            response = self._follow_redirects(request)
            if (delay_seconds := get_rate_limit_seconds(response)) is None:
                self._raise_for_status(response)
                return response
            waited_seconds += delay_seconds
            if waited_seconds > MAX_RATE_LIMIT_SECONDS:
                raise InfrastructureError(
                    f"the rate limit of {self._host} lasts another {delay_seconds:.0f} s",
                    code="forge-rate-limited",
                )
            self._on_note(f"{self._host} is rate limited; waiting {delay_seconds:.0f} s.")
            time.sleep(delay_seconds)

    def _follow_redirects(self, request: httpx2.Request) -> httpx2.Response:
        """A renamed project redirects. The method and the payload are kept."""
        for redirect_count in count():
            try:
                response = self._client.send(request)
            except httpx2.RequestError as error:
                raise ForgeUnavailableError(
                    f"no reply from {self._host}: {self._redact_token(str(error))}",
                    code="forge-unavailable",
                ) from None
            if not response.next_request:
                break
            url = response.next_request.url
            if _get_origin(url) != _get_origin(request.url) or redirect_count == MAX_REDIRECT_COUNT:
                raise InvalidRequestError(
                    f"{self._host} redirects to {url.scheme}://{url.netloc.decode()}, and the"
                    " request was not sent there; if the forge has moved, correct its `url`",
                    code="forge-redirect",
                )
            request = httpx2.Request(
                request.method,
                url,
                headers=request.headers,
                content=request.content,
                extensions=request.extensions,
            )
        return response

    def _raise_for_status(self, response: httpx2.Response) -> None:
        if response.is_success:
            return
        request, status_code = response.request, response.status_code
        detail = " ".join(self._redact_token(response.text).split())[:_MAX_DETAIL_LENGTH]
        message = f"{self._host} answered {request.method} {request.url.path} with {status_code}"
        message = f"{message}: {detail}"
        if response.is_server_error or status_code == HTTPStatus.REQUEST_TIMEOUT:
            raise ForgeUnavailableError(message, code="forge-unavailable")
        token_name = self._settings.token_env
        if status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            advice = f"{token_name} must contain a valid token with the permission for that"
            raise ForgeRejectionError(
                f"{message}; {advice}", code="forge-access-denied", status_code=status_code
            )
        if status_code == HTTPStatus.NOT_FOUND:
            advice = f"check --pr, and that {token_name} gives access to the project"
            raise ForgeRejectionError(
                f"{message}; {advice}", code="forge-not-found", status_code=status_code
            )
        raise ForgeRejectionError(message, code="forge-rejected", status_code=status_code)

    def _make_response_error(self, response: httpx2.Response, detail: str) -> InfrastructureError:
        return InfrastructureError(
            f"unexpected reply from {self._host} to {response.request.url.path} ({detail});"
            f" check that it is a {self._settings.kind} server",
            code="forge-invalid-response",
        )

    def _redact_token(self, text: str) -> str:
        return text.replace(self._token, "[token]") if self._token else text


def get_rate_limit_seconds(response: httpx2.Response) -> float | None:
    """Return how long to wait before repeating the request, or None if it hit no rate limit."""
    headers = response.headers
    is_exhausted = "0" in (headers.get("x-ratelimit-remaining"), headers.get("ratelimit-remaining"))
    # GitHub uses 403 both for a rate limit and for a missing permission.
    is_limited = response.status_code == HTTPStatus.TOO_MANY_REQUESTS or (
        response.status_code == HTTPStatus.FORBIDDEN
        and (is_exhausted or "retry-after" in headers or "rate limit" in response.text.lower())
    )
    if not is_limited:
        return None
    delay_seconds = _parse_number(headers, "retry-after")
    reset_at = _parse_number(headers, "x-ratelimit-reset") or _parse_number(
        headers, "ratelimit-reset"
    )
    if delay_seconds is None and is_exhausted and reset_at:
        delay_seconds = reset_at - time.time()
    return DEFAULT_RATE_LIMIT_SECONDS if delay_seconds is None else max(1, delay_seconds)


def _parse_number(headers: Mapping[str, str], name: str) -> float | None:
    with suppress(KeyError, ValueError):
        if math.isfinite(number := float(headers[name])):
            return number
    return None


def _get_origin(url: httpx2.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port
