"""The `[cluster]` table of the user's config."""

from ipaddress import ip_address
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field, StrictBool, StrictInt, field_validator

from relook.adapters.providers.settings import Seconds
from relook.engine.errors import InvalidRequestError
from relook.engine.values import Text, Value


class ClusterSettings(Value):
    """`heartbeat_timeout` and `adoption_grace` are in seconds."""

    address: Text  # HOST:PORT of the Temporal service.
    namespace: Text = "default"
    store: Text  # The URL of a bucket and prefix, or the path of a directory.
    store_options: dict[str, str] = Field(default_factory=dict, repr=False)  # May hold secrets.
    tls: StrictBool | None = None  # None: use TLS unless `address` is loopback.
    tls_ca_file: Text | None = None
    tls_certificate_file: Text | None = None  # With `tls_key_file`, for mutual TLS.
    tls_key_file: Text | None = None
    api_key_env: Text = "TEMPORAL_API_KEY"
    heartbeat_timeout: Annotated[Seconds, Field(ge=2)] = 60
    adoption_grace: Annotated[Seconds, Field(ge=1)] = 300
    caps: dict[str, Annotated[StrictInt, Field(ge=1)]] = {}  # Concurrent calls, by provider.

    @field_validator("address")
    @classmethod
    def _validate_address(cls, address: str) -> str:
        parts = urlsplit(f"//{address}")
        if parts.netloc != address or "@" in address or not (parts.hostname and parts.port):
            raise ValueError("it must be HOST:PORT, as in temporal.example.com:7233")
        return address

    @property
    def is_loopback(self) -> bool:
        return _is_loopback_url(f"//{self.address}")

    def allows_plaintext_store(self) -> bool:
        """Return whether `store_options` has a plaintext endpoint.

        Raises `InvalidRequestError` if that is not a loopback address.
        """
        plaintext_urls = [
            value
            for key, value in self.store_options.items()
            if "endpoint" in key.lower() and value.lower().startswith("http://")
        ]
        if remote_urls := [url for url in plaintext_urls if not _is_loopback_url(url)]:
            raise InvalidRequestError(
                f"[cluster] has a plaintext store endpoint at {urlsplit(remote_urls[0]).hostname},"
                " which is not a loopback address. Code and prompts travel through the store; use"
                " https://, or connect through a tunnel on 127.0.0.1",
                code="cluster-plaintext",
            )
        return bool(plaintext_urls)

    def requires_tls(self) -> bool:
        """Raise `InvalidRequestError` if `tls` is false for an address other than loopback."""
        if self.tls is False and not self.is_loopback:
            raise InvalidRequestError(
                f"[cluster] has tls = false for {self.address}, which is not a loopback address."
                " Whoever can reach that service can run code on every host; enable TLS, or"
                " connect through a tunnel on 127.0.0.1",
                code="cluster-plaintext",
            )
        if self.tls is None:
            return not self.is_loopback or bool(self.tls_ca_file or self.tls_certificate_file)
        return self.tls


def _is_loopback_url(url: str) -> bool:
    hostname = urlsplit(url).hostname or ""
    try:
        return ip_address(hostname).is_loopback
    except ValueError:
        return hostname == "localhost"
