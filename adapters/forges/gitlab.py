"""GitLab, where a pull request is called a merge request."""

from typing import override
from urllib.parse import quote

from relook.adapters.forges.base import CommentPayload, CommitPayload, Forge, Payload
from relook.adapters.forges.model import Account, Anchor, CommitId, Draft, PullRequest, Thread
from relook.adapters.git.unified_diff import FileDiff, parse_hunks
from relook.engine.errors import InfrastructureError

DEVELOPER_ACCESS_LEVEL = 30  # The lowest role that can push.
_PAGE_QUERY = "per_page=100"


class _DiffRefs(Payload):
    base_sha: CommitId
    start_sha: CommitId
    head_sha: CommitId


class _MergeRequestPayload(Payload):
    title: str
    description: str | None
    diff_refs: _DiffRefs | None  # None until GitLab has computed the diff.


class _DiffPayload(Payload):
    old_path: str
    new_path: str
    diff: str = ""


class _NotePayload(CommentPayload):
    type: str | None = None
    system: bool = False


class _DiscussionPayload(Payload):
    id: str
    notes: list[_NotePayload]


class _MemberPayload(Payload):
    access_level: int


class GitLabForge(Forge):
    write_permission = "the scope `api`, which CI_JOB_TOKEN does not have"

    @property
    def project_path(self) -> str:
        return f"/projects/{quote(self.address.project, safe='')}"

    @property
    def pull_path(self) -> str:
        return f"{self.project_path}/merge_requests/{self.address.number}"

    @override
    def get_api_url(self) -> str:
        return f"{self.address.settings.url}/api/v4"

    @override
    def get_pull_request(self) -> PullRequest:
        payload = self.api.get_json(self.pull_path, _MergeRequestPayload)
        if not (refs := payload.diff_refs):
            raise InfrastructureError(
                f"GitLab has not computed the diff of {self.address.url} yet",
                code="forge-unavailable",
            )
        return PullRequest(
            payload.title, payload.description or "", refs.head_sha, refs.base_sha, refs.start_sha
        )

    @override
    def list_commits(self) -> list[str]:
        path = f"{self.pull_path}/commits?{_PAGE_QUERY}"
        return [commit.id for commit in self.api.list_pages(path, list[CommitPayload])]

    @override
    def list_file_diffs(self) -> list[FileDiff]:
        files = self.api.list_pages(f"{self.pull_path}/diffs?per_page=30", list[_DiffPayload])
        return [FileDiff(file.old_path, file.new_path, parse_hunks(file.diff)) for file in files]

    @override
    def list_threads(self) -> list[Thread]:
        threads = []
        path = f"{self.pull_path}/discussions?{_PAGE_QUERY}"
        for discussion in self.api.list_pages(path, list[_DiscussionPayload]):
            notes = [note for note in discussion.notes if not note.system]
            if notes:
                comments = [note.to_comment() for note in notes]
                threads.append(Thread(discussion.id, comments, notes[0].type == "DiffNote"))
        return threads

    @override
    def has_write_access(self, account: Account) -> bool:
        member = self._find_json(f"{self.project_path}/members/all/{account.id}", _MemberPayload)
        return member is not None and member.access_level >= DEVELOPER_ACCESS_LEVEL

    @override
    def create_inline_comment(self, pull_request: PullRequest, draft: Draft) -> None:
        # Draft notes would give one notification, but publishing includes the user's own drafts.
        payload = {"body": draft.body, "position": _build_position(pull_request, draft.anchor)}
        self.api.create_resource(f"{self.pull_path}/discussions", payload)

    @override
    def create_comment(self, body: str) -> None:
        """Post a plain note, since an unresolved discussion can block the merge."""
        self.api.create_resource(f"{self.pull_path}/notes", {"body": body})

    @override
    def get_comment_path(self, thread: Thread) -> str:
        return f"{self.pull_path}/notes/{thread.comments[0].id}"

    @override
    def edit_comment(self, thread: Thread, body: str) -> None:
        self.api.send_request("PUT", self.get_comment_path(thread), {"body": body})

    @override
    def resolve_thread(self, thread: Thread) -> None:
        path = f"{self.pull_path}/discussions/{quote(thread.id, safe='')}"
        self.api.send_request("PUT", path, {"resolved": True})

    @override
    def get_suggestion_language(self, anchor: Anchor) -> str:
        return f"suggestion:-{len(anchor.lines) - 1}+0"


def _build_position(pull_request: PullRequest, anchor: Anchor) -> dict[str, object]:
    """The comment is on the last line of `anchor`. An unchanged line needs both of its numbers."""
    line = anchor.lines[-1]
    line_numbers = {"old_line": line.old_number, "new_line": line.new_number}
    return {
        "position_type": "text",
        "base_sha": pull_request.base,
        "start_sha": pull_request.target_tip,
        "head_sha": pull_request.head,
        "old_path": anchor.old_path,
        "new_path": anchor.new_path,
        **{key: number for key, number in line_numbers.items() if number is not None},
    }
