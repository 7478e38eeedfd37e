"""A local GitLab, which enforces the documented rules for the position of a comment."""

import re
from urllib.parse import quote

from tests.adapters.forges.local_server import PROJECT, USER_IDS, LocalForge, Response

PROJECT_PATH = f"/api/v4/projects/{quote(PROJECT, safe='')}/"
ACCESS_LEVELS = frozendict({USER_IDS["maintainer"]: 40, USER_IDS["reader"]: 20})
NOT_FOUND = Response(404, {"message": "404 Not found"})


class LocalGitLab(LocalForge):
    kind = "gitlab"

    @property
    def pull_request_url(self):
        return f"{self.url}/{PROJECT}/-/merge_requests/1"

    @property
    def diff_refs(self):
        return {"base_sha": self.base, "start_sha": self.base, "head_sha": self.head}

    def build_next_page_headers(self, page):
        return {"X-Next-Page": page}

    def route_request(self, request):
        if request.path == "/api/v4/user":
            return Response(200, {"id": USER_IDS["bot"], "username": "bot"})
        segments = request.path.removeprefix(PROJECT_PATH).split("/")
        match segments:
            case ["members", "all", user_id]:
                return Response(200, {"access_level": ACCESS_LEVELS[int(user_id)]})
            case ["merge_requests", "1", *rest] if request.method == "GET":
                return self._read_resource(request, rest)
            case ["merge_requests", "1", *rest]:
                body = request.payload.get("body", "") if request.body else ""
                assert not re.search(r"^/\w", body, re.MULTILINE), "the note has a quick action"
                return self._write_resource(request, rest)
        return NOT_FOUND

    def _read_resource(self, request, segments):
        match segments:
            case []:
                text = {"title": "Add totals", "description": "For invoices."}
                return Response(200, text | {"diff_refs": self.diff_refs})
            case ["commits"]:
                items = [{"id": commit} for commit in self.commits]
            case ["diffs"]:
                patches = self.patches.items()
                items = [
                    {"old_path": path, "new_path": path, "diff": diff} for path, diff in patches
                ]
            case ["discussions"]:
                items = [
                    self._format_discussion(item) for item in self.comments if not item.parent_id
                ]
        return self.paginate_items(request, items, default_size=20)

    def _write_resource(self, request, segments):
        match request.method, segments:
            case "POST", ["discussions"]:
                return self._create_discussion(**request.payload)
            case "POST", ["notes"]:
                self.add_comment("bot", request.payload["body"])
                return Response(201, {})
            case "PUT" | "DELETE", ["notes", note_id]:
                return self.edit_comment(request, note_id)
            case "PUT", ["discussions", discussion_id]:
                comment = self.get_comment(int(discussion_id, 16))
                comment.is_resolved = request.payload["resolved"]
                return Response(200, {})
        return NOT_FOUND

    def _create_discussion(self, body, position):
        """An added line has only `new_line`, a removed one only `old_line`, and others both."""
        assert position["position_type"] == "text"
        assert position.items() >= self.diff_refs.items()
        assert position["old_path"] == position["new_path"]
        old_line, new_line = position.get("old_line"), position.get("new_line")
        hunks = self.list_hunk_lines(position["new_path"])
        if not any((old_line, new_line) in hunk for hunk in hunks):
            return Response(400, {"message": "400 Bad request - line_code can't be blank"})
        side = "new" if new_line else "old"
        self.add_comment("bot", body, (position["new_path"], side, new_line or old_line))
        return Response(201, {})

    def _format_discussion(self, first_comment):
        replies = [item for item in self.comments if item.parent_id == first_comment.id]
        notes = [
            {
                "id": item.id,
                "type": "DiffNote" if item.position else None,
                "author": {"id": USER_IDS[item.author], "username": item.author},
                "body": item.body,
                "system": False,
            }
            for item in (first_comment, *replies)
        ]
        return {"id": f"{first_comment.id:040x}", "notes": notes}
