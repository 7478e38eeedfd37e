"""Finds the forge, the project and the number of the pull request that the user names."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from relook.adapters.forges.settings import ForgeSettings
from relook.engine.errors import InvalidRequestError

_SEGMENT = r"(?!\.\.?(?:/|$))[\w.-]+"
_PROJECT = rf"{_SEGMENT}(?:/{_SEGMENT})+"
_NUMBER = r"[1-9]\d{0,9}"
_WEB_SEGMENTS = frozendict(github="pull", gitlab="-/merge_requests", gitea="pulls")
_REMOTE_URL = re.compile(
    r"[a-z+]+://(?:[^/]*@)?(?P<authority>[^/]+)/(?P<path>.*)"
    r"|(?:[^/@]+@)?(?P<scp_host>[^/:]+):/?(?P<scp_path>.*)"
)


class PullRequestAddress(NamedTuple):
    settings: ForgeSettings
    project: str  # Such as `owner/name`, or `group/subgroup/name` on GitLab.
    number: int

    @property
    def url(self) -> str:
        segment = _WEB_SEGMENTS[self.settings.kind]
        return f"{self.settings.url}/{self.project}/{segment}/{self.number}"

    @property
    def clone_url(self) -> str:
        return f"{self.settings.url}/{self.project}.git"


def resolve_address(
    reference: str, forges: Mapping[str, ForgeSettings], remote_urls: Iterable[str]
) -> PullRequestAddress:
    """Return the pull request that `reference`, a number or a URL, names on one of `forges`.

    A number belongs to the first of `remote_urls` that is on one of `forges`.
    """
    if number_match := re.fullmatch(rf"[#!]?({_NUMBER})", reference, re.ASCII):
        for remote_url in remote_urls:
            if located := _locate_project(remote_url, forges):
                return PullRequestAddress(*located, int(number_match[1]))
        raise InvalidRequestError(
            "no remote of this repository is on a known forge; give --pr the pull request's URL,"
            ' or add a [forges."HOST"] table to your config',
            code="unknown-forge",
        )
    segments = "|".join(_WEB_SEGMENTS.values())
    pattern = rf"(https?://[^?#]+?)/(?:{segments})/({_NUMBER})(?:[/?#].*)?"
    if not (url_match := re.fullmatch(pattern, reference, re.ASCII)):
        raise InvalidRequestError(
            "--pr takes the number of a pull request, or its URL", code="invalid-pull-request"
        )
    if not (located := _locate_project(url_match[1], forges)):
        raise InvalidRequestError(
            "the URL in --pr names no project on a known forge; check it, or add a"
            ' [forges."HOST"] table to your config',
            code="unknown-forge",
        )
    return PullRequestAddress(*located, int(url_match[2]))


def find_remote_url(
    address: PullRequestAddress, forges: Mapping[str, ForgeSettings], remote_urls: Iterable[str]
) -> str | None:
    """Return the first of `remote_urls` that names the project of `address`."""
    expected = (address.settings, address.project)
    return next((url for url in remote_urls if _locate_project(url, forges) == expected), None)


def _locate_project(
    url: str, forges: Mapping[str, ForgeSettings]
) -> tuple[ForgeSettings, str] | None:
    """Return the forge and the project of a web or clone `url`."""
    if not (match := _REMOTE_URL.fullmatch(url)):
        return None
    authority = (match["authority"] or match["scp_host"]).lower()
    if not (settings := forges.get(authority) or forges.get(authority.partition(":")[0])):
        return None
    path = (match["path"] or match["scp_path"] or "").rstrip("/").removesuffix(".git")
    if url.startswith("http"):  # Only these include the subdirectory from which a forge is served.
        path = f"/{path}".removeprefix(f"{urlsplit(settings.url).path}/").lstrip("/")
    is_valid = re.fullmatch(_PROJECT, path, re.ASCII)
    is_too_deep = settings.kind != "gitlab" and path.count("/") > 1
    return (settings, path) if is_valid and not is_too_deep else None
