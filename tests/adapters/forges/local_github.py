"""A local GitHub Enterprise Server, which validates requests against the OpenAPI description."""

import json
import re

import jsonschema

from tests.adapters.forges.extract_openapi import OUTPUT_PATH
from tests.adapters.forges.local_server import PROJECT, USER_IDS, LocalForge, Response

OPERATIONS_BY_PATH = json.loads(OUTPUT_PATH.read_bytes())["paths"]
MAX_BODY_LENGTH = 65_536
UNPROCESSABLE = Response(422, {"message": "Unprocessable Entity"})


def validate_request(request):
    """Raise if the description has no such operation, parameter or property, or another type."""
    path = request.path.removeprefix("/api/v3")
    operation, path_values = next(
        (operations[request.method.lower()], match.groupdict())
        for template, operations in OPERATIONS_BY_PATH.items()
        if (match := re.fullmatch(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", template), path))
        and request.method.lower() in operations
    )
    schemas = {parameter["name"]: parameter["schema"] for parameter in operation["parameters"]}
    for name, text in (path_values | request.query).items():
        value = int(text) if schemas[name]["type"] == "integer" else text
        jsonschema.Draft4Validator(schemas[name]).validate(value)
    if "requestBody" in operation:
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        jsonschema.Draft4Validator(forbid_unknown_properties(schema)).validate(request.payload)


def forbid_unknown_properties(schema):
    if "items" in schema:
        return schema | {"items": forbid_unknown_properties(schema["items"])}
    properties = {
        name: forbid_unknown_properties(value)
        for name, value in schema.get("properties", {}).items()
    }
    return schema | {"properties": properties, "additionalProperties": False}


class LocalGitHub(LocalForge):
    kind = "github"

    @property
    def pull_request_url(self):
        return f"{self.url}/{PROJECT}/pull/1"

    def build_next_page_headers(self, page):
        return {"Link": f'<{self.url}/api/v3/repositories/1?page={page}>; rel="next"'}

    def route_request(self, request):
        if request.path == "/api/graphql":
            return Response(200, {"data": self._run_query(**request.payload)})
        validate_request(request)
        if request.body and len(request.payload.get("body", "")) > MAX_BODY_LENGTH:
            return UNPROCESSABLE
        segments = request.path.removeprefix(f"/api/v3/repos/{PROJECT}/").split("/")
        if request.method == "GET":
            return self._read_resource(request, segments)
        match segments:
            case ["pulls", "1", "reviews"]:
                review = request.payload
                assert review["event"] == "COMMENT"  # Without it, the review stays pending.
                assert review["body"]
                return self._create_inline_comments(review["commit_id"], review["comments"])
            case ["pulls", "1", "comments"]:
                return self._create_inline_comments(request.payload["commit_id"], [request.payload])
            case ["issues", "1", "comments"]:
                self.add_comment("bot", request.payload["body"])
                return Response(201, {})
            case [collection, "comments", comment_id]:
                assert (collection == "pulls") == bool(self.get_comment(comment_id).position)
                return self.edit_comment(request, comment_id)
        return Response(404, {"message": "Not Found"})

    def _read_resource(self, request, segments):
        match segments:
            case ["pulls", "1"]:
                refs = {"head": {"sha": self.head}, "base": {"sha": self.base}}
                return Response(200, {"title": "Add totals", "body": "For invoices.", **refs})
            case ["collaborators", name, "permission"]:
                return Response(200, {"permission": "write" if name == "maintainer" else "read"})
            case ["pulls", "1", "commits"]:
                items = [{"sha": commit} for commit in self.commits]
            case ["pulls", "1", "files"]:
                items = [{"filename": path, "patch": patch} for path, patch in self.patches.items()]
            case [collection, "1", "comments"]:
                is_inline = collection == "pulls"
                comments = [item for item in self.comments if bool(item.position) == is_inline]
                items = list(map(_format_comment, comments))
            case _:
                return Response(404, {"message": "Not Found"})
        return self.paginate_items(request, items, default_size=30)

    def _create_inline_comments(self, commit, comments):
        """One invalid comment fails all of them."""
        if commit not in self.commits or not all(map(self._is_valid_comment, comments)):
            return UNPROCESSABLE
        for comment in comments:
            side = "old" if comment["side"] == "LEFT" else "new"
            self.add_comment("bot", comment["body"], (comment["path"], side, comment["line"]))
        return Response(200, {})

    def _is_valid_comment(self, comment):
        """Both ends must be in one hunk, and a range must have several lines."""
        last_line = comment["line"]
        ends = {comment.get("start_line", last_line), last_line}
        if "start_line" in comment and comment["start_line"] >= last_line:
            return False
        index = ("LEFT", "RIGHT").index(comment["side"])
        hunks = self.list_hunk_lines(comment["path"])
        is_in_hunk = any(ends <= {numbers[index] for numbers in hunk} for hunk in hunks)
        return is_in_hunk and len(comment["body"]) <= MAX_BODY_LENGTH

    def _run_query(self, query, variables):
        if "viewer" in query:
            return {"viewer": {"databaseId": USER_IDS["bot"], "login": "bot"}}
        if "resolveReviewThread" in query:
            self.get_comment(variables["id"].removeprefix("thread-")).is_resolved = True
            return {"resolveReviewThread": {"thread": {"id": variables["id"]}}}
        nodes = [
            {"id": f"thread-{item.id}", "comments": {"nodes": [{"id": f"comment-{item.id}"}]}}
            for item in self.comments
            if item.position and not item.parent_id
        ]
        start = int(variables["cursor"] or 0)
        end = start + self.max_page_size
        page_info = {"hasNextPage": end < len(nodes), "endCursor": str(end)}
        threads = {"nodes": nodes[start:end], "pageInfo": page_info}
        return {"repository": {"pullRequest": {"reviewThreads": threads}}}


def _format_comment(comment):
    return {
        "id": comment.id,
        "node_id": f"comment-{comment.id}",
        "user": {"id": USER_IDS[comment.author], "login": comment.author},
        "body": comment.body,
        **({"in_reply_to_id": comment.parent_id} if comment.parent_id else {}),
    }
