"""Gitea, and its fork Forgejo. Their APIs cannot resolve a thread or apply a suggestion."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import override

from relook.adapters.forges.base import CommentPayload, Payload, UserPayload
from relook.adapters.forges.github_style import GitHubStyleForge
from relook.adapters.forges.http import ForgeRejectionError
from relook.adapters.forges.model import MARKER_PREFIX, Account, Draft, PullRequest, Thread
from relook.adapters.git.unified_diff import FileDiff, parse_file_diffs
from relook.engine.errors import InvalidRequestError


class _ReviewPayload(Payload):
    id: int
    state: str
    user: UserPayload | None
    comments_count: int

    @property
    def is_pending(self) -> bool:
        return self.state == "PENDING"


class _InlineCommentPayload(CommentPayload):
    path: str
    position: int  # The line in the new file, or 0.
    original_position: int  # The line in the old file, or 0.


class GiteaForge(GitHubStyleForge):
    write_permission = "the scopes `write:repository`, `write:issue` and `read:user`"
    page_query = "limit=50"

    @override
    def get_api_url(self) -> str:
        return f"{self.address.settings.url}/api/v1"

    @override
    def list_file_diffs(self) -> list[FileDiff]:
        return parse_file_diffs(self.api.send_request("GET", f"{self.pull_path}.diff").text)

    @override
    def list_threads(self) -> list[Thread]:
        """Gitea shows the comments on one line as a conversation, and records no parent.

        So a reply belongs to the last of relook's comments that precedes it on its line.
        """
        comments = [
            comment
            for review in self._list_reviews()
            if not review.is_pending
            for comment in self._list_review_comments(review)
        ]
        threads = []
        threads_by_line: dict[tuple[str, int, int], Thread] = {}
        for comment in sorted(comments, key=lambda comment: comment.id):
            line = (comment.path, comment.position, comment.original_position)
            if line not in threads_by_line or comment.body.startswith(MARKER_PREFIX):
                threads_by_line[line] = Thread(str(comment.id), [], is_inline=True)
                threads.append(threads_by_line[line])
            threads_by_line[line].comments.append(comment.to_comment())
        return [*threads, *self._list_general_threads()]

    @override
    def has_write_access(self, account: Account) -> bool:
        """Only an administrator of the project can read another user's permission.

        Outside an organization, the possible assignees are exactly the users who can write.
        """
        try:
            return super().has_write_access(account)
        except ForgeRejectionError as error:
            if error.status_code != HTTPStatus.FORBIDDEN or self._is_owned_by_organization():
                raise
        assignees = self.api.get_json(f"{self.project_path}/assignees", list[UserPayload])
        return any(user.id == account.id for user in assignees)

    @override
    def create_inline_comment(self, pull_request: PullRequest, draft: Draft) -> None:
        self.create_review(pull_request, [draft])

    @override
    def create_review(self, pull_request: PullRequest, drafts: Sequence[Draft]) -> None:
        self._delete_pending_review()
        super().create_review(pull_request, drafts)

    @override
    def build_comment_payload(self, draft: Draft) -> dict[str, object]:
        """Gitea has no ranges, and shows the lines that precede a comment."""
        anchor = draft.anchor
        key = "old_position" if anchor.is_removed else "new_position"
        return {"path": anchor.new_path, "body": draft.body, key: anchor.line_numbers[1]}

    def _delete_pending_review(self) -> None:
        """An interrupted request leaves one, whose comments the next review would publish."""
        for review in self._list_reviews():
            if review.is_pending and review.user and review.user.id == self.own_account.id:
                comments = self._list_review_comments(review)
                if not all(comment.body.startswith(MARKER_PREFIX) for comment in comments):
                    raise InvalidRequestError(
                        f"{review.user.name} has a pending review on {self.address.url}, which"
                        " posting would publish; submit or delete it first",
                        code="forge-pending-review",
                    )
                self._delete_resource(f"{self.pull_path}/reviews/{review.id}")

    def _list_reviews(self) -> list[_ReviewPayload]:
        path = f"{self.pull_path}/reviews?{self.page_query}"
        return self.api.list_pages(path, list[_ReviewPayload])

    def _list_review_comments(self, review: _ReviewPayload) -> list[_InlineCommentPayload]:
        path = f"{self.pull_path}/reviews/{review.id}/comments"
        return self.api.get_json(path, list[_InlineCommentPayload]) if review.comments_count else []

    def _is_owned_by_organization(self) -> bool:
        try:
            self.api.send_request("GET", f"{self.project_path}/teams")
        except ForgeRejectionError as error:
            return error.status_code != HTTPStatus.METHOD_NOT_ALLOWED
        return True
