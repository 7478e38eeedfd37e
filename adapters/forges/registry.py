"""Opens a pull request with the class for its kind of forge."""

from collections.abc import Callable
from contextlib import AbstractContextManager, closing

from relook.adapters.forges.address import PullRequestAddress
from relook.adapters.forges.base import Forge
from relook.adapters.forges.gitea import GiteaForge
from relook.adapters.forges.github import GitHubForge
from relook.adapters.forges.gitlab import GitLabForge

FORGE_TYPES: frozendict[str, type[Forge]] = frozendict(
    github=GitHubForge, gitlab=GitLabForge, gitea=GiteaForge
)


def open_forge(
    address: PullRequestAddress, on_note: Callable[[str], None]
) -> AbstractContextManager[Forge]:
    return closing(FORGE_TYPES[address.settings.kind](address, on_note))
