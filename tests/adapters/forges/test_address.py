"""Resolves `--pr` to a forge. These tests send no request."""

from contextlib import closing

import pytest

from relook.adapters.forges.address import resolve_address
from relook.adapters.forges.github import GitHubForge
from relook.adapters.forges.settings import ForgeSettings, resolve_forges
from relook.engine.errors import InvalidRequestError

OWN_FORGE = ForgeSettings(kind="gitea", url="https://git.invalid:8443/code/", token_env="OWN")


@pytest.fixture(autouse=True)
def _outside_ci(monkeypatch):
    for name in ("GITHUB_SERVER_URL", "CI_SERVER_URL", "GITHUB_TOKEN"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("reference", "remote_url", "expected_url"),
    [
        ("7", "git@github.com:a/b.git", "https://github.com/a/b/pull/7"),
        ("#7", "https://user:pass@GitHub.com/a/b/", "https://github.com/a/b/pull/7"),
        ("!7", "ssh://git@gitlab.com:22/a/b/c.git", "https://gitlab.com/a/b/c/-/merge_requests/7"),
        ("7", "git@git.invalid:code/b", "https://git.invalid:8443/code/code/b/pulls/7"),
        ("7", "https://git.invalid:8443/code/a/b", "https://git.invalid:8443/code/a/b/pulls/7"),
        ("http://github.com/a/b/pull/7/files#x", "", "https://github.com/a/b/pull/7"),
    ],
)
def test_resolve_address_finds_pull_request(reference, remote_url, expected_url):
    forges = resolve_forges({"git.invalid": OWN_FORGE})
    assert resolve_address(reference, forges, ["/srv/mirror", remote_url]).url == expected_url


@pytest.mark.parametrize(
    ("reference", "expected_code"),
    [
        ("0", "invalid-pull-request"),
        ("https://github.com/a/b/issues/7", "invalid-pull-request"),
        ("7", "unknown-forge"),
        ("https://github.com.other.invalid/a/b/pull/7", "unknown-forge"),
        ("https://github.com@other.invalid/a/b/pull/7", "unknown-forge"),
        ("https://github.com/a/../pull/7", "unknown-forge"),
    ],
)
def test_resolve_address_rejects_reference(reference, expected_code):
    with pytest.raises(InvalidRequestError) as raised:
        resolve_address(reference, resolve_forges({}), ["git@other.invalid:a/b.git"])
    assert raised.value.code == expected_code


def test_resolve_forges_omits_built_in_host_when_its_token_belongs_to_another(monkeypatch):
    monkeypatch.setenv("GITHUB_SERVER_URL", "https://enterprise.invalid")
    own_gitlab = ForgeSettings(kind="gitlab", token_env="GITLAB_TOKEN")
    assert set(resolve_forges({"lab.invalid": own_gitlab})) == {"codeberg.org", "lab.invalid"}


@pytest.mark.parametrize(
    ("host", "expected_url"),
    [
        ("github.com", "https://api.github.com"),
        ("acme.ghe.com", "https://api.acme.ghe.com"),
        ("enterprise.invalid", "https://enterprise.invalid/api/v3"),
    ],
)
def test_github_forge_derives_api_url_from_host(host, expected_url):
    forges = resolve_forges({host: ForgeSettings(kind="github", token_env="GITHUB_TOKEN")})
    address = resolve_address(f"https://{host}/a/b/pull/1", forges, [])
    with closing(GitHubForge(address, print)) as forge:
        assert forge.get_api_url() == expected_url
