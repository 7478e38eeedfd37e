"""`Forge`, the operations on one pull request that each kind of forge implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from http import HTTPStatus
from typing import ClassVar

from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from relook.adapters.forges.address import PullRequestAddress
from relook.adapters.forges.http import ApiClient, ForgeRejectionError
from relook.adapters.forges.model import Account, Anchor, Comment, Draft, PullRequest, Thread
from relook.adapters.git.unified_diff import FileDiff

INVALID_CONTENT_STATUSES = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_CONTENT)
_DELETED_ACCOUNT = Account(0, "ghost")


class Payload(BaseModel):
    """The fields that relook uses of an object in a forge's reply."""

    model_config = ConfigDict(defer_build=True)


class UserPayload(Payload):
    id: int = Field(validation_alias=AliasChoices("id", "databaseId"))
    name: str = Field(validation_alias=AliasChoices("login", "username"))

    def to_account(self) -> Account:
        return Account(self.id, self.name)


class CommentPayload(Payload):
    id: int
    author: UserPayload | None = Field(validation_alias=AliasChoices("user", "author"))
    body: str = ""

    def to_comment(self) -> Comment:
        author = self.author.to_account() if self.author else _DELETED_ACCOUNT
        return Comment(self.id, author, self.body)

    def to_thread(self) -> Thread:
        """Return the thread of a comment on the whole pull request, which has no replies."""
        return Thread(str(self.id), [self.to_comment()], is_inline=False)


class CommitPayload(Payload):
    id: str = Field(validation_alias=AliasChoices("sha", "id"))


class Forge(ABC):
    """The pull request at `address`. `on_note` is told of each wait. Call `close` afterwards.

    Any method can raise the errors of `ApiClient.send_request`.
    """

    headers: ClassVar[Mapping[str, str]] = frozendict()
    write_permission: ClassVar[str]  # What a token needs in order to post, for an error message.

    def __init__(self, address: PullRequestAddress, on_note: Callable[[str], None]) -> None:
        self.address = address
        self.api = ApiClient(self.get_api_url(), address.settings, self.headers, on_note)

    def close(self) -> None:
        self.api.close()

    @abstractmethod
    def get_api_url(self) -> str:
        """Return the URL to which the paths of requests are relative."""

    @abstractmethod
    def get_pull_request(self) -> PullRequest:
        """Return the pull request's text and its current commits."""

    @abstractmethod
    def list_commits(self) -> list[str]:
        """Return the ids of the pull request's commits."""

    @abstractmethod
    def list_file_diffs(self) -> list[FileDiff]:
        """Return the diff at the current head. A binary or oversized file has no hunks."""

    @abstractmethod
    def list_threads(self) -> list[Thread]:
        """Return every published comment, both inline and on the whole pull request."""

    @cached_property
    def own_account(self) -> Account:
        return self.get_own_account()

    def get_own_account(self) -> Account:
        """Return the account as which the token posts."""
        return self.api.get_json("/user", UserPayload).to_account()

    @abstractmethod
    def has_write_access(self, account: Account) -> bool:
        """Return whether `account` can push to the project."""

    def create_inline_comments(
        self, pull_request: PullRequest, drafts: Sequence[Draft]
    ) -> list[Draft]:
        """Post `drafts` on the head of `pull_request`, and return those that the forge rejected."""
        rejected_drafts = []
        for draft in drafts:
            try:
                self.create_inline_comment(pull_request, draft)
            except ForgeRejectionError as error:
                if error.status_code not in INVALID_CONTENT_STATUSES:
                    raise
                rejected_drafts.append(draft)
        return rejected_drafts

    @abstractmethod
    def create_inline_comment(self, pull_request: PullRequest, draft: Draft) -> None:
        """Post one `draft` on the head of `pull_request`."""

    @abstractmethod
    def create_comment(self, body: str) -> None:
        """Post a comment on the whole pull request."""

    @abstractmethod
    def get_comment_path(self, thread: Thread) -> str:
        """Return the API path of the first comment of `thread`."""

    def edit_comment(self, thread: Thread, body: str) -> None:
        """Replace the body of the first comment of `thread`."""
        self.api.send_request("PATCH", self.get_comment_path(thread), {"body": body})

    def delete_comment(self, thread: Thread) -> None:
        """Delete the first comment of `thread`, unless it is already deleted."""
        self._delete_resource(self.get_comment_path(thread))

    def resolve_thread(self, thread: Thread) -> None:
        """Collapse an inline `thread`, if the forge's API can."""

    def get_suggestion_language(self, anchor: Anchor) -> str | None:
        """Return the info string of a code block that replaces `anchor`, if the forge has one."""
        return None

    def _delete_resource(self, path: str) -> None:
        try:
            self.api.send_request("DELETE", path)
        except ForgeRejectionError as error:
            if error.status_code != HTTPStatus.NOT_FOUND:
                raise

    def _find_json[ResultT](self, path: str, result_type: type[ResultT]) -> ResultT | None:
        try:
            return self.api.get_json(path, result_type)
        except ForgeRejectionError as error:
            if error.status_code != HTTPStatus.NOT_FOUND:
                raise
            return None
