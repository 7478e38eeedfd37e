"""GitHub, including Enterprise Server and Enterprise Cloud."""

from functools import cached_property
from http import HTTPStatus
from typing import override
from urllib.parse import urlsplit

from pydantic import AliasPath, Field

from relook.adapters.forges.base import (
    CommentPayload,
    Payload,
    UserPayload,
)
from relook.adapters.forges.github_style import GitHubStyleForge
from relook.adapters.forges.http import ForgeRejectionError
from relook.adapters.forges.model import Account, Anchor, Draft, PullRequest, Thread
from relook.adapters.git.unified_diff import FileDiff, parse_hunks
from relook.engine.errors import InfrastructureError

# An installation token, such as that of Actions, cannot call `GET /user`.
VIEWER_QUERY = "query { viewer { databaseId login } }"
THREADS_QUERY = """
query($owner: String!, $name: String!, $number: Int!, $cursor: String) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      reviewThreads(first: 100, after: $cursor) {
        pageInfo { hasNextPage endCursor }
        nodes { id comments(first: 1) { nodes { id } } }
      }
    }
  }
}"""
RESOLVE_MUTATION = """
mutation($id: ID!) { resolveReviewThread(input: {threadId: $id}) { thread { id } } }"""


class _FilePayload(Payload):
    filename: str
    previous_filename: str | None = None
    patch: str = ""


class _InlineCommentPayload(CommentPayload):
    node_id: str
    in_reply_to_id: int | None = None


class _GraphqlError(Payload):
    message: str
    type: str = ""


class _GraphqlErrors(Payload):
    errors: list[_GraphqlError] = []


class _ViewerPayload(Payload):
    viewer: UserPayload = Field(validation_alias=AliasPath("data", "viewer"))


class _ThreadPayload(Payload):
    id: str
    first_comment_id: str = Field("", validation_alias=AliasPath("comments", "nodes", 0, "id"))


class _ThreadPage(Payload):
    nodes: list[_ThreadPayload]
    has_next_page: bool = Field(validation_alias=AliasPath("pageInfo", "hasNextPage"))
    end_cursor: str | None = Field(validation_alias=AliasPath("pageInfo", "endCursor"))


class _ThreadsPayload(Payload):
    page: _ThreadPage = Field(
        validation_alias=AliasPath("data", "repository", "pullRequest", "reviewThreads")
    )


class GitHubForge(GitHubStyleForge):
    headers = frozendict(
        {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
    )
    write_permission = "the permission `pull-requests: write`"
    page_query = "per_page=100"

    @override
    def get_api_url(self) -> str:
        url = self.address.settings.url
        host = urlsplit(url).netloc
        is_hosted = host == "github.com" or host.endswith(".ghe.com")
        return f"https://api.{host}" if is_hosted else f"{url}/api/v3"

    @override
    def list_file_diffs(self) -> list[FileDiff]:
        files = self.api.list_pages(f"{self.pull_path}/files?{self.page_query}", list[_FilePayload])
        return [
            FileDiff(
                file.previous_filename or file.filename, file.filename, parse_hunks(file.patch)
            )
            for file in files
        ]

    @override
    def list_threads(self) -> list[Thread]:
        path = f"{self.pull_path}/comments?{self.page_query}"
        comments = self.api.list_pages(path, list[_InlineCommentPayload])
        threads: dict[int, Thread] = {}
        for comment in sorted(comments, key=lambda comment: comment.id):
            new_thread = Thread(comment.node_id, [], is_inline=True)
            thread = threads.setdefault(comment.in_reply_to_id or comment.id, new_thread)
            thread.comments.append(comment.to_comment())
        return [*threads.values(), *self._list_general_threads()]

    @override
    def get_own_account(self) -> Account:
        return self._send_query(VIEWER_QUERY, _ViewerPayload).viewer.to_account()

    @override
    def create_inline_comment(self, pull_request: PullRequest, draft: Draft) -> None:
        payload = self.build_comment_payload(draft) | {"commit_id": pull_request.head}
        self.api.create_resource(f"{self.pull_path}/comments", payload)

    @override
    def build_comment_payload(self, draft: Draft) -> dict[str, object]:
        first_line, last_line = draft.anchor.line_numbers
        side = "LEFT" if draft.anchor.is_removed else "RIGHT"
        position: dict[str, object] = {"line": last_line, "side": side}
        if first_line < last_line:  # GitHub rejects a range of one line.
            position |= {"start_line": first_line, "start_side": side}
        return {"path": draft.anchor.new_path, "body": draft.body, **position}

    @override
    def get_comment_path(self, thread: Thread) -> str:
        if not thread.is_inline:
            return super().get_comment_path(thread)
        return f"{self.project_path}/pulls/comments/{thread.comments[0].id}"

    @override
    def resolve_thread(self, thread: Thread) -> None:
        if graphql_id := self._graphql_thread_ids.get(thread.id):
            self._send_query(RESOLVE_MUTATION, Payload, id=graphql_id)

    @override
    def get_suggestion_language(self, anchor: Anchor) -> str:
        return "suggestion"

    @cached_property
    def _graphql_thread_ids(self) -> dict[str, str]:
        """The id of each thread, by the node id of its first comment. REST has no threads."""
        owner, name = self.address.project.split("/")
        variables = {"owner": owner, "name": name, "number": self.address.number}
        thread_ids: dict[str, str] = {}
        cursor = None
        while True:
            page = self._send_query(THREADS_QUERY, _ThreadsPayload, **variables, cursor=cursor).page
            thread_ids |= {node.first_comment_id: node.id for node in page.nodes}
            if not page.has_next_page or page.end_cursor == cursor:
                return thread_ids
            cursor = page.end_cursor

    def _send_query[ResultT](
        self, query: str, result_type: type[ResultT], **variables: object
    ) -> ResultT:
        """GraphQL reports an error with the status 200."""
        url = f"{self.get_api_url().removesuffix('/v3')}/graphql"
        response = self.api.send_request("POST", url, {"query": query, "variables": variables})
        if errors := self.api.parse_json(response, _GraphqlErrors).errors:
            message = f"GitHub rejected a GraphQL request: {errors[0].message}"
            if errors[0].type.startswith("RATE_LIMIT"):
                raise InfrastructureError(message, code="forge-rate-limited")
            raise ForgeRejectionError(message, code="forge-rejected", status_code=HTTPStatus.OK)
        return self.api.parse_json(response, result_type)
