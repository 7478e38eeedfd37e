"""A real Gitea with one pull request. Start it only in a network namespace: see `run_isolated`."""

import os
import subprocess

import httpx2

from tests.adapters.forges.local_server import PROJECT, StoredComment, format_forge_table
from tests.support.isolation import is_isolated
from tests.support.project import wait_until

PASSWORD = "dummy-password-1"
OWNER = PROJECT.split("/")[0]
HOST = "127.0.0.1:3000"
CONFIG = f"""
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = 3000
ROOT_URL = http://{HOST}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1000$50
[api]
MAX_RESPONSE_ITEMS = 2
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
"""
# Gitea refuses to run as root, which the test is inside its namespace.
UNPRIVILEGED_ARGV = ("unshare", "--user", "--map-user=1000", "--map-group=1000")


class GiteaServer:
    """Has the interface of `LocalForge` that scenarios use. `author` is the author's `Project`."""

    clone_url = f"http://{HOST}/{PROJECT}.git"

    def __init__(self, directory, author):
        assert is_isolated()
        self._directory = directory
        self._author = author
        self._client = httpx2.Client(base_url=f"http://{HOST}/api/v1", timeout=30)

    def __enter__(self):
        self._directory.mkdir()
        (self._directory / "app.ini").write_text(f"WORK_PATH = {self._directory}\n{CONFIG}")
        self._start_command("migrate").wait()
        login = ("--username", OWNER, "--password", PASSWORD, "--email", "owner@example.invalid")
        self._start_command("admin", "user", "create", "--admin", *login).wait()
        self._process = self._start_command("web")
        wait_until(self._is_ready)
        self._create_project()
        return self

    def __exit__(self, *exception):
        self._client.close()
        self._process.kill()
        self._process.wait()

    def format_config(self):
        return format_forge_table("gitea", HOST)

    def update_head(self):
        """Push the author's branch, and wait until the pull request has it."""
        self._push_branches("feature")
        self.head = self._author.run_git("rev-parse", "feature")
        wait_until(lambda: self.call_api("GET", "/pulls/1")["head"]["sha"] == self.head)
        wait_until(lambda: self.call_api("GET", "/pulls/1/commits")[0]["sha"] == self.head)

    def call_api(self, method, path, payload=None, user=OWNER):
        """Return the reply's JSON. `path` is relative to the project."""
        return self._send_request(method, f"/repos/{PROJECT}{path}", payload, user)

    def add_comment(self, author, body, position=None, event="COMMENT"):
        if position is None:
            self.call_api("POST", "/issues/1/comments", {"body": body}, author)
        else:
            path, side, line = position
            comments = [{"path": path, "body": body, f"{side}_position": line}]
            self.call_api(
                "POST",
                "/pulls/1/reviews",
                {"event": event, "body": "A review.", "comments": comments},
                author,
            )

    def add_reply(self, author, parent, body):
        self.add_comment(author, body, parent.position)

    def list_comments(self):
        """Return the published comments. Those of a pending review are omitted."""
        items = self.call_api("GET", "/issues/1/comments")
        for page in range(1, 100):
            if not (reviews := self.call_api("GET", f"/pulls/1/reviews?page={page}&limit=2")):
                break
            for review in reviews:
                if review["state"] != "PENDING":
                    items += self.call_api("GET", f"/pulls/1/reviews/{review['id']}/comments")
        return sorted(map(_parse_comment, items), key=lambda comment: comment.id)

    def _create_project(self):
        for name in ("bot", "maintainer", "reader"):
            account = {"username": name, "email": f"{name}@example.invalid", "password": PASSWORD}
            self._send_request("POST", "/admin/users", account | {"must_change_password": False})
        self._send_request("POST", "/user/repos", {"name": PROJECT.split("/")[1], "private": True})
        for name, permission in {"bot": "write", "maintainer": "write", "reader": "read"}.items():
            self.call_api("PUT", f"/collaborators/{name}", {"permission": permission})
        self.token = self._create_token("write")
        self.read_only_token = self._create_token("read")
        self._push_branches("main", "feature")
        wait_until(lambda: not self.call_api("GET", "")["empty"])
        text = {"title": "Add totals", "body": "For invoices."}
        pull_request = self.call_api("POST", "/pulls", {"base": "main", "head": "feature", **text})
        self.head = pull_request["head"]["sha"]

    def _create_token(self, access):
        scopes = [f"{access}:repository", f"{access}:issue", "read:user"]
        payload = {"name": access, "scopes": scopes}
        return self._send_request("POST", "/users/bot/tokens", payload, "bot")["sha1"]

    def _push_branches(self, *branches):
        url = f"http://{OWNER}:{PASSWORD}@{HOST}/{PROJECT}.git"
        self._author.run_git("push", "-q", url, *branches)

    def _send_request(self, method, path, payload=None, user=OWNER):
        response = self._client.request(method, path, json=payload, auth=(user, PASSWORD))
        assert response.is_success, response.text
        return response.json() if response.content else None

    def _is_ready(self):
        assert self._process.poll() is None, (self._directory / "output.log").read_text()
        try:
            return self._client.get("/version").is_success
        except httpx2.TransportError:
            return False

    def _start_command(self, *arguments):
        argv = [*UNPRIVILEGED_ARGV, "gitea", "-c", self._directory / "app.ini", *arguments]
        env = {"PATH": os.environ["PATH"], "HOME": str(self._directory), "USER": "gitea"}
        with (self._directory / "output.log").open("ab") as log:
            return subprocess.Popen(argv, env=env, stdout=log, stderr=log)


def _parse_comment(item):
    position = None
    if "path" in item:
        assert item["diff_hunk"], "the comment is on no line of the diff"
        side = "new" if item["position"] else "old"
        position = (item["path"], side, item["position"] or item["original_position"])
    return StoredComment(item["id"], item["user"]["login"], item["body"], position)
