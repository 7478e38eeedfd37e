"""The part of GitHub's API that Gitea and Forgejo have too."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, override
from urllib.parse import quote

from pydantic import AliasPath, Field

from relook.adapters.forges.base import (
    INVALID_CONTENT_STATUSES,
    CommentPayload,
    CommitPayload,
    Forge,
    Payload,
)
from relook.adapters.forges.http import ForgeRejectionError
from relook.adapters.forges.model import Account, CommitId, Draft, PullRequest, Thread

REVIEW_BODY = "relook has new findings."


class _PullRequestPayload(Payload):
    title: str
    body: str | None
    head: CommitId = Field(validation_alias=AliasPath("head", "sha"))
    base: CommitId = Field(validation_alias=AliasPath("base", "sha"))
    merge_base: CommitId | None = None  # Only Gitea has it.


class _PermissionPayload(Payload):
    permission: str


class GitHubStyleForge(Forge):
    page_query: ClassVar[str]  # It selects the largest page size.

    @property
    def project_path(self) -> str:
        return f"/repos/{self.address.project}"

    @property
    def pull_path(self) -> str:
        return f"{self.project_path}/pulls/{self.address.number}"

    @property
    def comments_path(self) -> str:
        return f"{self.project_path}/issues/{self.address.number}/comments"

    @override
    def get_pull_request(self) -> PullRequest:
        payload = self.api.get_json(self.pull_path, _PullRequestPayload)
        base = payload.merge_base or payload.base
        return PullRequest(payload.title, payload.body or "", payload.head, base, payload.base)

    @override
    def list_commits(self) -> list[str]:
        path = f"{self.pull_path}/commits?{self.page_query}"
        return [commit.id for commit in self.api.list_pages(path, list[CommitPayload])]

    @override
    def has_write_access(self, account: Account) -> bool:
        path = f"{self.project_path}/collaborators/{quote(account.name, safe='')}/permission"
        payload = self._find_json(path, _PermissionPayload)
        return payload is not None and payload.permission in ("write", "admin", "owner")

    @override
    def create_inline_comments(
        self, pull_request: PullRequest, drafts: Sequence[Draft]
    ) -> list[Draft]:
        try:
            self.create_review(pull_request, drafts)
        except ForgeRejectionError as error:
            if error.status_code not in INVALID_CONTENT_STATUSES:
                raise
            # One invalid line fails the whole review, and the reply does not say which it is.
            return super().create_inline_comments(pull_request, drafts)
        return []

    def create_review(self, pull_request: PullRequest, drafts: Sequence[Draft]) -> None:
        """Post `drafts` with one notification."""
        review = {
            "commit_id": pull_request.head,
            "event": "COMMENT",  # Without it, the review stays pending.
            "body": REVIEW_BODY,
            "comments": list(map(self.build_comment_payload, drafts)),
        }
        self.api.create_resource(f"{self.pull_path}/reviews", review)

    @abstractmethod
    def build_comment_payload(self, draft: Draft) -> dict[str, object]:
        """Return `draft` as an item of a review's `comments`."""

    @override
    def create_comment(self, body: str) -> None:
        self.api.create_resource(self.comments_path, {"body": body})

    @override
    def get_comment_path(self, thread: Thread) -> str:
        return f"{self.project_path}/issues/comments/{thread.comments[0].id}"

    def _list_general_threads(self) -> list[Thread]:
        path = f"{self.comments_path}?{self.page_query}"
        return [comment.to_thread() for comment in self.api.list_pages(path, list[CommentPayload])]
