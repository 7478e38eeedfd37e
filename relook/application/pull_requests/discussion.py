"""Finds a pull request on its forge, and reads what has been said on it."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple, Self

from relook.adapters.forges.address import PullRequestAddress, resolve_address
from relook.adapters.forges.base import Forge
from relook.adapters.forges.http import ForgeRejectionError
from relook.adapters.forges.model import Account
from relook.adapters.forges.settings import ForgeSettings, resolve_forges
from relook.adapters.git.remotes import list_remote_urls
from relook.adapters.git.repository import Repository
from relook.adapters.git.runner import find_repository_root
from relook.application.client_context import ClientContext
from relook.application.settings import load_user_config
from relook.engine.errors import InvalidRequestError
from relook.workflows.reporting.comments.markers import PostedComments, find_posted_comments
from relook.workflows.reporting.comments.replies import DismissalReply, find_dismissal_replies


class ForgeDirectory(NamedTuple):
    """The forges of the user's config by host, and the remotes of the user's repository."""

    forges: Mapping[str, ForgeSettings]
    remote_urls: list[str]

    @classmethod
    def from_context(cls, context: ClientContext) -> Self:
        forges = resolve_forges(load_user_config(context.config_path).forges)
        root = find_repository_root(context.working_directory)
        return cls(forges, list_remote_urls(Repository(root)) if root else [])

    def resolve_address(self, reference: str | int) -> PullRequestAddress:
        """Return the pull request with the number or the URL `reference`."""
        return resolve_address(str(reference).strip(), self.forges, self.remote_urls)


class Discussion(NamedTuple):
    posted: PostedComments
    dismissals: list[DismissalReply]  # Only those by users with write access.


def read_discussion(context: ClientContext, forge: Forge) -> Discussion:
    """Return relook's comments on the pull request, and the replies that dismiss findings."""

    @cache
    def can_dismiss(account: Account) -> bool:
        try:
            if forge.has_write_access(account):
                return True
            context.send_note(f"Ignored a dismissal by {account.name}, who has no write access.")
        except ForgeRejectionError as error:
            message = f"ignored a dismissal by {account.name}, whose access is unknown: {error}"
            context.send_warning(InvalidRequestError(message, code=error.code))
        return False

    threads = forge.list_threads()
    posted = find_posted_comments(threads, forge.own_account)
    replies = find_dismissal_replies(threads, posted)
    return Discussion(posted, [reply for reply in replies if can_dismiss(reply.author)])
