"""The `[forges."HOST"]` tables of the user's config, and the tokens that they name."""

import os
from collections.abc import Mapping
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from relook.engine.errors import InvalidRequestError
from relook.engine.values import Value, replace_fields


def _validate_url(url: str) -> str:
    parts = urlsplit(url)
    has_extra_parts = parts.username is not None or parts.query or parts.fragment
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("it must be a URL such as https://git.example.com")
    if has_extra_parts:
        raise ValueError("it must have no login, query or fragment")
    return url.rstrip("/")


class ForgeSettings(Value):
    kind: Literal["github", "gitlab", "gitea"]
    url: Annotated[str, AfterValidator(_validate_url)] = ""  # The default is https://HOST.
    token_env: Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")]
    timeout: float = Field(default=30, gt=0, le=3600)  # In seconds, for each request.

    def read_token(self) -> str | None:
        """Return the value of the variable `token_env`, or None if it is unset or empty."""
        token = os.environ.get(self.token_env, "").strip()
        if not (token.isascii() and token.isprintable()):  # The HTTP client's error would show it.
            raise InvalidRequestError(
                f"{self.token_env} contains a character that no token has", code="invalid-token"
            )
        return token or None


BUILT_IN_FORGES = frozendict(
    {
        "github.com": ForgeSettings(kind="github", token_env="GITHUB_TOKEN"),
        "gitlab.com": ForgeSettings(kind="gitlab", token_env="GITLAB_TOKEN"),
        "codeberg.org": ForgeSettings(kind="gitea", token_env="CODEBERG_TOKEN"),
    }
)
# A CI job sets these to the URL of its own forge, which may be self-hosted.
_CI_SERVER_VARIABLES = frozendict(github="GITHUB_SERVER_URL", gitlab="CI_SERVER_URL")


def resolve_forges(configured: Mapping[str, ForgeSettings]) -> dict[str, ForgeSettings]:
    """Return the `configured` forges and the built-in ones by host, each with its `url` set.

    A built-in forge is omitted if its variable may contain the token of another host.
    """
    claimed_names = {settings.token_env for settings in configured.values()}
    built_in = {
        host: settings
        for host, settings in BUILT_IN_FORGES.items()
        if settings.token_env not in claimed_names and not _is_other_ci_server(host, settings)
    }
    return {
        host.lower(): replace_fields(settings, url=settings.url or f"https://{host}")
        for host, settings in (built_in | dict(configured)).items()
    }


def _is_other_ci_server(host: str, settings: ForgeSettings) -> bool:
    server_url = os.environ.get(_CI_SERVER_VARIABLES.get(settings.kind, ""))
    return bool(server_url) and urlsplit(server_url).hostname != host
