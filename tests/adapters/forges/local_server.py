"""The base of the local servers that stand in for GitHub and GitLab, with one pull request."""

import json
import os
import re
import subprocess
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl, urlsplit

TOKEN = "dummy-forge-token"
READ_ONLY_TOKEN = "dummy-read-only-token"
USER_IDS = frozendict(bot=1, maintainer=2, reader=3)
PROJECT = "acme/shop"


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes

    @property
    def payload(self):
        return json.loads(self.body)

    @property
    def is_write(self):
        is_query = self.path.endswith("/graphql") and b"mutation" not in self.body
        return self.method != "GET" and not is_query


@dataclass
class Response:
    status: int = 200
    content: object = None  # Bytes, or a value to send as JSON.
    headers: dict = field(default_factory=dict)


DISCONNECT = Response(0)  # Closes the connection without a reply.


@dataclass
class StoredComment:
    id: int
    author: str
    body: str
    position: tuple | None = None  # The path, "old" or "new", and the line.
    parent_id: int | None = None
    is_resolved: bool = False


def format_forge_table(kind, host):
    """The variable's name does not look like a secret's, so only this table makes it one."""
    keys = f'kind = "{kind}"\nurl = "http://{host}"\ntoken_env = "FORGE_ACCESS"\n'
    return f'[forges."{host}"]\n{keys}'


class LocalForge:
    """Serves pull request 1 of `PROJECT`: `feature` against `main` in the repository `root`.

    `intercept`, if set, gets each request and the function that handles it, and returns the reply.
    """

    kind: str
    max_page_size = 100

    def __init__(self, root):
        self.root = root
        self.comments = []
        self.requests = []
        self.violations = []  # Requests that the real API would not understand.
        self.rejected_paths = set()  # No line of these files takes a comment.
        self.intercept = None
        self.comment_ids = count(100)
        self.update_head()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.forge = self
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.host}"
        self.clone_url = f"{self.url}/{PROJECT}.git"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()
        assert self.violations == []

    def format_config(self):
        return format_forge_table(self.kind, self.host)

    def update_head(self):
        """Read the pull request again, as a forge does after a push."""
        self.commits = self._run_git("rev-list", "main..feature").split()
        self.head, self.base = self.commits[0], self._run_git("rev-parse", "main").strip()
        self.patches = {}
        for patch in self._run_git("diff", "main...feature").split("diff --git ")[1:]:
            path = re.search(r"^\+\+\+ b/(.*?)\t?$", patch, re.MULTILINE)[1]
            self.patches[path] = patch[patch.index("@@") :]

    def list_hunk_lines(self, path):
        """Return the pairs of an old and a new line number, or None, in each hunk of `path`."""
        hunks = []
        patch = "" if path in self.rejected_paths else self.patches.get(path, "")
        for line in patch.splitlines():
            if header := re.match(r"@@ -(\d+)\S* \+(\d+)", line):
                old_numbers, new_numbers = count(int(header[1])), count(int(header[2]))
                hunks.append([])
            else:
                old_number = next(old_numbers) if line[0] in " -" else None
                hunks[-1].append((old_number, next(new_numbers) if line[0] in " +" else None))
        return hunks

    def add_comment(self, author, body, position=None, parent_id=None):
        comment = StoredComment(next(self.comment_ids), author, body, position, parent_id)
        self.comments.append(comment)
        return comment

    def add_reply(self, author, parent, body):
        return self.add_comment(author, body, parent.position, parent.id)

    def list_comments(self):
        return list(self.comments)

    def get_comment(self, comment_id):
        return next(comment for comment in self.comments if comment.id == int(comment_id))

    def edit_comment(self, request, comment_id):
        comment = self.get_comment(comment_id)
        assert comment.author == "bot"
        if request.method == "DELETE":
            self.comments.remove(comment)
            return Response(204, b"")
        comment.body = request.payload["body"]
        return Response(200, {})

    def paginate_items(self, request, items, default_size):
        size = min(int(request.query.get("per_page", default_size)), self.max_page_size)
        page = int(request.query.get("page", 1))
        headers = self.build_next_page_headers(page + 1) if page * size < len(items) else {}
        return Response(200, items[(page - 1) * size : page * size], headers)

    def handle_request(self, request):
        if request.path.startswith(f"/{PROJECT}.git/"):
            return self._serve_git(request)
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if token not in (TOKEN, READ_ONLY_TOKEN):
            return Response(401, {"message": f"Bad credentials: {token}"})
        if token == READ_ONLY_TOKEN and request.is_write:
            return Response(403, {"message": "Resource not accessible by integration"})
        return self.route_request(request)

    def _serve_git(self, request):
        if not request.headers.get("Authorization", "").startswith("Basic "):
            return Response(401, b"", {"WWW-Authenticate": "Basic"})
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "PATH_INFO": "/" + request.path.removeprefix(f"/{PROJECT}"),
            "REQUEST_METHOD": request.method,
            "QUERY_STRING": "&".join(f"{key}={value}" for key, value in request.query.items()),
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
        }
        output = subprocess.check_output(["git", "http-backend"], input=request.body, env=env)
        header_block, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in header_block.decode().split("\r\n"))
        return Response(200, content, headers)

    def _run_git(self, *arguments):
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        return subprocess.check_output(["git", *arguments], cwd=self.root, env=env, text=True)


class _Handler(BaseHTTPRequestHandler):
    def send_reply(self):
        forge, url = self.server.forge, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, body)
        forge.requests.append(request)
        try:
            if forge.intercept:
                response = forge.intercept(request, forge.handle_request)
            else:
                response = forge.handle_request(request)
        except Exception as error:
            forge.violations.append(f"{request.method} {request.path}: {error!r}")
            response = Response(418, {})
        if response is DISCONNECT:
            return
        content = response.content
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(response.status)
        for name, value in (response.headers | {"Content-Length": len(content)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = send_reply

    def log_message(self, *arguments):
        pass
