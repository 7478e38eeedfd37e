"""Fetches a pull request, and pins it as the target of a review."""

import base64
from pathlib import Path
from typing import NamedTuple

from relook.adapters.forges.address import PullRequestAddress, find_remote_url
from relook.adapters.forges.model import PullRequest
from relook.adapters.forges.registry import open_forge
from relook.adapters.git.remotes import fetch_change
from relook.adapters.git.repository import Repository
from relook.adapters.git.runner import find_repository_root
from relook.adapters.git.target import Target, pin_change
from relook.adapters.secrets.output import OutputRedactor
from relook.application.client_context import ClientContext
from relook.application.pull_requests.discussion import ForgeDirectory, read_discussion
from relook.application.shared_dismissals import merge_claims
from relook.engine.errors import InvalidRequestError
from relook.engine.values import replace_fields
from relook.workflows.core.run_config import DismissedClaims
from relook.workflows.modes.review.config import ReviewRunConfig
from relook.workflows.reporting.comments.replies import collect_claims

MAX_INTENT_LENGTH = 20_000


class PinnedPullRequest(NamedTuple):
    target: Target  # Its label is the pull request's URL.
    intent: str
    dismissed_claims: DismissedClaims

    def extend_config(self, config: ReviewRunConfig) -> ReviewRunConfig:
        """Add the intent and the dismissals, and compare reviews by pull request."""
        return replace_fields(
            config,
            intent="\n\n".join(filter(None, [config.intent, self.intent])) or None,
            dismissed_claims=merge_claims([config.dismissed_claims, self.dismissed_claims]),
            branch=self.target.label,
        )


def pin_pull_request(
    context: ClientContext, reference: str | int, staging_path: Path
) -> PinnedPullRequest:
    """Pin the pull request with the number or URL `reference`. No ref or file is changed."""
    if not (root := find_repository_root(context.working_directory)):
        raise InvalidRequestError(
            "--pr needs a clone of the pull request's repository; run relook in one",
            code="not-a-repository",
        )
    directory = ForgeDirectory.from_context(context)
    address = directory.resolve_address(reference)
    token = address.settings.read_token()
    with open_forge(address, context.send_note) as forge:
        pull_request = forge.get_pull_request()
        # Only the token identifies relook's own comments, and so the replies to them.
        dismissals = read_discussion(context, forge).dismissals if token else []
    _fetch_commits(Repository(root), directory, address, pull_request)

    target = pin_change(staging_path, root, pull_request.head, pull_request.base, dirty=False)
    token_note = f"{address.settings.token_env} is not set, so no dismissal by reply applies."
    target = replace_fields(target, label=address.url, notes=() if token else (token_note,))
    intent = f"{pull_request.title}\n\n{pull_request.description}".replace("\r\n", "\n")
    intent = OutputRedactor().redact_text(intent.replace("\0", ""))[:MAX_INTENT_LENGTH].strip()
    return PinnedPullRequest(target, intent, collect_claims(dismissals))


def _fetch_commits(
    repository: Repository,
    directory: ForgeDirectory,
    address: PullRequestAddress,
    pull_request: PullRequest,
) -> None:
    """Use the token if there is one, and otherwise the user's remote with its own login."""
    if token := address.settings.read_token():
        # Each of the forges takes a token as the password, with any user name.
        credentials = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        url, authorization = address.clone_url, f"Basic {credentials}"
    else:
        remote_url = find_remote_url(address, directory.forges, directory.remote_urls)
        url, authorization = remote_url or address.clone_url, None
    fetch_change(repository, url, pull_request.base, pull_request.head, authorization)
