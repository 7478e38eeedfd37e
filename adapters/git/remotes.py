"""Read the remotes of the user's repository, and fetch commits without changing any ref."""

import os
from collections.abc import Sequence

from relook.adapters.git.repository import Repository
from relook.adapters.git.runner import Git

# In a clone of a fork, pull requests belong to `upstream`.
_PREFERRED_REMOTES = ("upstream", "origin")
# Other git commands run without these, but a fetch needs the user's certificates and logins.
_TRANSPORT_PREFIXES = ("GIT_SSL_", "GIT_SSH", "GIT_PROXY_", "GIT_ASKPASS")
_STALL_CONFIG = ("http.lowSpeedLimit=1", "http.lowSpeedTime=300")  # In bytes and seconds.
_FETCH_OPTIONS = (
    "--quiet",
    "--no-tags",
    "--no-prune",
    "--no-write-fetch-head",
    "--no-recurse-submodules",
    "--no-auto-maintenance",
)


def list_remote_urls(repository: Repository) -> list[str]:
    """Return the URL of each remote: `upstream`, then `origin`, then the others."""
    names = repository.git.read_text("remote").split()
    preferred_names = [name for name in _PREFERRED_REMOTES if name in names]
    return [
        repository.git.read_text("remote", "get-url", "--", name)
        for name in dict.fromkeys([*preferred_names, *names])
    ]


def fetch_change(
    repository: Repository, url: str, base: str, head: str, authorization: str | None
) -> None:
    """Fetch the commits `base` and `head` from `url`, unless `repository` has their merge base.

    Only objects are added, and a shallow clone gets their full history. `authorization` is the
    value of the HTTP header, which is sent only to `url`.
    """
    if _has_commits(repository, [base, head]) and repository.find_merge_base(base, head):
        return
    transport_variables = {
        name: value for name, value in os.environ.items() if name.startswith(_TRANSPORT_PREFIXES)
    }
    git = repository.git.add_config(*_STALL_CONFIG, **transport_variables)
    if authorization:
        git = _add_authorization(git, url, authorization)
    depth_options = ["--unshallow"] if repository.is_shallow() else []
    git("fetch", *_FETCH_OPTIONS, *depth_options, "--", url, base, head)


def _has_commits(repository: Repository, commits: Sequence[str]) -> bool:
    return all(
        repository.git.try_read_text("rev-parse", "--quiet", "--verify", f"{commit}^{{commit}}")
        for commit in commits
    )


def _add_authorization(git: Git, url: str, authorization: str) -> Git:
    """Pass the header in the environment, since any user can read a command line."""
    entries = [
        (f"http.{url}.extraHeader", ""),  # Clears the header that a CI checkout has configured.
        (f"http.{url}.extraHeader", f"Authorization: {authorization}"),
        (f"http.{url}.followRedirects", "false"),  # Git would send the header to the new host.
    ]
    inherited_count = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    variables = {"GIT_CONFIG_COUNT": str(inherited_count + len(entries))}
    for index, (key, value) in enumerate(entries, inherited_count):
        variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return git.add_config(**variables)
